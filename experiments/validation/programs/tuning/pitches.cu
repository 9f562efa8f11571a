// Awkward strides and row pitches, streams larger than L2, and atomics and partial stores scattered over big tables.
#include "../harness.cuh"

namespace {

// Bytes that repeat every 64 K, so that large inputs take no time to make.
std::vector<uint8_t> random_bytes(size_t count, uint32_t seed) {
    const std::vector<int> pattern = random_integers(64 * K, 256, seed);
    std::vector<uint8_t> bytes(count);
    for (size_t i = 0; i < count; ++i) bytes[i] = uint8_t(pattern[i % (64 * K)]);
    return bytes;
}

constexpr int TRADING_DAYS = 256;

// One thread per fund finds the deepest fall from an earlier peak in its row of prices.
__global__ void deepest_drawdowns(const float* prices, float* drawdowns) {
    const float* row = prices + thread_index() * TRADING_DAYS;
    float peak = 0, deepest = 0;
    for (int day = 0; day < TRADING_DAYS; ++day) {
        peak = fmaxf(peak, row[day]);
        deepest = fmaxf(deepest, peak - row[day]);
    }
    drawdowns[thread_index()] = deepest;
}

struct BatteryCell {
    float charge, capacity, current, voltage, resistance, temperature, cooling;
    float polarisation[3], decay[3];
};

// Advances each battery cell's equivalent circuit by one time step, in place.
__global__ void step_cells(BatteryCell* cells, float seconds) {
    BatteryCell& cell = cells[thread_index()];
    cell.charge -= cell.current * seconds / cell.capacity;
    float drop = cell.current * cell.resistance;
    for (int pair = 0; pair < 3; ++pair) {
        cell.polarisation[pair] += seconds * (cell.current - cell.polarisation[pair] * cell.decay[pair]);
        drop += cell.polarisation[pair];
    }
    cell.voltage = 3.0f + 1.2f * cell.charge - drop;
    cell.temperature += seconds * (drop * cell.current - cell.cooling * cell.temperature);
}

// One thread per row turns grey into black and white, carrying the rounding error to the right.
__global__ void dither_rows(const uint8_t* __restrict__ grey, int width, uint8_t* __restrict__ dots) {
    const int start = thread_index() * width;
    int error = 0;
    for (int x = 0; x < width; ++x) {
        const int wanted = grey[start + x] + error, printed = wanted > 127 ? 255 : 0;
        dots[start + x] = uint8_t(printed);
        error = wanted - printed;
    }
}

constexpr int BEAMS = 683, DEPTHS = 400, SEARCH_LAGS = 7, WINDOW = 16;

// Estimates tissue movement between two ultrasound frames by matching windows down each beam's column.
__global__ void track_speckle(const short* before, const short* after, int windows, int8_t* shifts) {
    const int beam = thread_index(), window = blockIdx.y, frame = blockIdx.z;
    if (beam >= BEAMS) return;
    const int top = (frame * DEPTHS + window * (WINDOW / 2)) * BEAMS + beam;
    int least = INT32_MAX, best = 0;
#pragma unroll 1
    for (int lag = 0; lag < SEARCH_LAGS; ++lag) {
        int cost = 0;
        for (int i = 0; i < WINDOW; ++i)
            cost += abs(before[top + (i + SEARCH_LAGS / 2) * BEAMS] - after[top + (i + lag) * BEAMS]);
        best = cost < least ? lag : best;
        least = min(least, cost);
    }
    shifts[(frame * windows + window) * BEAMS + beam] = int8_t(best - SEARCH_LAGS / 2);
}

constexpr int DILATION = 9;

// Blurs the inside of an image with a 5 x 5 B-spline whose taps are nine pixels apart.
__global__ void dilated_blur(const float* image, int width, int height, float* blurred) {
    const int x = blockIdx.x * blockDim.x + threadIdx.x + 2 * DILATION;
    const int y = blockIdx.y * blockDim.y + threadIdx.y + 2 * DILATION;
    if (x >= width - 2 * DILATION || y >= height - 2 * DILATION) return;
    const float taps[5] = {0.0625f, 0.25f, 0.375f, 0.25f, 0.0625f};
    float sum = 0;
    for (int row = 0; row < 5; ++row)
        for (int column = 0; column < 5; ++column)
            sum += taps[row] * taps[column] * image[(y + (row - 2) * DILATION) * width + x + (column - 2) * DILATION];
    blurred[y * width + x] = sum;
}

constexpr int ORDER = 64;

// A block splits one matrix into halves: the symmetric part above the diagonal and the skew part below it.
__global__ void split_symmetric_skew(const float* matrices, float* parts) {
    const float* matrix = matrices + blockIdx.x * ORDER * ORDER;
    for (int i = threadIdx.x; i < ORDER * ORDER; i += blockDim.x) {
        const int row = i / ORDER, column = i % ORDER;
        const float sign = column >= row ? 1.0f : -1.0f;
        parts[blockIdx.x * ORDER * ORDER + i] = 0.5f * (matrix[i] + sign * matrix[column * ORDER + row]);
    }
}

constexpr int HEADER_WORDS = 3, PAYLOAD_WORDS = 410, FRAME_WORDS = HEADER_WORDS + PAYLOAD_WORDS;

// A block drops one telemetry frame's header and swaps its payload to little-endian.
__global__ void strip_headers(const unsigned* frames, unsigned* payloads) {
    const unsigned* payload = frames + blockIdx.x * FRAME_WORDS + HEADER_WORDS;
    for (int word = threadIdx.x; word < PAYLOAD_WORDS; word += blockDim.x)
        payloads[blockIdx.x * PAYLOAD_WORDS + word] = __byte_perm(payload[word], 0, 0x0123);
}

// Shifts survey points, stored as x, y, z triples, to a new datum in place.
__global__ void shift_datum(double* points, double scale, double twist, double lift) {
    double* point = points + 3 * thread_index();
    const double x = point[0], y = point[1];
    point[0] = scale * (x - twist * y);
    point[1] = scale * (y + twist * x);
    point[2] = scale * point[2] + lift;
}

// Gives each memory page to the first node that touches it, and flags accesses from any other node.
__global__ void place_pages(const int* pages, int* owners, uint8_t* remote) {
    const int node = blockIdx.x % 8 + 1;
    const int owner = atomicCAS(&owners[pages[thread_index()]], 0, node);
    remote[thread_index()] = owner != 0 && owner != node;
}

// Marks pieces of files as received, and counts the duplicates that each of 64 peers sent.
__global__ void receive_pieces(const int* pieces, unsigned long long* received, int* duplicates) {
    const int piece = pieces[thread_index()], peer = thread_index() % 64;
    const unsigned long long bit = 1ull << (piece % 64);
    if (atomicOr(&received[piece / 64], bit) & bit) atomicAdd(&duplicates[peer], 1);
}

// Writes each transaction's new values into a table and saves the old ones for rolling back.
__global__ void write_with_undo(const int* rows, int count, unsigned long long* table, unsigned long long* undo) {
    for (int i = thread_index(); i < count; i += thread_count()) {
        const unsigned long long value = (unsigned long long)blockIdx.x << 32 | unsigned(i);
        undo[i] = atomicExch(&table[rows[i]], value);
    }
}

struct Message {
    uint8_t deleted;
    char subject[37];
    uint16_t folder;
    char sender[28];
    uint32_t changed_at;
};

// Moves the chosen messages to the bin, touching three small members of each 72-byte record.
__global__ void bin_messages(const int* chosen, uint16_t bin, uint32_t now, Message* messages) {
    Message& message = messages[chosen[thread_index()]];
    message.deleted = 1;
    message.folder = bin;
    message.changed_at = now;
}

}  // namespace

