// Kernels in the style of the usual benchmark suites, written plainly and not for speed.
#include <cuda_fp16.h>

#include "../harness.cuh"

__global__ void times_vector(const float* matrix, const float* x, float* y, int n, int along, int across) {
    float sum = 0;
    for (int j = 0; j < n; ++j) sum += matrix[thread_index() * across + j * along] * x[j];
    y[thread_index()] = sum;
}

CASE(matrix_vector) {
    Buffer<float> matrix(4 * M, Noise{}), x(2 * K, Noise{}), y(2 * K);
    times_vector<<<8, 256>>>(matrix, x, y, 2 * K, 1, 2 * K);
    times_vector<<<8, 256>>>(matrix, y, x, 2 * K, 2 * K, 1);
}

__global__ void axpy(const double* x, double* y, int n) {
    for (int i = thread_index(); i < n; i += thread_count()) y[i] += 2.5 * x[i];
}

CASE(repeated_axpy) {
    Buffer<double> x(2 * M, Noise{}), y(2 * M, Noise{});
    for (int repeat = 0; repeat < 2; ++repeat) axpy<<<528, 256>>>(x, y, 2 * M);
}

__global__ void cheapest_path(const int* costs, int* out, int rows) {
    __shared__ int best[1024];
    int t = threadIdx.x, mine = 0;
    for (int row = 0; row < rows; ++row) {
        best[t] = mine;
        __syncthreads();
        mine = costs[row * thread_count() + thread_index()] +
               min(mine, min(best[max(t - 1, 0)], best[min(t + 1, 1023)]));
        __syncthreads();
    }
    out[thread_index()] = mine;
}

CASE(dynamic_programming) {
    Buffer<int> costs(48 * 100 * K, Noise{}), out(100 * K);
    cheapest_path<<<100, 1024>>>(costs, out, 48);
}

__global__ void nearest_centre(const float* points, const float* centres, int* nearest, int features) {
    float best = 1e30f;
    int choice = 0;
    for (int centre = 0; centre < 5; ++centre) {
        float distance = 0;
        for (int f = 0; f < features; ++f) {
            float gap = points[thread_index() * features + f] - centres[centre * features + f];
            distance += gap * gap;
        }
        if (distance < best) best = distance, choice = centre;
    }
    nearest[thread_index()] = choice;
}

CASE(k_means) {
    Buffer<float> points(64 * K * 34, Noise{}), centres(5 * 34, Noise{});
    Buffer<int> nearest(64 * K);
    nearest_centre<<<256, 256>>>(points, centres, nearest, 34);
}

__global__ void transcend(double* data) {
    double x = data[thread_index()];
    data[thread_index()] = exp(-x) * log(x + 1) / sqrt(x) + 1 / (x + 2);
}

CASE(fp64_functions) {
    Buffer<double> data(M / 2, Noise{});
    transcend<<<blocks_for(M / 2), 256>>>(data);
}

__global__ void digit_sums(unsigned* data, unsigned base, int rounds) {
    unsigned x = data[thread_index()] + thread_index(), sum = 0;
#pragma unroll 1
    for (int round = 0; round < rounds; ++round) {
        sum += x % (base + round);
        x = x / (base + round) + sum * 2654435761u;
    }
    data[thread_index()] = sum;
}

CASE(integer_division) {
    Buffer<unsigned> data(128 * K, Zeros{});
    digit_sums<<<1024, 128>>>(data, 7, 32);
}

__global__ void to_grey(const unsigned char* rgb, unsigned char* grey) {
    int i = thread_index();
    grey[i] = 0.3f * rgb[3 * i] + 0.59f * rgb[3 * i + 1] + 0.11f * rgb[3 * i + 2];
}

CASE(bytes) {
    Buffer<unsigned char> rgb(9 * M, Noise{}), grey(3 * M);
    to_grey<<<3 * K, 1024>>>(rgb, grey);
}

__global__ void search(const int* sorted, int* keys, int n) {
    int key = keys[thread_index()], at = 0;
    for (int step = n / 2; step; step /= 2)
        if (sorted[at + step] <= key) at += step;
    keys[thread_index()] = at;
}

CASE(binary_search) {
    std::vector<int> ascending(2 * M);
    for (size_t i = 0; i < ascending.size(); ++i) ascending[i] = i;
    Buffer<int> sorted(ascending), keys(random_integers(48 * K, 2 * M));
    search<<<192, 256>>>(sorted, keys, 2 * M);
}

__global__ void insert(const int* keys, int* table, int mask) {
    int key = keys[thread_index()] + 1;
    for (int slot = key & mask; atomicCAS(&table[slot], 0, key); slot = (slot + 1) & mask) {}
}

