// Records of awkward sizes read through the L1, and ordinary codec, database and simulation kernels.
#include "../harness.cuh"

#include <cmath>
#include <cstring>

namespace {

// Four bytes a draw keeps the set-up short.
std::vector<uint8_t> random_bytes(size_t count, uint32_t seed) {
    std::mt19937 next(seed);
    std::vector<uint8_t> bytes(count);
    for (size_t i = 0; i < count; i += 4) {
        const uint32_t word = uint32_t(next());
        std::memcpy(&bytes[i], &word, std::min<size_t>(4, count - i));
    }
    return bytes;
}

struct TradeLine {
    char symbol[6], side, quantity[7], price[10], date[8], time[4], newline;
};
static_assert(sizeof(TradeLine) == 37);

template <typename Number, int Digits>
__device__ Number parse_decimal(const char (&text)[Digits]) {
    Number value = 0;
    for (int i = 0; i < Digits; ++i) value = value * 10 + (text[i] - '0');
    return value;
}

// Turns 37-byte text lines into columns, a thread a line.
__global__ void parse_trades(const TradeLine* lines, int count, uint32_t* symbols, int64_t* notionals, int2* stamps) {
    int i = thread_index();
    if (i >= count) return;
    const TradeLine& line = lines[i];
    uint32_t symbol = 0;
    for (char letter : line.symbol) symbol = symbol << 5 | (letter & 31);
    int64_t notional = parse_decimal<int>(line.quantity) * parse_decimal<int64_t>(line.price);
    int2 stamp = make_int2(parse_decimal<int>(line.date), parse_decimal<int>(line.time));
    notionals[i] = line.side == 'S' ? -notional : notional;
    symbols[i] = symbol;
    stamps[i] = stamp;
}

// A binary STL facet is 50 bytes, so its floats are only aligned to two.
struct Facet {
    uint16_t normal[6], corners[18], attribute;
};
static_assert(sizeof(Facet) == 50);

// Recomputes each facet's normal in place.
__global__ void repair_normals(Facet* facets, int count) {
    int i = thread_index();
    if (i >= count) return;
    Facet& facet = facets[i];
    float p[9];
    for (int k = 0; k < 9; ++k)
        p[k] = __uint_as_float(facet.corners[2 * k] | uint32_t(facet.corners[2 * k + 1]) << 16);
    float3 u = {p[3] - p[0], p[4] - p[1], p[5] - p[2]}, v = {p[6] - p[0], p[7] - p[1], p[8] - p[2]};
    float normal[3] = {u.y * v.z - u.z * v.y, u.z * v.x - u.x * v.z, u.x * v.y - u.y * v.x};
    float scale = rsqrtf(normal[0] * normal[0] + normal[1] * normal[1] + normal[2] * normal[2] + 1e-20f);
    for (int k = 0; k < 3; ++k) {
        uint32_t bits = __float_as_uint(normal[k] * scale);
        facet.normal[2 * k] = uint16_t(bits);
        facet.normal[2 * k + 1] = uint16_t(bits >> 16);
    }
}

constexpr int mime_input_bytes = 57, mime_line_bytes = 78;
__constant__ char base64_alphabet[65] = "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789+/";

// Encodes an attachment, a thread for each line of 76 letters and CRLF.
__global__ void encode_mime(const uint8_t* __restrict__ data, int lines, char* __restrict__ text) {
    __shared__ char alphabet[64];  // Lanes want different letters, which constant memory would serve one by one.
    if (threadIdx.x < 64) alphabet[threadIdx.x] = base64_alphabet[threadIdx.x];
    __syncthreads();
    int line = thread_index();
    if (line >= lines) return;
    const uint8_t* in = data + line * mime_input_bytes;
    char* out = text + line * mime_line_bytes;
    for (int group = 0; group < mime_input_bytes / 3; ++group) {
        uint32_t bits = in[3 * group] << 16 | in[3 * group + 1] << 8 | in[3 * group + 2];
        for (int k = 0; k < 4; ++k) out[4 * group + k] = alphabet[bits >> (18 - 6 * k) & 63];
    }
    out[76] = '\r';
    out[77] = '\n';
}

__device__ float pcm24(const uint8_t* sample) { return float(sample[0] + sample[1] * 256 + int8_t(sample[2]) * 65536); }
__device__ short clip_to_short(float value) { return short(max(-32768, min(32767, __float2int_rn(value)))); }

// Mixes 18-byte frames of 24-bit 5.1 sound down to 16-bit stereo, dropping the low-frequency channel.
__global__ void downmix(const uint8_t* __restrict__ frames, int count, float gain, short2* __restrict__ stereo) {
    for (int i = thread_index(); i < count; i += thread_count()) {
        const uint8_t* frame = frames + i * 18;
        float centre = pcm24(frame + 6);
        float left = pcm24(frame) + 0.7071f * (centre + pcm24(frame + 12));
        float right = pcm24(frame + 3) + 0.7071f * (centre + pcm24(frame + 15));
        stereo[i] = make_short2(clip_to_short(left * gain), clip_to_short(right * gain));
    }
}

struct RiggedVertex {
    float3 position, normal;
    uint8_t bones[4];
    float weights[4];
};
struct PosedVertex {
    float3 position, normal;
};
static_assert(sizeof(RiggedVertex) == 44);

// Blends four 3x4 bone matrices for each 44-byte vertex.
__global__ void skin(const RiggedVertex* vertices, int count, const float4* bone_rows, PosedVertex* posed) {
    int i = thread_index();
    if (i >= count) return;
    const RiggedVertex vertex = vertices[i];
    const float3 p = vertex.position, n = vertex.normal;
    float position[3] = {}, normal[3] = {};
    for (int k = 0; k < 4; ++k) {
        for (int axis = 0; axis < 3; ++axis) {
            float4 row = bone_rows[vertex.bones[k] * 3 + axis];
            position[axis] += vertex.weights[k] * (row.x * p.x + row.y * p.y + row.z * p.z + row.w);
            normal[axis] += vertex.weights[k] * (row.x * n.x + row.y * n.y + row.z * n.z);
        }
    }
    posed[i] = {{position[0], position[1], position[2]}, {normal[0], normal[1], normal[2]}};
}

// Counts the digits missing from the rows, columns and boxes of 81-byte boards, as a genetic solver's fitness.
__global__ void score_boards(const uint8_t* boards, int count, uint8_t* faults) {
    int i = thread_index();
    if (i >= count) return;
    const uint8_t* board = boards + i * 81;
    int missing = 0;
#pragma unroll 1  // Unrolled, the whole board would sit in registers.
    for (int unit = 0; unit < 9; ++unit) {
        const uint8_t* box = board + unit / 3 * 27 + unit % 3 * 3;
        unsigned in_row = 0, in_column = 0, in_box = 0;
        for (int k = 0; k < 9; ++k) {
            in_row |= 1u << board[unit * 9 + k];
            in_column |= 1u << board[k * 9 + unit];
            in_box |= 1u << box[k / 3 * 9 + k % 3];
        }
        missing += 27 - __popc(in_row) - __popc(in_column) - __popc(in_box);
    }
    faults[i] = uint8_t(missing);
}

// Full motion search, a block a macroblock and a thread a candidate. The reference has a border of 8 pixels.
__global__ void search_motion(const uint4* frame, const uint32_t* reference, int width, uint32_t* best) {
    __shared__ uint32_t window[32][8], warp_best[8];
    __shared__ uint4 macroblock[16];
    const int t = threadIdx.x, top = blockIdx.y * 16, reference_pitch = (width + 16) / 4;
    window[t / 8][t % 8] = reference[(top + t / 8) * reference_pitch + blockIdx.x * 4 + t % 8];
    if (t < 16) macroblock[t] = frame[(top + t) * (width / 16) + blockIdx.x];
    __syncthreads();
    const int dx = t % 16, dy = t / 16, shift = dx % 4 * 8;
    uint32_t cost = 0;
    for (int y = 0; y < 16; ++y) {
        const uint32_t* row = &window[dy + y][dx / 4];
        const uint4 wanted = macroblock[y];
        cost += __vsadu4(wanted.x, __funnelshift_r(row[0], row[1], shift));
        cost += __vsadu4(wanted.y, __funnelshift_r(row[1], row[2], shift));
        cost += __vsadu4(wanted.z, __funnelshift_r(row[2], row[3], shift));
        cost += __vsadu4(wanted.w, __funnelshift_r(row[3], row[4], shift));
    }
    uint32_t ranked = __reduce_min_sync(~0u, cost << 8 | t);  // The low byte carries the vector along.
    if (t % 32 == 0) warp_best[t / 32] = ranked;
    __syncthreads();
    if (t != 0) return;
    for (int warp = 1; warp < 8; ++warp) ranked = min(ranked, warp_best[warp]);
    best[blockIdx.y * gridDim.x + blockIdx.x] = ranked;
}

__device__ long long discount_given(int day, int discount, int quantity, int price) {
    bool selected = day >= 730 && day < 1095 && discount >= 5 && discount <= 7 && quantity < 24;
    return selected ? (long long)price * discount : 0;
}

// A filtered sum over four columns in the manner of TPC-H query 6, four rows a load.
__global__ void sum_discounts(const ushort4* days, const uchar4* discounts, const uchar4* quantities,
                              const int4* prices, int groups, long long* warp_totals) {
    long long total = 0;
    for (int i = thread_index(); i < groups; i += thread_count()) {
        const ushort4 day = days[i];
        const uchar4 discount = discounts[i], quantity = quantities[i];
        const int4 price = prices[i];
        total += discount_given(day.x, discount.x, quantity.x, price.x);
        total += discount_given(day.y, discount.y, quantity.y, price.y);
        total += discount_given(day.z, discount.z, quantity.z, price.z);
        total += discount_given(day.w, discount.w, quantity.w, price.w);
    }
    for (int distance = 16; distance; distance /= 2) total += __shfl_down_sync(~0u, total, distance);
    if (threadIdx.x % 32 == 0) warp_totals[thread_index() / 32] = total;
}

constexpr int dct_tiles_per_block = 16;
__constant__ float dct_basis[8][8], inverse_quantiser[8][8];

// JPEG's forward transform and quantisation, eight threads a tile: each takes a row, then a column.
__global__ void transform_tiles(const uint2* pixels, int tiles_across, uint4* coefficients) {
    __shared__ float rows[dct_tiles_per_block][8][9];
    const int line = threadIdx.x % 8, slot = threadIdx.x / 8, tile_x = blockIdx.x * dct_tiles_per_block + slot;
    const uint2 packed = pixels[(blockIdx.y * 8 + line) * tiles_across + tile_x];
    float values[8];
    for (int k = 0; k < 8; ++k) values[k] = float((k < 4 ? packed.x : packed.y) >> (k % 4 * 8) & 255) - 128.0f;
    for (int u = 0; u < 8; ++u) {
        float sum = 0;
        for (int k = 0; k < 8; ++k) sum += dct_basis[u][k] * values[k];
        rows[slot][line][u] = sum;
    }
    __syncwarp();
    for (int k = 0; k < 8; ++k) values[k] = rows[slot][k][line];
    uint32_t pairs[4] = {};
#pragma unroll
    for (int v = 0; v < 8; ++v) {
        float sum = 0;
        for (int k = 0; k < 8; ++k) sum += dct_basis[v][k] * values[k];
        pairs[v / 2] |= uint32_t(__float2int_rn(sum * inverse_quantiser[v][line]) & 0xffff) << (v % 2 * 16);
    }
    const int tile = blockIdx.y * tiles_across + tile_x;
    coefficients[tile * 8 + line] = make_uint4(pairs[0], pairs[1], pairs[2], pairs[3]);
}

// Viterbi's forward pass for a rate-1/2 code, a warp a frame and a lane a state. Steps are a multiple of 32.
__global__ void viterbi_forward(const char2* symbols, int steps, uint32_t* decisions, int* final_metrics) {
    const int state = threadIdx.x % 32, start = thread_index() / 32 * steps;
    const int first_sign = __popc(state & 053) & 1 ? -1 : 1, second_sign = __popc(state & 075) & 1 ? -1 : 1;
    int metric = state == 0 ? 0 : -10000;
    for (int base = 0; base < steps; base += 32) {
        const char2 mine = symbols[start + base + state];
        uint32_t kept = 0;
        for (int step = 0; step < 32; ++step) {
            int branch = first_sign * __shfl_sync(~0u, int(mine.x), step) +
                         second_sign * __shfl_sync(~0u, int(mine.y), step);
            // Both polynomials tap the oldest bit, so the two ways in score opposite amounts.
            int from_low = __shfl_sync(~0u, metric, state / 2) + branch;
            int from_high = __shfl_sync(~0u, metric, state / 2 + 16) - branch;
            metric = max(from_low, from_high);
            uint32_t choices = __ballot_sync(~0u, from_high > from_low);
            if (state == step) kept = choices;
        }
        decisions[start + base + state] = kept;
    }
    final_metrics[thread_index()] = metric;
}

// One Metropolis half-sweep of a periodic Ising lattice whose two colours are stored apart.
__global__ void flip_spins(int8_t* black, const int8_t* __restrict__ white, int rows, int columns, float beta) {
    const int x = blockIdx.x * blockDim.x + threadIdx.x, y = blockIdx.y * blockDim.y + threadIdx.y;
    if (x >= columns || y >= rows) return;
    const int up = y == 0 ? rows - 1 : y - 1, down = y + 1 == rows ? 0 : y + 1;
    const int beside = y % 2 ? (x + 1 == columns ? 0 : x + 1) : (x == 0 ? columns - 1 : x - 1);
    const int site = y * columns + x, spin = black[site];
    const int field = white[up * columns + x] + white[down * columns + x] + white[site] + white[y * columns + beside];
    uint32_t draw = site * 747796405u + 2891336453u;
    draw = (draw >> ((draw >> 28) + 4) ^ draw) * 277803737u;
    if (float((draw >> 22 ^ draw) >> 8) * 0x1p-24f < __expf(-2.0f * beta * (field * spin))) black[site] = int8_t(-spin);
}

}  // namespace

