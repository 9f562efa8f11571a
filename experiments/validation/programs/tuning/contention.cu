// Scattered atomics and stores, and cached accesses at awkward strides.
#include "../harness.cuh"

namespace {

using Wide = unsigned long long;

// Keys below `below`, the small ones far more often: a uniform fraction raised to `power`.
std::vector<int> skewed_keys(size_t count, uint32_t below, int power, uint32_t seed) {
    std::mt19937 next(seed);
    std::vector<int> keys(count);
    for (int& key : keys) {
        uint64_t fraction = next(), scaled = below;
        for (int i = 0; i < power; ++i) scaled = scaled * fraction >> 32;
        key = int(scaled);
    }
    return keys;
}

// Keeps each racing segment's fastest time with its rider, and reports how far behind it each effort was.
__global__ void record_efforts(const int* segments, const int* times, Wide* best, int* behind, int count) {
    int effort = thread_index();
    if (effort >= count) return;
    Wide entry = Wide(times[effort]) << 32 | unsigned(effort);
    Wide before = atomicMin(&best[segments[effort]], entry);
    behind[effort] = before < entry ? int((entry - before) >> 32) : 0;
}

// Chains every relocation onto the list of the symbol it refers to.
__global__ void chain_relocations(const int* symbols, int* heads, int* next, int count) {
    for (int relocation = thread_index(); relocation < count; relocation += thread_count()) {
        int symbol = symbols[relocation];
        next[relocation] = atomicExch(&heads[symbol], relocation + 1);
    }
}

// Counts lottery tickets by how many drawn numbers they match, and numbers the winners within their tier.
__global__ void rank_tickets(const Wide* tickets, Wide drawn, int* tiers, int* claims, int count) {
    int ticket = thread_index();
    if (ticket >= count) return;
    int matches = min(__popcll(tickets[ticket] & drawn), 6);
    int claim = -1;
    if (matches >= 2) claim = atomicAdd(&tiers[matches], 1) * 8 + matches;
    claims[ticket] = claim;
}

// Marks which 15-bit colours a picture uses, first in a block's bitmap and then in the global one.
__global__ void mark_colours(const int* pixels, unsigned* used, int count) {
    __shared__ unsigned seen[1024];
    for (int word = threadIdx.x; word < 1024; word += blockDim.x) seen[word] = 0;
    __syncthreads();
    for (int pixel = thread_index(); pixel < count; pixel += thread_count()) {
        int colour = pixels[pixel];
        atomicOr(&seen[colour >> 5], 1u << (colour & 31));
    }
    __syncthreads();
    for (int word = threadIdx.x; word < 1024; word += blockDim.x)
        if (seen[word]) atomicOr(&used[word], seen[word]);
}

// Redeems each voucher at most once, and counts refused attempts by shop.
__global__ void redeem_vouchers(const int* vouchers, const int* shops, Wide* redeemed, int* refusals, int count) {
    int attempt = thread_index();
    if (attempt >= count) return;
    int shop = shops[attempt];
    Wide receipt = Wide(shop) << 32 | unsigned(attempt + 1);
    if (atomicCAS(&redeemed[vouchers[attempt]], 0, receipt) != 0) atomicAdd(&refusals[shop], 1);
}

struct Junction {
    Wide metres;
    int pipes, widest;
};

// Adds each water pipe to the junctions at its two ends, which have nearby numbers.
__global__ void join_pipes(const int* reaches, const int* sizes, Junction* junctions, int count) {
    int pipe = thread_index();
    if (pipe >= count) return;
    int size = sizes[pipe];
    int ends[2] = {pipe / 3, pipe / 3 + 1 + reaches[pipe]};
    for (int end : ends) {
        atomicAdd(&junctions[end].metres, Wide(size >> 6));
        atomicAdd(&junctions[end].pipes, 1);
        atomicMax(&junctions[end].widest, size & 63);
    }
}

// Writes learned 6-byte hardware addresses into their slots of a large forwarding table.
__global__ void learn_addresses(const int* slots, const Wide* addresses, uint16_t* table, int count) {
    int frame = thread_index();
    if (frame >= count) return;
    Wide address = addresses[frame];
    uint16_t* slot = table + 3 * slots[frame];
    for (int part = 0; part < 3; ++part) slot[part] = uint16_t(address >> 16 * part);
}

// Marks multiple-choice papers of 128 one-byte answers, a thread to a paper.
__global__ void mark_papers(const uint8_t* answers, const uint8_t* key, int questions, int2* marks, int count) {
    int paper = thread_index();
    if (paper >= count) return;
    int score = 0, streak = 0, longest = 0;
    for (int question = 0; question < questions; ++question) {
        bool right = (answers[paper * 128 + question] & 3) == (key[question] & 3);
        score += right ? 3 : -1;
        streak = right ? streak + 1 : 0;
        longest = max(longest, streak);
    }
    marks[paper] = make_int2(score, longest);
}

struct Heartbeat {
    short first, second, third, right_arm, left_arm, foot, chest[6], quality;
};

// Fills in the derived leads of 26-byte electrocardiogram samples and recentres the chest leads.
__global__ void derive_leads(Heartbeat* samples, int count) {
    int index = thread_index();
    if (index >= count) return;
    Heartbeat& sample = samples[index];
    int first = sample.first, second = sample.second, largest = 0;
    sample.third = short(second - first);
    sample.right_arm = short(-(first + second) / 2);
    sample.left_arm = short(first - second / 2);
    sample.foot = short(second - first / 2);
    for (short& lead : sample.chest) {
        lead = short(lead - (first + second) / 3);
        largest = max(largest, abs(lead));
    }
    sample.quality = short(largest >> 8);
}

// Scores 24 slants for each strip of a scanned page by summing the ink along sheared columns.
__global__ void score_slants(const uint8_t* page, int pitch, int columns, int* scores) {
    int column = thread_index() / 24, slant = thread_index() % 24;
    if (column >= columns) return;
    const uint8_t* strip = page + blockIdx.y * 40 * pitch;
    int ink = 0;
    for (int row = 0; row < 40; ++row) ink += strip[row * pitch + column + row * slant / 4];
    scores[(blockIdx.y * columns + column) * 24 + slant] = ink * ink;
}

// Takes the divergence of a velocity field stored as interleaved triples, with fourth-order differences.
__global__ void take_divergence(const float* velocity, float* divergence, int side) {
    int x = threadIdx.x + 2, y = blockIdx.x + 2, z = blockIdx.y + 2;
    if (x >= side - 2) return;
    int cell = (z * side + y) * side + x, steps[3] = {3, 3 * side, 3 * side * side};
    float total = 0;
    for (int axis = 0; axis < 3; ++axis) {
        const float* centre = velocity + 3 * cell + axis;
        int step = steps[axis];
        total += 8 * (centre[step] - centre[-step]) - (centre[2 * step] - centre[-2 * step]);
    }
    divergence[cell] = total / 12;
}

// Fits a line to each row of 45 doubles, then subtracts it in place, a thread to a row.
__global__ void detrend_rows(double* levels, int length, int count) {
    int gauge = thread_index();
    if (gauge >= count) return;
    double* row = levels + gauge * length;
    double middle = 0.5 * (length - 1), sum = 0, moment = 0, spread = 0;
    for (int day = 0; day < length; ++day) {
        sum += row[day];
        moment += (day - middle) * row[day];
        spread += (day - middle) * (day - middle);
    }
    double mean = sum / length, slope = moment / spread;
    for (int day = 0; day < length; ++day) row[day] -= mean + slope * (day - middle);
}

// Finds saddle values of 16 by 16 payoff matrices: each thread scans one row and one column.
__global__ void bound_games(const float* payoffs, int moves, float2* bounds) {
    int game = thread_index() / 16, move = threadIdx.x % 16;
    const float* matrix = payoffs + game * moves * moves;
    float worst = 1e30f, best = -1e30f;
    for (int other = 0; other < moves; ++other) {
        worst = fminf(worst, matrix[move * moves + other]);
        best = fmaxf(best, matrix[other * moves + move]);
    }
    for (int distance = 8; distance; distance /= 2) {
        worst = fmaxf(worst, __shfl_xor_sync(~0u, worst, distance));
        best = fminf(best, __shfl_xor_sync(~0u, best, distance));
    }
    if (move == 0) bounds[game] = make_float2(worst, best);
}

}  // namespace

