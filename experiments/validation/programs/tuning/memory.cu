// Streaming, strided and random access, and working sets on each side of L1 and L2.
#include "../harness.cuh"

__global__ void add(const float* a, const float* b, float* sum, int n) {
    int i = thread_index();
    if (i < n) sum[i] = a[i] + b[i];
}

CASE(vector_add) {
    Buffer<float> a(M / 4, Noise{}), b(M / 4, Noise{}), sum(M / 4);
    add<<<blocks_for(M / 4), 256>>>(a, b, sum, M / 4);
}

CASE(vector_add_large) {
    Buffer<float> a(6 * M, Noise{}), b(6 * M, Noise{}), sum(6 * M);
    add<<<blocks_for(6 * M), 256>>>(a, b, sum, 6 * M);
}

__global__ void triad(const float4* a, const float4* b, float4* out, float scale) {
    int i = thread_index();
    float4 x = a[i], y = b[i];
    out[i] = {x.x + scale * y.x, x.y + scale * y.y, x.z + scale * y.z, x.w + scale * y.w};
}

CASE(stream_triad) {
    Buffer<float> a(12 * M, Noise{}), b(12 * M, Noise{}), out(12 * M);
    triad<<<blocks_for(3 * M), 256>>>(a.as<float4>(), b.as<float4>(), out.as<float4>(), 3);
}

__global__ void copy(const float4* in, float4* out, int n) {
    for (int i = thread_index(); i < n; i += thread_count()) out[i] = in[i];
}

CASE(stream_copy) {
    Buffer<float4> in(10 * M, Zeros{}), out(10 * M);
    copy<<<2048, 512>>>(in, out, 10 * M);
}

__global__ void fill(float4* out, float value) { out[thread_index()] = {value, value, value, value}; }

CASE(stream_fill) {
    Buffer<float4> out(5 * M);
    fill<<<blocks_for(5 * M, 512), 512>>>(out, 1);
}

__global__ void read_strided(const float* in, float* out, int stride) {
    out[thread_index()] = 2 * in[size_t(thread_index()) * stride];
}

CASE(strided_read) {
    Buffer<float> in(32 * M, Zeros{}), out(M);
    read_strided<<<blocks_for(M), 256>>>(in, out, 32);
}

struct Particle {
    float position[3], velocity[3], mass, charge, spare[4];
};

__global__ void advance(Particle* particles, float step) {
    Particle& particle = particles[thread_index()];
    for (int axis = 0; axis < 3; ++axis) particle.position[axis] += step * particle.velocity[axis];
}

CASE(array_of_structs) {
    Buffer<float> particles(12 * M, Noise{});
    advance<<<blocks_for(M), 256>>>(particles.as<Particle>(), 0.1f);
}

__global__ void gather(const float* table, const int* index, float* out) {
    out[thread_index()] = table[index[thread_index()]];
}

static void run_gather(size_t entries, size_t lookups) {
    Buffer<float> table(entries, Zeros{}), out(lookups);
    Buffer<int> index(random_integers(lookups, entries));
    gather<<<blocks_for(lookups), 256>>>(table, index, out);
}

CASE(gather_l1) { run_gather(8 * K, M); }
CASE(gather_l2) { run_gather(M, M); }
CASE(gather_dram) { run_gather(64 * M, M / 2); }

__global__ void scatter(float* table, const int* index) { table[index[thread_index()]] = threadIdx.x; }

CASE(scatter_dram) {
    Buffer<float> table(32 * M);
    Buffer<int> index(random_integers(M, 32 * M));
    scatter<<<blocks_for(M), 256>>>(table, index);
}

// Each block reads its own part of `data` several times.
__global__ void reread(const float4* data, float* out, int part, int passes) {
    const float4* mine = data + size_t(blockIdx.x) * part;
    float sum = 0;
    for (int pass = 0; pass < passes; ++pass) {
#pragma unroll 4
        for (int i = threadIdx.x; i < part; i += 512) {
            float4 value = mine[i];
            sum += value.x * value.y + value.z * value.w;
        }
        __syncthreads();
    }
    out[thread_index()] = sum;
}

static void run_reread(int blocks, size_t bytes_each, int passes) {
    Buffer<float> data(blocks * bytes_each / 4, Noise{}), out(blocks * 512);
    reread<<<blocks, 512>>>(data.as<float4>(), out, bytes_each / 16, passes);
}

CASE(fits_l1) { run_reread(128, 96 * K, 16); }
CASE(past_l1) { run_reread(48, 384 * K, 6); }
CASE(near_l2) { run_reread(128, 320 * K, 3); }
CASE(past_l2) { run_reread(128, 640 * K, 2); }

__global__ void transpose_direct(const float* in, float* out, int n) {
    int x = blockIdx.x * 32 + threadIdx.x, y = blockIdx.y * 8 + threadIdx.y;
    out[x * n + y] = in[y * n + x];
}

CASE(transpose_naive) {
    Buffer<float> in(4 * M, Noise{}), out(4 * M);
    transpose_direct<<<dim3(64, 256), dim3(32, 8)>>>(in, out, 2048);
}

template <int padding>
__global__ void transpose_tiles(const float* in, float* out, int n) {
    __shared__ float tile[32][32 + padding];
    int x = threadIdx.x, left = blockIdx.x * 32, top = blockIdx.y * 32;
    for (int j = 0; j < 32; j += 8) tile[threadIdx.y + j][x] = in[(top + threadIdx.y + j) * n + left + x];
    __syncthreads();
    for (int j = 0; j < 32; j += 8) out[(left + threadIdx.y + j) * n + top + x] = tile[x][threadIdx.y + j];
}

CASE(transpose_tiled) {
    Buffer<float> in(4 * M, Noise{}), out(4 * M);
    transpose_tiles<1><<<dim3(64, 64), dim3(32, 8)>>>(in, out, 2048);
}

CASE(bank_conflicts) {
    Buffer<float> in(4 * M, Noise{}), out(4 * M);
    transpose_tiles<0><<<dim3(64, 64), dim3(32, 8)>>>(in, out, 2048);
}

__global__ void walk(const int* next, int* out, int steps) {
    int at = thread_index() * 509;
    for (int step = 0; step < steps; ++step) at = next[at];
    out[thread_index()] = at;
}

CASE(linked_lists) {
    Buffer<int> next(random_integers(M, M)), out(1024);
    walk<<<32, 32>>>(next, out, 300);
}

__global__ void smooth(const float* in, float* out, int n) {
    int i = thread_index();
    out[i] = 0.5f * (in[i] + in[min(i + 1, n - 1)]);
}

CASE(producer_consumer) {
    Buffer<float> a(2 * M, Noise{}), b(2 * M);
    smooth<<<blocks_for(2 * M), 256>>>(a, b, 2 * M);
    smooth<<<blocks_for(2 * M), 256>>>(b, a, 2 * M);
}

__global__ void private_counts(const int* keys, int* out) {
    int counts[64] = {};
    for (int j = 0; j < 16; ++j) ++counts[keys[j * thread_count() + thread_index()]];
    out[thread_index()] = counts[keys[thread_index()]];
}

CASE(local_memory) {
    Buffer<int> keys(random_integers(M / 2, 64)), out(32 * K);
    private_counts<<<blocks_for(32 * K, 128), 128>>>(keys, out);
}