CASE(fixed_width_trade_lines) {
    const int count = 500000, distinct = 4099;
    std::mt19937 next(11);
    std::vector<TradeLine> text(count);
    for (int i = 0; i < distinct; ++i) {
        char* bytes = reinterpret_cast<char*>(&text[i]);
        for (size_t k = 0; k < sizeof(TradeLine); ++k) bytes[k] = char('0' + next() % 10);
        for (char& letter : text[i].symbol) letter = char('A' + next() % 26);
        text[i].side = next() % 2 ? 'B' : 'S';
        text[i].newline = '\n';
    }
    for (int i = distinct; i < count; ++i) text[i] = text[i - distinct];
    Buffer<TradeLine> lines(text);
    Buffer<uint32_t> symbols(count);
    Buffer<int64_t> notionals(count);
    Buffer<int2> stamps(count);
    parse_trades<<<blocks_for(count), 256>>>(lines, count, symbols, notionals, stamps);
}

CASE(stl_facet_normals) {
    const int count = 280000;
    const std::vector<float>& coordinates = noise<float>();
    std::vector<Facet> mesh(count);
    for (int i = 0; i < count; ++i) std::memcpy(mesh[i].corners, &coordinates[i % 100000 * 9], 9 * sizeof(float));
    Buffer<Facet> facets(mesh);
    repair_normals<<<blocks_for(count, 192), 192>>>(facets, count);
}

