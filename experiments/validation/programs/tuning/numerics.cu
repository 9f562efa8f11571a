// Blind cases from numerical methods, sparse linear algebra, machine learning, meshes and particles.
#include "../harness.cuh"

#include <cuda_fp16.h>

namespace {

// Solves Kepler's equation by Newton's method; eccentric orbits near periapsis need the most steps.
__global__ void solve_kepler(const double* mean_anomaly, const double* eccentricity, double2* position, int count) {
    int i = thread_index();
    if (i >= count) return;
    double mean = mean_anomaly[i], e = eccentricity[i];
    double anomaly = mean + 0.85 * e, sine, cosine;
    for (int step = 0; step < 24; ++step) {
        sincos(anomaly, &sine, &cosine);
        double correction = (anomaly - e * sine - mean) / (1 - e * cosine);
        if (fabs(correction) < 1e-12) break;
        anomaly -= correction;
    }
    position[i] = make_double2(cosine - e, sqrt(1 - e * e) * sine);
}

constexpr int MAX_BISECTIONS = 10;

struct Panel {
    float left, width, at_left, at_middle, at_right;
    int depth;
};

// A Lorentzian line under a decaying continuum.
__device__ float line_profile(float x, float centre, float line_width) {
    float offset = x - centre;
    return __expf(-x) * line_width / (offset * offset + line_width * line_width);
}

// Adaptive Simpson quadrature over [0, 1], with the recursion kept on a local stack.
__global__ void integrate_lines(const float* centres, const float* widths, float* areas, float tolerance, int count) {
    int i = thread_index();
    if (i >= count) return;
    float centre = centres[i], line_width = widths[i], area = 0;
    auto f = [=](float x) { return line_profile(x, centre, line_width); };
    Panel waiting[MAX_BISECTIONS];  // at most one right half for each depth
    Panel panel{0, 1, f(0), f(0.5f), f(1), 0};
    int top = 0;
    while (true) {
        float first = f(panel.left + 0.25f * panel.width), third = f(panel.left + 0.75f * panel.width);
        float ends = panel.at_left + panel.at_right;
        float coarse = panel.width * (1.f / 6) * (ends + 4 * panel.at_middle);
        float fine = panel.width * (1.f / 12) * (ends + 4 * (first + third) + 2 * panel.at_middle);
        if (panel.depth < MAX_BISECTIONS && fabsf(fine - coarse) > 15 * tolerance * panel.width) {
            float halved = 0.5f * panel.width;
            waiting[top++] = {panel.left + halved, halved, panel.at_middle, third, panel.at_right, panel.depth + 1};
            panel = {panel.left, halved, panel.at_left, first, panel.at_middle, panel.depth + 1};
        } else {
            area += fine + (fine - coarse) * (1.f / 15);
            if (top == 0) break;
            panel = waiting[--top];
        }
    }
    areas[i] = area;
}

// Averages the 64-wide embeddings of each bag; a warp takes a bag, and the bags differ greatly in length.
__global__ void average_bags(const __half2* __restrict__ table, const int* __restrict__ starts,
                             const int* __restrict__ items, __half2* __restrict__ means, int bags) {
    int bag = blockIdx.x * blockDim.y + threadIdx.y;
    if (bag >= bags) return;
    int begin = starts[bag], end = starts[bag + 1];
    float2 sum = {0, 0};
    for (int entry = begin; entry < end; ++entry) {
        float2 pair = __half22float2(table[items[entry] * 32 + threadIdx.x]);
        sum.x += pair.x;
        sum.y += pair.y;
    }
    float scale = 1.f / max(end - begin, 1);
    means[bag * 32 + threadIdx.x] = __floats2half2_rn(sum.x * scale, sum.y * scale);
}

// The fill pass of a sparse transposition: each nonzero claims the next free slot of its column.
__global__ void fill_transpose(const int* columns, const float* values, int* next_slot, int* out_rows,
                               float* out_values, int per_row, int nonzeros) {
    int i = thread_index();
    if (i >= nonzeros) return;
    int slot = atomicAdd(&next_slot[columns[i]], 1);
    out_rows[slot] = i / per_row;
    out_values[slot] = values[i];
}

// Adds each bar's force to its two joints in 64-bit fixed point, so that the sums are reproducible.
__global__ void assemble_truss(const int2* __restrict__ bars, const float* __restrict__ rest_lengths,
                               const float4* __restrict__ joints, unsigned long long* forces, int joint_count,
                               int bar_count) {
    for (int i = thread_index(); i < bar_count; i += thread_count()) {
        int2 bar = bars[i];
        float4 from = joints[bar.x], to = joints[bar.y];
        float span[3] = {to.x - from.x, to.y - from.y, to.z - from.z};
        float inverse_length = rsqrtf(span[0] * span[0] + span[1] * span[1] + span[2] * span[2] + 1e-9f);
        float tension = 0.5f * (from.w + to.w) * (1 - rest_lengths[i] * inverse_length);
        for (int axis = 0; axis < 3; ++axis) {
            long long force = __float2ll_rn(tension * span[axis] * 4294967296.f);
            atomicAdd(&forces[axis * joint_count + bar.x], (unsigned long long)force);
            atomicAdd(&forces[axis * joint_count + bar.y], (unsigned long long)-force);
        }
    }
}

constexpr int PRODUCT_COLUMNS = 16384;

// The symbolic pass of a sparse product: a block counts the distinct columns of one row in a shared bitmap.
__global__ void size_product_rows(const int* __restrict__ left_columns, const int* __restrict__ right_columns,
                                  int* row_sizes, int left_per_row, int right_per_row) {
    __shared__ unsigned seen[PRODUCT_COLUMNS / 32];
    for (int word = threadIdx.x; word < PRODUCT_COLUMNS / 32; word += blockDim.x) seen[word] = 0;
    __syncthreads();
    int lane = threadIdx.x % 32, fresh = 0;
    for (int entry = threadIdx.x / 32; entry < left_per_row; entry += blockDim.x / 32) {
        int right_row = left_columns[blockIdx.x * left_per_row + entry];
        if (lane < right_per_row) {
            unsigned column = right_columns[right_row * right_per_row + lane], bit = 1u << column % 32;
            fresh += !(atomicOr(&seen[column / 32], bit) & bit);
        }
    }
    fresh = __reduce_add_sync(~0u, fresh);
    if (lane == 0) atomicAdd(&row_sizes[blockIdx.x], fresh);
}

// Factors small matrices in place, one a thread, straight from global memory.
__global__ void factor_cholesky(double* matrices, int order, int count) {
    int index = thread_index();
    if (index >= count) return;
    double* a = matrices + index * order * order;
    for (int column = 0; column < order; ++column) {
        double inverse_pivot = 0;
        for (int row = column; row < order; ++row) {
            double sum = a[row * order + column];
            for (int k = 0; k < column; ++k) sum -= a[row * order + k] * a[column * order + k];
            if (row == column) inverse_pivot = rsqrt(sum);
            a[row * order + column] = sum * inverse_pivot;
        }
    }
}

// The residual of a banded system whose bands are stored row by row.
__global__ void banded_residual(const float* bands, const float* x, const float* rhs, float* residual,
                                int half_width, int rows) {
    int row = thread_index();
    if (row >= rows) return;
    const float* diagonal = bands + row * (2 * half_width + 1) + half_width;
    float sum = rhs[row];
    for (int column = max(row - half_width, 0); column <= min(row + half_width, rows - 1); ++column)
        sum -= diagonal[column - row] * x[column];
    residual[row] = sum;
}

struct RestVertex {
    float position[3], normal[3], weights[4];
    uchar4 bones;
};

struct PosedVertex {
    float position[3], normal[3];
};

// Linear blend skinning of 44-byte vertices with four 3 x 4 bone matrices each.
__global__ void skin_vertices(const RestVertex* __restrict__ rest, const float* __restrict__ bone_matrices,
                              PosedVertex* __restrict__ posed, int count) {
    int i = thread_index();
    if (i >= count) return;
    RestVertex vertex = rest[i];
    int bones[4] = {vertex.bones.x, vertex.bones.y, vertex.bones.z, vertex.bones.w};
    float blend[12] = {};
    for (int b = 0; b < 4; ++b)
        for (int k = 0; k < 12; ++k) blend[k] += vertex.weights[b] * bone_matrices[bones[b] * 12 + k];
    for (int axis = 0; axis < 3; ++axis) {
        float position = blend[4 * axis + 3], normal = 0;
        for (int k = 0; k < 3; ++k) {
            position += blend[4 * axis + k] * vertex.position[k];
            normal += blend[4 * axis + k] * vertex.normal[k];
        }
        posed[i].position[axis] = position;
        posed[i].normal[axis] = normal;
    }
}

// Rotary position embedding in place: a block takes a token, and a thread reuses one angle across heads.
__global__ void rotate_queries(__half2* queries, const int* positions, int heads) {
    int token = blockIdx.x, pair = threadIdx.x, pairs = blockDim.x;
    float sine, cosine;
    sincosf(positions[token] * exp2f(-13.2877f * pair / pairs), &sine, &cosine);  // base 10,000
    for (int head = threadIdx.y; head < heads; head += blockDim.y) {
        __half2* slot = queries + (token * heads + head) * pairs + pair;
        float2 q = __half22float2(*slot);
        *slot = __floats2half2_rn(q.x * cosine - q.y * sine, q.x * sine + q.y * cosine);
    }
}

// Keeps the smoothness formulas short.
__device__ double square(double value) { return value * value; }

// The fifth-order WENO value at the right face of cell c.
__device__ double weno_face(double a, double b, double c, double d, double e) {
    double left = 0.1 / square(1e-6 + 13. / 12 * square(a - 2 * b + c) + 0.25 * square(a - 4 * b + 3 * c));
    double middle = 0.6 / square(1e-6 + 13. / 12 * square(b - 2 * c + d) + 0.25 * square(b - d));
    double right = 0.3 / square(1e-6 + 13. / 12 * square(c - 2 * d + e) + 0.25 * square(3 * c - 4 * d + e));
    return (left * (2 * a - 7 * b + 11 * c) + middle * (5 * c - b + 2 * d) + right * (2 * c + 5 * d - e)) /
           (6 * (left + middle + right));
}

// One upwind advection step; the field has three ghost cells at each end.
__global__ void advect_weno(const double* __restrict__ field, double* __restrict__ next, double courant, int cells) {
    int i = thread_index();
    if (i >= cells) return;
    const double* u = field + i + 3;
    double inflow = weno_face(u[-3], u[-2], u[-1], u[0], u[1]), outflow = weno_face(u[-2], u[-1], u[0], u[1], u[2]);
    next[i + 3] = u[0] - courant * (outflow - inflow);
}

// The reciprocal part of an Ewald sum: a block adds up every charge's phase for one wave vector.
__global__ void sum_structure_factors(const float4* __restrict__ charges, float2* factors, int count) {
    __shared__ float2 partial[32];
    float kx = 2.f * (blockIdx.x % 4 + 1), ky = 2.f * (blockIdx.x / 4 % 4), kz = 2.f * (blockIdx.x / 16);
    float real = 0, imaginary = 0;
    for (int i = threadIdx.x; i < count; i += blockDim.x) {
        float4 charge = charges[i];
        float sine, cosine;
        sincospif(kx * charge.x + ky * charge.y + kz * charge.z, &sine, &cosine);
        real += charge.w * cosine;
        imaginary += charge.w * sine;
    }
    float2 total = {warp_sum(real), warp_sum(imaginary)};
    if (threadIdx.x % 32 == 0) partial[threadIdx.x / 32] = total;
    __syncthreads();
    if (threadIdx.x >= 32) return;
    total = threadIdx.x < blockDim.x / 32 ? partial[threadIdx.x] : make_float2(0, 0);
    total = {warp_sum(total.x), warp_sum(total.y)};
    if (threadIdx.x == 0) factors[blockIdx.x] = total;
}

constexpr int LIMBS = 20;

struct Modulus {
    uint64_t value, inverse;  // the inverse is modulo 2^64
};

__constant__ Modulus moduli[LIMBS];

// a * b / 2^64 modulo the limb's modulus.
__device__ uint64_t montgomery_product(uint64_t a, uint64_t b, Modulus modulus) {
    uint64_t high = __umul64hi(a, b), excess = __umul64hi(a * b * modulus.inverse, modulus.value);
    return high < excess ? high - excess + modulus.value : high - excess;
}

// Multiplies two linear polynomials whose coefficients are in a residue number system; blockIdx.y is the limb.
__global__ void multiply_residues(const ulonglong2* __restrict__ left, const ulonglong2* __restrict__ right,
                                  uint64_t* __restrict__ product, int slots) {
    int slot = thread_index();
    if (slot >= slots) return;
    Modulus modulus = moduli[blockIdx.y];
    int i = blockIdx.y * slots + slot, plane = LIMBS * slots;
    ulonglong2 a = left[i], b = right[i];
    uint64_t cross = montgomery_product(a.x, b.y, modulus) + montgomery_product(a.y, b.x, modulus);
    product[i] = montgomery_product(a.x, b.x, modulus);
    product[plane + i] = cross >= modulus.value ? cross - modulus.value : cross;
    product[2 * plane + i] = montgomery_product(a.y, b.y, modulus);
}

template <typename T>
std::vector<T> uniform_values(size_t count, double low, double high, uint32_t seed) {
    std::mt19937 next(seed);
    std::vector<T> values(count);
    for (T& value : values) value = T(low + (high - low) * (next() / 4294967296.0));
    return values;
}

// Repeats a short run, since converting to half is slow on the host.
std::vector<__half> half_values(size_t count) {
    std::vector<float> run = uniform_values<float>(4099, -1, 1, 3);
    std::vector<__half> values(count);
    for (size_t i = 0; i < count; ++i) values[i] = i < run.size() ? __float2half(run[i]) : values[i - run.size()];
    return values;
}

}  // namespace