CASE(fund_drawdowns_256_days) {
    const int funds = 150 * 96;
    Buffer<float> prices(funds * TRADING_DAYS, Noise{}), drawdowns(funds);
    deepest_drawdowns<<<funds / 96, 96>>>(prices, drawdowns);
}

CASE(battery_cells_52_bytes) {
    const int count = 1000 * 384;
    Buffer<float> cells(count * sizeof(BatteryCell) / sizeof(float), Noise{});
    step_cells<<<count / 384, 384>>>(cells.as<BatteryCell>(), 0.01f);
}

CASE(receipt_dithering_509_wide) {
    const int width = 509, rows = 100 * 32;
    Buffer<uint8_t> grey(random_bytes(width * rows, 31)), dots(width * rows);
    dither_rows<<<rows / 32, 32>>>(grey, width, dots);
}

CASE(speckle_tracking_683_beams) {
    const int frames = 8, windows = (DEPTHS - WINDOW - SEARCH_LAGS) / (WINDOW / 2) + 1;
    const size_t bytes = frames * DEPTHS * BEAMS * sizeof(short);
    Buffer<uint8_t> before(random_bytes(bytes, 32)), after(random_bytes(bytes, 33));
    Buffer<int8_t> shifts(frames * windows * BEAMS);
    const dim3 grid(blocks_for(BEAMS, 128), windows, frames);
    track_speckle<<<grid, 128>>>(before.as<short>(), after.as<short>(), windows, shifts);
}

