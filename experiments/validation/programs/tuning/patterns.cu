// Stencils, reductions, scans, sorting, atomics, and sparse and graph traversal.
#include "../harness.cuh"

__global__ void jacobi(const float* in, float* out, int n) {
    int x = blockIdx.x * 32 + threadIdx.x, y = blockIdx.y * 8 + threadIdx.y, i = y * n + x;
    if (x > 0 && y > 0 && x < n - 1 && y < n - 1)
        out[i] = 0.2f * (in[i] + in[i - 1] + in[i + 1] + in[i - n] + in[i + n]);
}

CASE(stencil_2d) {
    Buffer<float> in(1536 * 1536, Noise{}), out(1536 * 1536);
    jacobi<<<dim3(48, 192), dim3(32, 8)>>>(in, out, 1536);
}

__global__ void heat(const double* __restrict__ in, double* __restrict__ out, int n, int depth) {
    int row = n + 2, plane = row * row;
    int i = plane + (blockIdx.y * 4 + threadIdx.y + 1) * row + blockIdx.x * 64 + threadIdx.x + 1;
    double below = in[i - plane], here = in[i];
    for (int z = 0; z < depth; ++z, i += plane) {
        double above = in[i + plane];
        out[i] = 0.4 * here + 0.1 * (below + above + in[i - 1] + in[i + 1] + in[i - row] + in[i + row]);
        below = here;
        here = above;
    }
}

CASE(stencil_3d) {
    Buffer<double> in(258 * 258 * 66, Noise{}), out(258 * 258 * 66);
    heat<<<dim3(4, 64), dim3(64, 4)>>>(in, out, 256, 64);
}

__constant__ float weights[49];

__global__ void convolve(const float* in, float* out, int n) {
    int x = blockIdx.x * 16 + threadIdx.x, y = blockIdx.y * 16 + threadIdx.y;
    float sum = 0;
    for (int dy = 0; dy < 7; ++dy)
        for (int dx = 0; dx < 7; ++dx) sum += weights[dy * 7 + dx] * in[(y + dy) * (n + 6) + x + dx];
    out[y * n + x] = sum;
}

CASE(convolution) {
    check(cudaMemcpyToSymbol(weights, noise<float>().data(), sizeof weights));
    Buffer<float> in(774 * 774, Noise{}), out(768 * 768);
    convolve<<<dim3(48, 48), dim3(16, 16)>>>(in, out, 768);
}

__global__ void sum_by_tree(const float* in, float* out) {
    __shared__ float partial[256];
    partial[threadIdx.x] = in[thread_index()];
    __syncthreads();
    for (int half = blockDim.x / 2; half; half /= 2) {
        if (threadIdx.x < half) partial[threadIdx.x] += partial[threadIdx.x + half];
        __syncthreads();
    }
    if (threadIdx.x == 0) out[blockIdx.x] = partial[0];
}

CASE(reduce_tree) {
    Buffer<float> in(M, Noise{}), out(4 * K);
    sum_by_tree<<<4 * K, 256>>>(in, out);
}

__global__ void sum_by_shuffle(const float* in, float* total, int n) {
    float sum = 0;
    for (int i = thread_index(); i < n; i += thread_count()) sum += in[i];
    sum = warp_sum(sum);
    if (threadIdx.x % 32 == 0) atomicAdd(total, sum);
}

CASE(reduce_shuffle) {
    Buffer<float> in(16 * M, Noise{}), total(1, Zeros{});
    sum_by_shuffle<<<512, 256>>>(in, total, 16 * M);
}

__global__ void scan_blocks(const int* in, int* out) {
    __shared__ int tree[512];
    int t = threadIdx.x, first = blockIdx.x * 512;
    tree[t] = in[first + t];
    tree[t + 256] = in[first + t + 256];
    for (int stride = 1; stride <= 256; stride *= 2) {
        __syncthreads();
        int i = (t + 1) * 2 * stride - 1;
        if (i < 512) tree[i] += tree[i - stride];
    }
    for (int stride = 128; stride; stride /= 2) {
        __syncthreads();
        int i = (t + 1) * 2 * stride - 1;
        if (i + stride < 512) tree[i + stride] += tree[i];
    }
    __syncthreads();
    out[first + t] = tree[t];
    out[first + t + 256] = tree[t + 256];
}

