// Scattered integer atomics on global memory, over tables from 6 KiB to 32 MiB.
#include "../harness.cuh"

namespace {

using Word64 = unsigned long long;

// Roughly Zipf: each key comes from one of several ranges, each twice as wide as the last.
std::vector<int> skewed_keys(size_t count, uint32_t below, int ranges, uint32_t seed) {
    std::mt19937 next(seed);
    std::vector<int> keys(count);
    for (int& key : keys) {
        const uint32_t range = below >> (next() % ranges);
        key = int(next() % range);
    }
    return keys;
}

__device__ uint32_t scramble(uint32_t value) {
    value = (value ^ value >> 16) * 0x7feb352du;
    value = (value ^ value >> 15) * 0x846ca68bu;
    return value ^ value >> 16;
}

constexpr int EXITS_PER_NODE = 4;

// Each node sends its visitors down its exits in turn, which spreads them more evenly than chance would.
__global__ void walk_rotors(const int* exits, unsigned* rotors, int* positions, int walkers, int hops) {
    const int walker = thread_index();
    if (walker >= walkers) return;
    int node = positions[walker];
    for (int hop = 0; hop < hops; ++hop) {
        const unsigned turn = atomicAdd(&rotors[node], 1u);
        node = exits[node * EXITS_PER_NODE + turn % EXITS_PER_NODE];
    }
    positions[walker] = node;
}

constexpr int TOPICS = 128;

__global__ void move_topic_counts(const int* words, const int* old_topics, const int* new_topics, int* count_changes,
                                  int tokens) {
    for (int token = thread_index(); token < tokens; token += thread_count()) {
        const int from = old_topics[token], to = new_topics[token];
        if (from == to) continue;
        int* row = count_changes + words[token] * TOPICS;
        atomicAdd(&row[from], -1);
        atomicAdd(&row[to], 1);
    }
}

std::vector<int> odd_primes_between(int low, int high) {
    std::vector<char> composite(high);
    std::vector<int> primes;
    for (int number = 3; number < high; number += 2) {
        if (composite[number]) continue;
        if (number >= low) primes.push_back(number);
        for (int multiple = 3 * number; multiple < high; multiple += 2 * number) composite[multiple] = 1;
    }
    return primes;
}

// Bit i stands for the odd number even_start + 2 i + 1.
__global__ void strike_multiples(const int* primes, int count, Word64 even_start, unsigned* composite, unsigned bits) {
    const int index = thread_index();
    if (index >= count) return;
    const unsigned prime = primes[index];
    unsigned offset = prime - unsigned(even_start % prime);
    if (offset % 2 == 0) offset += prime;
    for (unsigned bit = offset / 2; bit < bits; bit += prime) atomicOr(&composite[bit / 32], 1u << bit % 32);
}

// Two trails that end at the same point have merged somewhere, and are worth retracing.
__global__ void post_trail_ends(const int* end_points, Word64* slots, unsigned slot_mask, int* partners, int trails) {
    const int trail = thread_index();
    if (trail >= trails) return;
    const unsigned point = end_points[trail];
    const Word64 evicted = atomicExch(&slots[scramble(point) & slot_mask], Word64(point) << 32 | (trail + 1u));
    partners[trail] = evicted >> 32 == point ? int(unsigned(evicted)) - 1 : -1;
}

constexpr int ARCS_PER_TOKEN = 6;
constexpr Word64 UNREACHED = ~0ull;

// The cost is in the high half, so that the cheapest arrival brings its back pointer with it.
__global__ void recombine_tokens(const int* token_costs, const int* arc_costs, const int* destinations, int beam,
                                 Word64* best_arrivals, bool* opened_state, int arcs) {
    const int arc = thread_index();
    if (arc >= arcs) return;
    const int cost = token_costs[arc / ARCS_PER_TOKEN] + arc_costs[arc];
    bool first = false;
    if (cost < beam)
        first = atomicMin(&best_arrivals[destinations[arc]], Word64(cost) << 32 | unsigned(arc)) == UNREACHED;
    opened_state[arc] = first;
}

constexpr int ROW_BITS = 19;

// The row with the highest random priority is the sample of its stratum.
__global__ void sample_strata(const int* strata, unsigned* winners, unsigned salt, int rows) {
    for (int row = thread_index(); row < rows; row += thread_count())
        atomicMax(&winners[strata[row]], scramble(row ^ salt) << ROW_BITS | row);
}

// A bucket holds a Boyer-Moore candidate and its lead. A sketch can afford to drop a contended vote.
__global__ void vote_for_flows(const int* flows, Word64* buckets, unsigned bucket_mask, int packets, int attempts) {
    const int packet = thread_index();
    if (packet >= packets) return;
    const unsigned flow = flows[packet];
    Word64* bucket = &buckets[scramble(flow) & bucket_mask];
    Word64 expected = 0;
    for (int attempt = 0; attempt < attempts; ++attempt) {
        Word64 wanted = Word64(flow) << 32 | 1;
        if (unsigned(expected) != 0) wanted = expected >> 32 == flow ? expected + 1 : expected - 1;
        const Word64 found = atomicCAS(bucket, expected, wanted);
        if (found == expected) break;
        expected = found;
    }
}

struct Contraction {
    float cosine, sine, shift_x, shift_y, hue;
};

// One add carries both the hit count (high half) and the sum of hues (low half).
__global__ void play_chaos_game(const Contraction* maps, Word64* canvas, int side, int settling_steps, int plots) {
    uint32_t random = scramble(thread_index() + 1);
    float x = 0, y = 0, hue = 0;
    for (int step = 0; step < settling_steps + plots; ++step) {
        random = random * 1664525u + 1013904223u;
        const unsigned draw = random >> 24;
        const Contraction map = maps[(draw >= 100) + (draw >= 165) + (draw >= 218)];
        const float next_x = map.cosine * x - map.sine * y + map.shift_x;
        y = map.sine * x + map.cosine * y + map.shift_y;
        x = next_x;
        hue = 0.5f * (hue + map.hue);
        if (step < settling_steps) continue;
        const int column = __float2int_rd((x + 1) * 0.5f * side), row = __float2int_rd((y + 1) * 0.5f * side);
        if (column >= 0 && column < side && row >= 0 && row < side)
            atomicAdd(&canvas[row * side + column], 1ull << 32 | unsigned(hue));
    }
}

}  // namespace