CASE(dilated_blur_1723_wide) {
    const int width = 1723, height = 1100;
    Buffer<float> image(width * height, Noise{}), blurred(width * height);
    const dim3 grid(blocks_for(width - 4 * DILATION, 16), blocks_for(height - 4 * DILATION, 32));
    dilated_blur<<<grid, dim3(16, 32)>>>(image, width, height, blurred);
}

CASE(symmetric_skew_parts_order_64) {
    const int count = 700;
    Buffer<float> matrices(count * ORDER * ORDER, Noise{}), parts(count * ORDER * ORDER);
    split_symmetric_skew<<<count, 1024>>>(matrices, parts);
}

CASE(telemetry_frames_413_words) {
    const int count = 34000;
    Buffer<float> frames(count * FRAME_WORDS, Noise{});
    Buffer<unsigned> payloads(count * PAYLOAD_WORDS);
    strip_headers<<<count, 160>>>(frames.as<unsigned>(), payloads);
}

CASE(survey_datum_shift_triples) {
    const int count = 12000 * 224;
    Buffer<double> points(3 * count, Noise{});
    shift_datum<<<count / 224, 224>>>(points, 1.000002, 3e-6, 0.4);
}

CASE(first_touch_page_placement) {
    const int accesses = 10000 * 64, page_count = 6 * M, shared_pages = 2000;
    std::vector<int> touched = random_integers(accesses, page_count, 34);
    for (int& page : touched)
        if (page % 5 == 0) page = page / 5 % shared_pages;
    Buffer<int> pages(touched), owners(page_count, Zeros{});
    Buffer<uint8_t> remote(accesses);
    place_pages<<<accesses / 64, 64>>>(pages, owners, remote);
}

CASE(torrent_piece_arrivals) {
    const int arrivals = 700 * 768, piece_count = 4 * M;
    Buffer<int> pieces(random_integers(arrivals, piece_count, 35)), duplicates(64, Zeros{});
    Buffer<unsigned long long> received(piece_count / 64, Zeros{});
    receive_pieces<<<arrivals / 768, 768>>>(pieces, received, duplicates);
}

CASE(table_writes_with_undo_log) {
    const int writes = 400000, row_count = 5 * M;
    Buffer<int> rows(random_integers(writes, row_count, 36));
    Buffer<unsigned long long> table(row_count, Zeros{}), undo(writes);
    write_with_undo<<<110, 256>>>(rows, writes, table, undo);
}

CASE(mailbox_deletions_72_bytes) {
    const int deletions = 1900 * 128, count = 900000;
    Buffer<int> chosen(random_integers(deletions, count, 37));
    Buffer<Message> messages(count, Zeros{});
    bin_messages<<<deletions / 128, 128>>>(chosen, 7, 1700000000u, messages);
}