CASE(kepler_anomalies) {
    const int count = 400000;
    Buffer<double> mean_anomaly(uniform_values<double>(count, 0.001, 3.14, 1));
    Buffer<double> eccentricity(uniform_values<double>(count, 0, 0.98, 2));
    Buffer<double2> position(count);
    solve_kepler<<<blocks_for(count, 128), 128>>>(mean_anomaly, eccentricity, position, count);
}

CASE(adaptive_line_integrals) {
    const int count = 24000;
    std::vector<float> line_widths = uniform_values<float>(count, 0.1, 0.6, 2);
    for (float& width : line_widths) width *= width;
    Buffer<float> centres(uniform_values<float>(count, 0.1, 0.9, 1)), widths(line_widths), areas(count);
    integrate_lines<<<blocks_for(count, 64), 64>>>(centres, widths, areas, 1e-4f, count);
}

CASE(ragged_embedding_bags) {
    const int bags = 14000, vocabulary = 120000;
    std::vector<int> draws = random_integers(bags, 1000, 4), bag_starts(bags + 1, 0);
    // Mostly short histories, and a few of up to 150 items.
    for (int bag = 0; bag < bags; ++bag) bag_starts[bag + 1] = bag_starts[bag] + 6000 / (draws[bag] + 40);
    Buffer<__half> table(half_values(vocabulary * 64));
    Buffer<int> starts(bag_starts), items(random_integers(bag_starts[bags], vocabulary, 5));
    Buffer<__half2> means(bags * 32);
    average_bags<<<blocks_for(bags, 4), dim3(32, 4)>>>(table.as<__half2>(), starts, items, means, bags);
}