CASE(base64_mime_lines) {
    const int lines = 36000;
    Buffer<uint8_t> data(random_bytes(lines * mime_input_bytes, 12));
    Buffer<char> text(lines * mime_line_bytes);
    encode_mime<<<blocks_for(lines, 96), 96>>>(data, lines, text);
}

CASE(surround_24_bit_downmix) {
    const int count = 25 * 48000;
    Buffer<uint8_t> frames(random_bytes(count * 18, 13));
    Buffer<short2> stereo(count);
    downmix<<<264, 512>>>(frames, count, 0.4f / 256, stereo);
}

CASE(skeletal_skinning) {
    const int count = 250000, bones = 96, nearby_bones = 12;
    const std::vector<float>& values = noise<float>();
    std::mt19937 next(14);
    std::vector<RiggedVertex> mesh(count);
    for (int i = 0; i < count; ++i) {
        mesh[i].position = {values[i], values[i + 1], values[i + 2]};
        mesh[i].normal = {values[i + 3], values[i + 4], values[i + 5]};
        for (int k = 0; k < 4; ++k) {
            mesh[i].bones[k] = uint8_t((i / 700 + next() % nearby_bones) % bones);
            mesh[i].weights[k] = 0.4f - 0.1f * k;
        }
    }
    Buffer<RiggedVertex> vertices(mesh);
    Buffer<float> matrices(bones * 12, Noise{});
    Buffer<PosedVertex> posed(count);
    skin<<<blocks_for(count, 128), 128>>>(vertices, count, matrices.as<float4>(), posed);
}