CASE(segment_fastest_efforts) {
    const int count = 600000, places = 300000;
    Buffer<int> segments(skewed_keys(count, places, 2, 11)), times(random_integers(count, 900000, 12)), behind(count);
    Buffer<Wide> best(std::vector<Wide>(places, ~Wide(0)));
    record_efforts<<<blocks_for(count, 384), 384>>>(segments, times, best, behind, count);
}

CASE(linker_relocation_chains) {
    const int count = 700000, names = 9000000;
    Buffer<int> symbols(random_integers(count, names, 13)), heads(names, Zeros{}), next(count);
    chain_relocations<<<100, 1024>>>(symbols, heads, next, count);
}

CASE(lottery_prize_tiers) {
    const int count = 500000;
    std::mt19937 next(14);
    std::vector<Wide> picks(count);
    for (Wide& pick : picks)
        for (int number = 0; number < 6; ++number) pick |= Wide(1) << next() % 49;
    Buffer<Wide> tickets(picks);
    Buffer<int> tiers(7, Zeros{}), claims(count);
    rank_tickets<<<blocks_for(count, 128), 128>>>(tickets, 0x0100820040108ull, tiers, claims, count);
}

CASE(picture_colour_gamut) {
    const int count = 720000;
    Buffer<int> pixels(skewed_keys(count, 32768, 4, 15));
    Buffer<unsigned> used(1024, Zeros{});
    mark_colours<<<48, 320>>>(pixels, used, count);
}