CASE(sparse_transpose_fill) {
    const int order = 50000, per_row = 11, nonzeros = order * per_row;
    std::vector<int> entries = random_integers(nonzeros, order, 6), column_starts(order + 1, 0);
    for (int column : entries) ++column_starts[column + 1];
    for (int column = 0; column < order; ++column) column_starts[column + 1] += column_starts[column];
    Buffer<int> columns(entries), next_slot(column_starts), out_rows(nonzeros);
    Buffer<float> values(nonzeros, Noise{}), out_values(nonzeros);
    fill_transpose<<<blocks_for(nonzeros, 512), 512>>>(columns, values, next_slot, out_rows, out_values, per_row,
                                                       nonzeros);
}

CASE(truss_fixed_point_forces) {
    const int joint_count = 70000, bar_count = 280000;
    std::vector<int> reach = random_integers(bar_count, 3000, 7);
    std::vector<int2> ends(bar_count);
    // Bars are sorted by their first joint; the second lies within the mesh's bandwidth.
    for (int i = 0; i < bar_count; ++i) ends[i] = make_int2(i / 4, (i / 4 + 1 + reach[i]) % joint_count);
    Buffer<int2> bars(ends);
    Buffer<float> rest_lengths(bar_count, Noise{}), joints(4 * joint_count, Noise{});
    Buffer<unsigned long long> forces(3 * joint_count, Zeros{});
    assemble_truss<<<528, 192>>>(bars, rest_lengths, joints.as<float4>(), forces, joint_count, bar_count);
}