CASE(sudoku_board_fitness) {
    const int count = 90000;
    std::vector<uint8_t> digits = random_bytes(count * 81, 15);
    for (uint8_t& digit : digits) digit = uint8_t(1 + digit % 9);
    Buffer<uint8_t> boards(digits), faults(count);
    score_boards<<<blocks_for(count, 64), 64>>>(boards, count, faults);
}

CASE(macroblock_motion_search) {
    const int width = 720, height = 576;
    Buffer<uint8_t> frame(random_bytes(width * height, 16));
    Buffer<uint8_t> reference(random_bytes((width + 16) * (height + 16), 17));
    Buffer<uint32_t> best(width / 16 * (height / 16));
    search_motion<<<dim3(width / 16, height / 16), 256>>>(frame.as<uint4>(), reference.as<uint32_t>(), width, best);
}

CASE(discounted_revenue_query) {
    const int rows = 3 * M, blocks = 660, threads = 384;
    std::vector<int> price = random_integers(rows, 10000000, 18);
    std::vector<uint16_t> day(rows);
    std::vector<uint8_t> discount(rows), quantity(rows);
    for (int i = 0; i < rows; ++i) {
        day[i] = uint16_t(price[i] % 2557);
        discount[i] = uint8_t(price[i] % 11);
        quantity[i] = uint8_t(1 + price[i] % 50);
    }
    Buffer<uint16_t> days(day);
    Buffer<uint8_t> discounts(discount), quantities(quantity);
    Buffer<int> prices(price);
    Buffer<long long> totals(blocks * threads / 32);
    sum_discounts<<<blocks, threads>>>(days.as<ushort4>(), discounts.as<uchar4>(), quantities.as<uchar4>(),
                                       prices.as<int4>(), rows / 4, totals);
}

