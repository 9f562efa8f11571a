// Integer atomics at scattered addresses, and two ordinary kernels.
#include "../harness.cuh"

namespace {

// Numbers under `below`, with the small ones far more common.
std::vector<int> popular_first(size_t count, int below, uint32_t seed) {
    std::vector<int> values = random_integers(count, 1 << 24, seed);
    for (int& value : values) {
        double share = value / double(1 << 24);
        value = int(share * share * share * below);
    }
    return values;
}

__global__ void settle_transfers(const int* payers, const int* payees, const int* cents,
                                 unsigned long long* balances) {
    int transfer = thread_index();
    unsigned long long amount = cents[transfer];
    atomicAdd(&balances[payers[transfer]], -amount);
    atomicAdd(&balances[payees[transfer]], amount);
}

// Each bidder raises several lots, and counts the bids that led when they were made.
__global__ void place_bids(const int* lots, const int* offers, int count, int* best_offers, int* leads) {
    int led = 0;
    for (int bid = thread_index(); bid < count; bid += thread_count())
        led += atomicMax(&best_offers[lots[bid]], offers[bid]) < offers[bid];
    leads[thread_index()] = led;
}

// Counts pairs of grey levels in horizontally adjacent pixels.
__global__ void count_grey_pairs(const int* image, int width, int levels, int* pairs) {
    int pixel = thread_index();
    if (pixel % width + 1 < width) atomicAdd(&pairs[image[pixel] * levels + image[pixel + 1]], 1);
}

// Finished tasks release their successors; those that wait for nothing more join the ready list.
__global__ void release_successors(const int* successors, int per_task, int* waiting, int* ready_count, int* ready) {
    for (int edge = 0; edge < per_task; ++edge) {
        int task = successors[edge * thread_count() + thread_index()];
        if (atomicSub(&waiting[task], 1) == 1) ready[atomicAdd(ready_count, 1)] = task;
    }
}

// Each passenger takes the first of three chosen seats that is still free.
__global__ void claim_seats(const int* choices, int* owners, int* granted) {
    int passenger = thread_index(), seat = -1;
    for (int rank = 0; rank < 3 && seat < 0; ++rank) {
        int wanted = choices[3 * passenger + rank];
        if (atomicCAS(&owners[wanted], 0, passenger + 1) == 0) seat = wanted;
    }
    granted[passenger] = seat;
}

// Each edge point votes for the line through it at each of 24 angles.
__global__ void vote_for_lines(const int* points, int side, int* votes) {
    int point = points[thread_index()];
    float x = point % side, y = point / side;
    for (int angle = 0; angle < 24; ++angle) {
        float sine, cosine;
        __sincosf(angle * 0.1308997f, &sine, &cosine);
        atomicAdd(&votes[angle * 4 * side + 2 * side + __float2int_rn(x * cosine + y * sine)], 1);
    }
}

// One warp scales one row of 768 values to zero mean and unit variance.
__global__ void normalize_rows(const float* input, const float* gains, float* output) {
    int lane = threadIdx.x % 32, first = thread_index() / 32 * 768 + lane;
    float values[24], sum = 0, squares = 0;
    for (int i = 0; i < 24; ++i) sum += values[i] = input[first + 32 * i];
    float mean = warp_sum(sum) / 768;
    for (float value : values) squares += (value - mean) * (value - mean);
    float scale = rsqrtf(warp_sum(squares) / 768 + 1e-5f);
    for (int i = 0; i < 24; ++i) output[first + 32 * i] = (values[i] - mean) * scale * gains[lane + 32 * i];
}

// One block prices one American put on a binomial tree of 255 steps.
__global__ void price_puts(const float* spots, float* prices) {
    __shared__ float values[2][256];
    int node = threadIdx.x;
    float spot = 100 * spots[blockIdx.x] * __expf(0.0125f * (2 * node - 255));
    values[1][node] = fmaxf(100 - spot, 0);
    for (int step = 254; step >= 0; --step) {
        __syncthreads();
        if (node > step) continue;
        const float* later = values[(step + 1) & 1];
        spot *= 1.0125785f;
        values[step & 1][node] = fmaxf(100 - spot, 0.4962f * later[node] + 0.5036f * later[node + 1]);
    }
    if (node == 0) prices[blockIdx.x] = values[0][0];
}

}  // namespace

CASE(ledger_transfers) {
    constexpr size_t transfers = 144 * K, accounts = 6 * M;
    Buffer<int> payers(random_integers(transfers, accounts, 201)), payees(popular_first(transfers, accounts, 202));
    Buffer<int> cents(random_integers(transfers, 50000, 203));
    Buffer<unsigned long long> balances(accounts, Zeros{});
    settle_transfers<<<transfers / 256, 256>>>(payers, payees, cents, balances);
}

CASE(auction_bids) {
    constexpr size_t bids = 280 * K, lot_count = 200000, bidders = 20 * K;
    Buffer<int> lots(popular_first(bids, lot_count, 204)), offers(random_integers(bids, 1000000, 205));
    Buffer<int> best_offers(lot_count, Zeros{}), leads(bidders);
    place_bids<<<bidders / 128, 128>>>(lots, offers, bids, best_offers, leads);
}

CASE(grey_level_cooccurrence) {
    constexpr size_t width = 640, pixels = width * 448, levels = 48;
    Buffer<int> image(random_integers(pixels, levels, 206)), pairs(levels * levels, Zeros{});
    count_grey_pairs<<<pixels / 256, 256>>>(image, width, levels, pairs);
}

CASE(task_graph_release) {
    constexpr size_t finished = 32 * K, per_task = 8, tasks = 128 * K;
    std::vector<int> edges = random_integers(finished * per_task, tasks, 207);
    std::vector<int> predecessors = random_integers(tasks, 4, 208);  // Those that have not finished yet.
    for (int task : edges) ++predecessors[task];
    Buffer<int> successors(edges), waiting(predecessors), ready_count(1, Zeros{}), ready(tasks);
    release_successors<<<finished / 256, 256>>>(successors, per_task, waiting, ready_count, ready);
}

CASE(seat_reservations) {
    constexpr size_t passengers = 160 * K, seats = 400 * K;
    Buffer<int> choices(popular_first(3 * passengers, seats, 209)), owners(seats, Zeros{}), granted(passengers);
    claim_seats<<<passengers / 512, 512>>>(choices, owners, granted);
}

CASE(hough_line_votes) {
    constexpr size_t point_count = 12 * K, side = 1000;
    Buffer<int> points(random_integers(point_count, side * side, 210)), votes(24 * 4 * side, Zeros{});
    vote_for_lines<<<point_count / 128, 128>>>(points, side, votes);
}

CASE(layer_normalization) {
    constexpr size_t rows = 6 * K;
    Buffer<float> input(rows * 768, Noise{}), gains(768, Noise{}), output(rows * 768);
    normalize_rows<<<rows / 4, 128>>>(input, gains, output);
}

CASE(binomial_american_puts) {
    constexpr size_t options = 120;
    Buffer<float> spots(options, Noise{}), prices(options);
    price_puts<<<options, 256>>>(spots, prices);
}