CASE(sparse_product_row_sizes) {
    const int rows = 7000, inner = 20000, left_per_row = 32, right_per_row = 27;
    Buffer<int> left_columns(random_integers(rows * left_per_row, inner, 8));
    Buffer<int> right_columns(random_integers(inner * right_per_row, PRODUCT_COLUMNS, 9));
    Buffer<int> row_sizes(rows, Zeros{});
    size_product_rows<<<rows, 128>>>(left_columns, right_columns, row_sizes, left_per_row, right_per_row);
}

CASE(cholesky_batch_order_7) {
    const int order = 7, count = 22000;
    std::vector<double> entries = uniform_values<double>(count * order * order, -1, 1, 10);
    // A dominant diagonal keeps every pivot positive.
    for (int matrix = 0; matrix < count; ++matrix)
        for (int k = 0; k < order; ++k) entries[(matrix * order + k) * order + k] += order + 1;
    Buffer<double> matrices(entries);
    factor_cholesky<<<blocks_for(count, 96), 96>>>(matrices, order, count);
}

CASE(banded_residual_13_bands) {
    const int rows = 500000, half_width = 6;
    Buffer<float> bands(rows * (2 * half_width + 1), Noise{}), x(rows, Noise{}), rhs(rows, Noise{}), residual(rows);
    banded_residual<<<blocks_for(rows), 256>>>(bands, x, rhs, residual, half_width, rows);
}

