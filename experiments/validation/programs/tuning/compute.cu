// Arithmetic: FP32, FP64, integers, special functions, low occupancy, divergence and tensor cores.
#include <cuda_fp16.h>
#include <cuda_pipeline.h>
#include <mma.h>

#include "../harness.cuh"

__global__ void multiply_tiles(const float* a, const float* b, float* c, int n) {
    __shared__ float left[16][16], right[16][16];
    int tx = threadIdx.x, ty = threadIdx.y, x = blockIdx.x * 16 + tx, y = blockIdx.y * 16 + ty;
    float sum = 0;
    for (int k = 0; k < n; k += 16) {
        left[ty][tx] = a[y * n + k + tx];
        right[ty][tx] = b[(k + ty) * n + x];
        __syncthreads();
        for (int j = 0; j < 16; ++j) sum += left[ty][j] * right[j][tx];
        __syncthreads();
    }
    c[y * n + x] = sum;
}

CASE(matmul_tiled) {
    Buffer<float> a(384 * 384, Noise{}), b(384 * 384, Noise{}), c(384 * 384);
    multiply_tiles<<<dim3(24, 24), dim3(16, 16)>>>(a, b, c, 384);
}

__global__ void multiply_directly(const double* a, const double* b, double* c, int n) {
    int x = blockIdx.x * 32 + threadIdx.x, y = blockIdx.y * 8 + threadIdx.y;
    double sum = 0;
    for (int k = 0; k < n; ++k) sum += a[y * n + k] * b[k * n + x];
    c[y * n + x] = sum;
}

CASE(matmul_naive_fp64) {
    Buffer<double> a(256 * 256, Noise{}), b(256 * 256, Noise{}), c(256 * 256);
    multiply_directly<<<dim3(8, 32), dim3(32, 8)>>>(a, b, c, 256);
}

// 64 x 64 outputs for each block, with the next tiles copied asynchronously. `a` is stored transposed.
__global__ void multiply_pipelined(const float4* a, const float4* b, float4* c, int n, int depth) {
    __shared__ float4 left[2][16][16], right[2][16][16];
    int tx = threadIdx.x, ty = threadIdx.y, row = n / 4;
    auto fetch = [&](int step) {
        __pipeline_memcpy_async(&left[step % 2][ty][tx], &a[(step * 16 + ty) * row + blockIdx.y * 16 + tx], 16);
        __pipeline_memcpy_async(&right[step % 2][ty][tx], &b[(step * 16 + ty) * row + blockIdx.x * 16 + tx], 16);
        __pipeline_commit();
    };
    float4 sums[4] = {};
    fetch(0);
    for (int step = 0; step < depth / 16; ++step) {
        __pipeline_wait_prior(0);
        __syncthreads();
        if (step + 1 < depth / 16) fetch(step + 1);
        for (int k = 0; k < 16; ++k) {
            float4 p = left[step % 2][k][ty], q = right[step % 2][k][tx];
            float factors[4] = {p.x, p.y, p.z, p.w};
            for (int i = 0; i < 4; ++i) {
                sums[i].x += factors[i] * q.x, sums[i].y += factors[i] * q.y;
                sums[i].z += factors[i] * q.z, sums[i].w += factors[i] * q.w;
            }
        }
    }
    for (int i = 0; i < 4; ++i) c[(blockIdx.y * 64 + ty * 4 + i) * row + blockIdx.x * 16 + tx] = sums[i];
}

CASE(matmul_async) {
    Buffer<float> a(256 * K, Noise{}), b(256 * K, Noise{}), c(M);
    multiply_pipelined<<<dim3(16, 16), dim3(16, 16)>>>(a.as<float4>(), b.as<float4>(), c.as<float4>(), K, 256);
}

// 32 x 32 outputs for each warp.
__global__ void multiply_fragments(const half* a, const half* b, float* c, int n) {
    using namespace nvcuda::wmma;
    int top = (blockIdx.y * 4 + threadIdx.y) * 32, left = blockIdx.x * 32;
    fragment<accumulator, 16, 16, 16, float> sums[4];
    fragment<matrix_a, 16, 16, 16, half, row_major> rows[2];
    fragment<matrix_b, 16, 16, 16, half, col_major> columns[2];
    for (auto& sum : sums) fill_fragment(sum, 0);
    for (int k = 0; k < n; k += 16) {
        for (int i = 0; i < 2; ++i) {
            load_matrix_sync(rows[i], a + (top + 16 * i) * n + k, n);
            load_matrix_sync(columns[i], b + (left + 16 * i) * n + k, n);
        }
        for (int i = 0; i < 4; ++i) mma_sync(sums[i], rows[i / 2], columns[i % 2], sums[i]);
    }
    for (int i = 0; i < 4; ++i)
        store_matrix_sync(c + (top + i / 2 * 16) * n + left + i % 2 * 16, sums[i], n, mem_row_major);
}

CASE(tensor_wmma) {
    Buffer<half> a(M, Noise{}), b(M, Noise{});
    Buffer<float> c(M);
    multiply_fragments<<<dim3(32, 8), dim3(32, 4)>>>(a, b, c, K);
}