CASE(scan) {
    Buffer<int> in(M, Zeros{}), out(M);
    scan_blocks<<<M / 512, 256>>>(in, out);
}

__global__ void sort_blocks(int* keys) {
    __shared__ int held[512];
    int t = threadIdx.x;
    held[t] = keys[thread_index()];
    __syncthreads();
    for (int run = 2; run <= blockDim.x; run *= 2)
        for (int distance = run / 2; distance; distance /= 2) {
            int other = t ^ distance;
            if (other > t) {
                int a = held[t], b = held[other];
                bool rising = (t & run) == 0;
                held[t] = rising ? min(a, b) : max(a, b);
                held[other] = rising ? max(a, b) : min(a, b);
            }
            __syncthreads();
        }
    keys[thread_index()] = held[t];
}

CASE(bitonic_sort) {
    Buffer<int> keys(random_integers(96 * K, 1 << 30));
    sort_blocks<<<192, 512>>>(keys);
}

__global__ void count_globally(const int* keys, int* bins) { atomicAdd(&bins[keys[thread_index()]], 1); }

static void run_count(size_t count, size_t bin_count) {
    Buffer<int> keys(random_integers(count, bin_count)), bins(bin_count, Zeros{});
    count_globally<<<blocks_for(count), 256>>>(keys, bins);
}

CASE(atomics_contended) { run_count(M / 2, 256); }
CASE(atomics_spread) { run_count(M / 2, M); }

__global__ void count_in_shared(const int* keys, int* bins, int n) {
    __shared__ int counts[256];
    counts[threadIdx.x] = 0;
    __syncthreads();
    for (int i = thread_index(); i < n; i += thread_count()) atomicAdd(&counts[keys[i]], 1);
    __syncthreads();
    atomicAdd(&bins[threadIdx.x], counts[threadIdx.x]);
}

CASE(atomics_shared) {
    Buffer<int> keys(random_integers(M, 256)), bins(256, Zeros{});
    count_in_shared<<<256, 256>>>(keys, bins, M);
}

// Compressed rows of 1 to `longest` entries, each within `reach` columns of the diagonal.
struct Sparse {
    std::vector<int> starts{0}, columns;
    Sparse(int rows, int longest, int reach) {
        std::mt19937 next(3);
        for (int row = 0; row < rows; ++row) {
            for (int left = 1 + next() % longest; left; --left) columns.push_back((row + next() % reach) % rows);
            std::sort(columns.begin() + starts.back(), columns.end());
            starts.push_back(columns.size());
        }
    }
};

template <int lanes>
__global__ void multiply_rows(const int* starts, const int* columns, const float* values, const float* x, float* y) {
    int row = thread_index() / lanes, lane = threadIdx.x % lanes;
    float sum = 0;
    for (int j = starts[row] + lane; j < starts[row + 1]; j += lanes) sum += values[j] * x[columns[j]];
    if (lanes > 1) sum = warp_sum(sum);
    if (lane == 0) y[row] = sum;
}

template <int lanes>
static void run_multiply(int rows, int longest, int reach) {
    Sparse matrix(rows, longest, reach);
    Buffer<int> starts(matrix.starts), columns(matrix.columns);
    Buffer<float> values(matrix.columns.size(), Noise{}), x(rows, Noise{}), y(rows);
    multiply_rows<lanes><<<blocks_for(rows * lanes), 256>>>(starts, columns, values, x, y);
}

CASE(spmv_scalar) { run_multiply<1>(32 * K, 24, 2048); }
CASE(spmv_vector) { run_multiply<32>(8 * K, 160, 8 * K); }

__global__ void expand(const int* starts, const int* edges, const int* levels, int* reached, int level) {
    int node = thread_index();
    if (levels[node] != level) return;
    for (int j = starts[node]; j < starts[node + 1]; ++j)
        if (levels[edges[j]] > level) reached[edges[j]] = 1;
}

CASE(bfs_level) {
    Sparse graph(256 * K, 11, 256 * K);
    Buffer<int> starts(graph.starts), edges(graph.columns), levels(random_integers(256 * K, 6));
    Buffer<int> reached(256 * K, Zeros{});
    expand<<<K, 256>>>(starts, edges, levels, reached, 2);
}