CASE(voucher_redemptions) {
    const int count = 560000, issued = 1500000, outlets = 700;
    Buffer<int> vouchers(random_integers(count, issued, 16)), shops(skewed_keys(count, outlets, 2, 17));
    Buffer<Wide> redeemed(issued, Zeros{});
    Buffer<int> refusals(outlets, Zeros{});
    redeem_vouchers<<<blocks_for(count, 64), 64>>>(vouchers, shops, redeemed, refusals, count);
}

CASE(water_main_junctions) {
    const int count = 132000, reach = 900;
    Buffer<int> reaches(skewed_keys(count, reach, 3, 18)), sizes(random_integers(count, 64000, 19));
    Buffer<Junction> junctions(count / 3 + reach + 1, Zeros{});
    join_pipes<<<blocks_for(count, 192), 192>>>(reaches, sizes, junctions, count);
}

CASE(switch_address_learning) {
    const int count = 260000, capacity = 5000011;
    std::vector<int> places(count);
    for (int frame = 0; frame < count; ++frame) places[frame] = int(uint64_t(frame) * frame * 7919 % capacity);
    Buffer<int> slots(places);
    Buffer<float> addresses(2 * count, Noise{});
    Buffer<uint16_t> table(3 * size_t(capacity), Zeros{});
    learn_addresses<<<blocks_for(count, 512), 512>>>(slots, addresses.as<Wide>(), table, count);
}

CASE(exam_papers_128_answers) {
    const int count = 50000;
    Buffer<float> answers(count * 32, Noise{}), key(32, Noise{});
    Buffer<int2> marks(count);
    mark_papers<<<blocks_for(count, 96), 96>>>(answers.as<uint8_t>(), key.as<uint8_t>(), 128, marks, count);
}

CASE(cardiogram_derived_leads) {
    const int count = 480000;
    Buffer<float> samples(count * sizeof(Heartbeat) / sizeof(float), Noise{});
    derive_leads<<<blocks_for(count, 160), 160>>>(samples.as<Heartbeat>(), count);
}

CASE(handwriting_slant_scores) {
    const int pitch = 1275, columns = 1024, strips = 36;
    Buffer<float> page(pitch * strips * 40 / 4, Noise{});
    Buffer<int> scores(strips * columns * 24);
    score_slants<<<dim3(blocks_for(columns * 24, 768), strips), 768>>>(page.as<uint8_t>(), pitch, columns, scores);
}

CASE(wind_divergence_triples) {
    const int side = 127;
    Buffer<float> velocity(3 * side * side * side, Noise{}), divergence(side * side * side);
    take_divergence<<<dim3(side - 4, side - 4), 128>>>(velocity, divergence, side);
}

CASE(tide_gauge_detrending) {
    const int count = 40000, length = 45;
    Buffer<double> levels(count * length, Noise{});
    detrend_rows<<<blocks_for(count, 32), 32>>>(levels, length, count);
}

CASE(matrix_game_bounds) {
    const int games = 20480;
    Buffer<float> payoffs(games * 256, Noise{});
    Buffer<float2> bounds(games);
    bound_games<<<games * 16 / 256, 256>>>(payoffs, 16, bounds);
}