__global__ void oscillate(double* state, int steps) {
    double x = state[thread_index()], v = 0;
#pragma unroll 8
    for (int step = 0; step < steps; ++step) {
        v += 0.01 * (x - x * x * x) - 0.001 * v;
        x += 0.01 * v;
    }
    state[thread_index()] = x;
}

CASE(fp64_integrator) {
    Buffer<double> state(128 * K, Noise{});
    oscillate<<<512, 256>>>(state, 256);
}

CASE(low_occupancy) {
    Buffer<double> state(2 * K, Noise{});
    oscillate<<<64, 32>>>(state, 4096);
}

__global__ void attract(const float4* bodies, float4* forces, int n) {
    __shared__ float4 tile[128];
    float4 me = bodies[thread_index()], force = {};
    for (int first = 0; first < n; first += 128) {
        tile[threadIdx.x] = bodies[first + threadIdx.x];
        __syncthreads();
#pragma unroll 8
        for (int j = 0; j < 128; ++j) {
            float dx = tile[j].x - me.x, dy = tile[j].y - me.y, dz = tile[j].z - me.z;
            float inverse = rsqrtf(dx * dx + dy * dy + dz * dz + 1e-3f);
            float pull = tile[j].w * inverse * inverse * inverse;
            force.x += dx * pull, force.y += dy * pull, force.z += dz * pull;
        }
        __syncthreads();
    }
    forces[thread_index()] = force;
}

CASE(n_body) {
    Buffer<float> bodies(12 * K, Noise{}), forces(12 * K);
    attract<<<24, 128>>>(bodies.as<float4>(), forces.as<float4>(), 3 * K);
}

__global__ void waves(float* data) {
    float x = data[thread_index()], sum = 0;
#pragma unroll
    for (int k = 1; k <= 32; ++k) sum += __sinf(k * x) * __cosf(x + k) + __log2f(x + k);
    data[thread_index()] = sum;
}

CASE(special_functions) {
    Buffer<float> data(M / 2, Noise{});
    waves<<<blocks_for(M / 2), 256>>>(data);
}

__global__ void price_options(const float* spot, const float* strike, const float* years, float* call) {
    int i = thread_index();
    float spread = 0.3f * sqrtf(years[i]), d = (logf(spot[i] / strike[i]) + 0.065f * years[i]) / spread;
    call[i] = spot[i] * normcdff(d) - strike[i] * expf(-0.02f * years[i]) * normcdff(d - spread);
}

CASE(black_scholes) {
    Buffer<float> spot(M / 2, Noise{}), strike(M / 2, Noise{}), years(M / 2, Noise{}), call(M / 2);
    price_options<<<blocks_for(M / 2, 128), 128>>>(spot, strike, years, call);
}

__global__ void mix(unsigned* keys) {
    unsigned a = keys[thread_index()], b = thread_index();
#pragma unroll
    for (int round = 0; round < 96; ++round) {
        a = (a ^ (a >> 15)) * 0x2c1b3c6du + b;
        b = __funnelshift_l(b, b, 13) ^ a;
    }
    keys[thread_index()] = a + b;
}

CASE(integer_hash) {
    Buffer<unsigned> keys(M / 4, Zeros{});
    mix<<<K, 256>>>(keys);
}

__global__ void take_turns(const int* kinds, float* data) {
    int i = thread_index();
    float x = data[i];
    for (int turn = 0; turn < 4; ++turn) {
        int kind = kinds[turn * thread_count() + i];
        if (kind == 0) {
            for (int j = 0; j < 24; ++j) x = x * 0.99f + 0.01f;
            data[i] = x;
        } else if (kind == 1) {
            for (int j = 0; j < 8; ++j) x = __expf(-x);
            data[i + thread_count()] = x;
        } else if (kind == 2) {
            for (int j = 0; j < 12; ++j) x = fmaxf(x * x - 0.3f, 0.1f);
            data[i + 2 * thread_count()] = x;
        }
    }
}

CASE(divergent_branches) {
    Buffer<int> kinds(random_integers(M / 2, 4));
    Buffer<float> data(384 * K, Noise{});
    take_turns<<<512, 256>>>(kinds, data);
}

// The loop touches no memory, so the tracer has to infer how often each warp runs it.
__global__ void escape_times(int* times, int n) {
    int x = blockIdx.x * 16 + threadIdx.x, y = blockIdx.y * 16 + threadIdx.y, time = 0;
    float cr = 3.0f * x / n - 2, ci = 3.0f * y / n - 1.5f, r = 0, i = 0;
    for (; time < 96 && r * r + i * i < 4; ++time) {
        float next = r * r - i * i + cr;
        i = 2 * r * i + ci;
        r = next;
    }
    times[y * n + x] = time;
}

CASE(divergent_loop) {
    Buffer<int> times(640 * 640);
    escape_times<<<dim3(40, 40), dim3(16, 16)>>>(times, 640);
}