CASE(rotor_router_walks) {
    const int nodes = 192 * K, walkers = 90000;
    Buffer<int> exits(random_integers(nodes * EXITS_PER_NODE, nodes, 101));
    Buffer<int> positions(random_integers(walkers, nodes, 102));
    Buffer<unsigned> rotors(nodes, Zeros{});
    walk_rotors<<<blocks_for(walkers, 192), 192>>>(exits, rotors, positions, walkers, 10);
}

CASE(topic_model_reassignments) {
    const int vocabulary = 64 * K, tokens = 600000;
    Buffer<int> words(skewed_keys(tokens, vocabulary, 10, 111));
    Buffer<int> old_topics(random_integers(tokens, TOPICS, 112)), new_topics(random_integers(tokens, TOPICS, 113));
    Buffer<int> count_changes(vocabulary * TOPICS, Zeros{});
    move_topic_counts<<<528, 384>>>(words, old_topics, new_topics, count_changes, tokens);
}

CASE(large_prime_sieve_strikes) {
    const unsigned bits = 16 * M;
    const std::vector<int> large_primes = odd_primes_between(512 * K, 2 * M);
    const int count = int(large_primes.size());
    Buffer<int> primes(large_primes);
    Buffer<unsigned> composite(bits / 32, Zeros{});
    strike_multiples<<<blocks_for(count, 128), 128>>>(primes, count, 1ull << 42, composite, bits);
}

CASE(distinguished_point_collisions) {
    const int trails = 560000, slot_count = 4 * M;
    Buffer<int> end_points(random_integers(trails, 16 * M, 121)), partners(trails);
    Buffer<Word64> slots(slot_count, Zeros{});
    post_trail_ends<<<blocks_for(trails, 512), 512>>>(end_points, slots, slot_count - 1, partners, trails);
}

CASE(speech_lattice_recombination) {
    const int tokens = 180000, arcs = tokens * ARCS_PER_TOKEN, states = 1 * M;
    Buffer<int> token_costs(random_integers(tokens, 4000, 131)), arc_costs(random_integers(arcs, 2000, 132));
    Buffer<int> destinations(skewed_keys(arcs, states, 9, 133));
    Buffer<Word64> best_arrivals(std::vector<Word64>(states, UNREACHED));
    Buffer<bool> opened_state(arcs);
    recombine_tokens<<<blocks_for(arcs), 256>>>(token_costs, arc_costs, destinations, 4200, best_arrivals,
                                                opened_state, arcs);
}

CASE(stratified_priority_sample) {
    constexpr int rows = 340000, stratum_count = 1536;
    static_assert(rows <= 1 << ROW_BITS);
    Buffer<int> strata(random_integers(rows, stratum_count, 141));
    Buffer<unsigned> winners(stratum_count, Zeros{});
    sample_strata<<<132, 1024>>>(strata, winners, 0x9e3779b9u, rows);
}

CASE(majority_vote_flow_sketch) {
    const int packets = 380000, bucket_count = 512 * K;
    Buffer<int> flows(skewed_keys(packets, 2 * M, 7, 151));
    Buffer<Word64> buckets(bucket_count, Zeros{});
    vote_for_flows<<<blocks_for(packets, 160), 160>>>(flows, buckets, bucket_count - 1, packets, 12);
}

CASE(chaos_game_canvas) {
    const int side = 1400;
    Buffer<Contraction> maps(std::vector<Contraction>{{0.56f, 0.17f, -0.33f, -0.28f, 20},
                                                      {0.47f, -0.26f, 0.39f, -0.31f, 95},
                                                      {-0.12f, 0.52f, 0.30f, 0.41f, 170},
                                                      {0.45f, 0.05f, -0.42f, 0.44f, 250}});
    Buffer<Word64> canvas(side * side, Zeros{});
    play_chaos_game<<<800, 96>>>(maps, canvas, side, 12, 16);
}