CASE(hash_insert) {
    Buffer<int> keys(random_integers(M / 4, 1 << 30)), table(M, Zeros{});
    insert<<<K, 256>>>(keys, table, M - 1);
}

__global__ void sum_by_key(const int* keys, const float* values, double* totals) {
    __shared__ float sums[64];
    if (threadIdx.x < 64) sums[threadIdx.x] = 0;
    __syncthreads();
    atomicAdd(&sums[keys[thread_index()]], values[thread_index()]);
    __syncthreads();
    if (threadIdx.x < 64) atomicAdd(&totals[threadIdx.x], double(sums[threadIdx.x]));
}

CASE(atomics_floating) {
    Buffer<int> keys(random_integers(M / 4, 64));
    Buffer<float> values(M / 4, Noise{});
    Buffer<double> totals(64, Zeros{});
    sum_by_key<<<K, 256>>>(keys, values, totals);
}

__global__ void keep_large(const float* in, float* out, int* kept) {
    float value = in[thread_index()];
    if (value > 1.2f) out[atomicAdd(kept, 1)] = value;
}

CASE(compaction) {
    Buffer<float> in(M, Noise{}), out(M);
    Buffer<int> kept(1, Zeros{});
    keep_large<<<4 * K, 256>>>(in, out, kept);
}

__global__ void scan_warps(int* data) {
    int value = data[thread_index()], lane = threadIdx.x % 32;
#pragma unroll
    for (int round = 0; round < 12; ++round)
        for (int distance = 1; distance < 32; distance *= 2) {
            int before = __shfl_up_sync(~0u, value, distance);
            value += lane >= distance ? before : 0;
        }
    data[thread_index()] = value;
}

CASE(shuffles) {
    Buffer<int> data(M / 2, Zeros{});
    scan_warps<<<2 * K, 256>>>(data);
}

template <typename T>
__global__ void power_iteration(T* data) {
    T matrix[4][4], x[4];
    for (int i = 0; i < 16; ++i) matrix[i / 4][i % 4] = data[i * thread_count() + thread_index()];
    for (int i = 0; i < 4; ++i) x[i] = matrix[i][i];
#pragma unroll
    for (int round = 0; round < 96; ++round)
        for (int i = 0; i < 16; ++i) x[i % 4] = matrix[i % 4][i / 4] * x[(i + 1 + i / 4 % 3) % 4] + x[i % 4];
    data[thread_index()] = x[0] + x[1] + x[2] + x[3];
}

CASE(fp32_three_operands) {
    Buffer<float> data(16 * 528 * 256, Zeros{});
    power_iteration<float><<<528, 256>>>(data);
}

CASE(fp16_pairs) {
    Buffer<half2> data(16 * 264 * 256, Zeros{});
    power_iteration<half2><<<264, 256>>>(data);
}

__global__ void read_far_apart(const int* table, int* out, unsigned mask, int steps) {
    unsigned at = thread_index();
    for (int step = 0; step < steps; ++step) at = (at + table[at * 2654435761u >> 3 & mask]) * 1664525 + 1013904223;
    out[thread_index()] = at;
}

CASE(random_over_2_gib) {
    Buffer<int> table(512 * M, Zeros{}), out(M / 4);
    read_far_apart<<<K, 256>>>(table, out, 512 * M - 1, 2);
    read_far_apart<<<16, 64>>>(table, out, 128 * M - 1, 100);
}

__global__ void scale_strided(float* data, int stride) { data[size_t(thread_index()) * stride] *= 2; }

CASE(strided_update) {
    Buffer<float> data(32 * M, Noise{});
    scale_strided<<<blocks_for(2 * M, 512), 512>>>(data, 16);
}

__global__ void eliminate(float* matrix, int n, int pivot) {
    int x = blockIdx.x * 16 + threadIdx.x, y = blockIdx.y * 16 + threadIdx.y;
    if (x > pivot && y > pivot && x < n && y < n)
        matrix[y * n + x] -= matrix[y * n + pivot] / matrix[pivot * n + pivot] * matrix[pivot * n + x];
}

CASE(gaussian_elimination) {
    Buffer<float> matrix(1000 * 1000, Noise{});
    for (int pivot : {0, 400}) eliminate<<<dim3(63, 63), dim3(16, 16)>>>(matrix, 1000, pivot);
}

__global__ void read_conflicting(float* out, int stride, int rounds) {
    __shared__ float words[4096];
    for (int i = threadIdx.x; i < 4096; i += blockDim.x) words[i] = i;
    __syncthreads();
    float sum = 0;
    for (int round = 0; round < rounds; ++round) sum += words[(threadIdx.x * stride + round) % 4096];
    out[thread_index()] = sum;
}

CASE(bank_conflicts_8_way) {
    Buffer<float> out(300 * 256);
    read_conflicting<<<300, 256>>>(out, 8, 256);
}