CASE(skinned_mesh_vertices) {
    const int count = 300000, bones = 96, nearby = 12;
    std::mt19937 next(11);
    std::vector<RestVertex> vertices(count);
    for (int i = 0; i < count; ++i) {
        // Neighbouring vertices hang on the same dozen bones.
        auto bone = [&] { return (unsigned char)((i / 2000 + next() % nearby) % bones); };
        vertices[i] = {{i % 500 * 0.01f, i / 500 * 0.01f, 1}, {0, 0.6f, 0.8f}, {0.4f, 0.3f, 0.2f, 0.1f},
                       {bone(), bone(), bone(), bone()}};
    }
    Buffer<RestVertex> rest(vertices);
    Buffer<float> bone_matrices(bones * 12, Noise{});
    Buffer<PosedVertex> posed(count);
    skin_vertices<<<blocks_for(count, 160), 160>>>(rest, bone_matrices, posed, count);
}

CASE(rotary_embedding) {
    const int tokens = 2048, heads = 32, pairs = 64;
    Buffer<__half> queries(half_values(tokens * heads * pairs * 2));
    Buffer<int> positions(random_integers(tokens, 8192, 12));
    rotate_queries<<<tokens, dim3(pairs, 4)>>>(queries.as<__half2>(), positions, heads);
}

CASE(weno_advection) {
    const int cells = 900000;
    Buffer<double> field(cells + 6, Noise{}), next(cells + 6);
    advect_weno<<<blocks_for(cells, 384), 384>>>(field, next, 0.4, cells);
}

CASE(ewald_structure_factors) {
    const int count = 50000, wave_vectors = 96;
    Buffer<float> charges(4 * count, Noise{});
    Buffer<float2> factors(wave_vectors);
    sum_structure_factors<<<wave_vectors, 1024>>>(charges.as<float4>(), factors, count);
}

CASE(residue_number_products) {
    const int slots = 32768, count = LIMBS * slots;
    Modulus table[LIMBS];
    for (int limb = 0; limb < LIMBS; ++limb) {
        uint64_t value = (1ull << 60) + 2ull * slots * (limb + 1) + 1, inverse = value;
        for (int step = 0; step < 5; ++step) inverse *= 2 - value * inverse;  // doubles the correct bits
        table[limb] = {value, inverse};
    }
    check(cudaMemcpyToSymbol(moduli, table, sizeof(table)));
    std::mt19937_64 next(13);
    std::vector<uint64_t> residues(2 * count);
    for (uint64_t& residue : residues) residue = next() >> 4;
    Buffer<uint64_t> left(residues);
    std::reverse(residues.begin(), residues.end());
    Buffer<uint64_t> right(residues), product(3 * count);
    multiply_residues<<<dim3(slots / 256, LIMBS), 256>>>(left.as<ulonglong2>(), right.as<ulonglong2>(), product, slots);
}