CASE(jpeg_forward_dct) {
    const int width = 3840, height = 2160;
    float basis[8][8], inverse[8][8];
    for (int u = 0; u < 8; ++u) {
        for (int k = 0; k < 8; ++k) {
            basis[u][k] = (u ? 0.5f : 0.35355339f) * std::cos((2 * k + 1) * u * 3.14159265f / 16);
            inverse[u][k] = 1.0f / (12 + 6 * (u + k));
        }
    }
    check(cudaMemcpyToSymbol(dct_basis, basis, sizeof basis));
    check(cudaMemcpyToSymbol(inverse_quantiser, inverse, sizeof inverse));
    Buffer<uint8_t> pixels(random_bytes(width * height, 19));
    Buffer<short> coefficients(width * height);
    const dim3 grid(width / 8 / dct_tiles_per_block, height / 8);
    transform_tiles<<<grid, 8 * dct_tiles_per_block>>>(pixels.as<uint2>(), width / 8, coefficients.as<uint4>());
}

CASE(viterbi_32_state_frames) {
    const int frames = 360, steps = 640;
    Buffer<uint8_t> symbols(random_bytes(frames * steps * 2, 20));
    Buffer<uint32_t> decisions(frames * steps);
    Buffer<int> metrics(frames * 32);
    viterbi_forward<<<frames / 4, 128>>>(symbols.as<char2>(), steps, decisions, metrics);
}

CASE(ising_checkerboard_sweep) {
    const int rows = 2560, columns = 1280;
    std::vector<uint8_t> spins = random_bytes(2 * rows * columns, 21);
    for (uint8_t& spin : spins) spin = spin & 1 ? 1 : 255;
    Buffer<uint8_t> lattice(spins);
    int8_t* black = lattice.as<int8_t>();
    flip_spins<<<dim3(columns / 64, rows / 8), dim3(64, 8)>>>(black, black + rows * columns, rows, columns, 0.44f);
}
