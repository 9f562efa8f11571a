// Kernels that send integer atomics to scattered places in tables of 6 KiB to 112 MiB.
#include "../harness.cuh"

namespace {

using Word = unsigned long long;

// A higher power favours the first ranks more. The ranks are then spread over the table.
std::vector<int> skewed_keys(size_t count, uint32_t below, int power, uint32_t seed) {
    std::mt19937 next(seed);
    std::vector<int> keys(count);
    for (int& key : keys) {
        double uniform = next() / 4294967296.0, share = 1;
        for (int factor = 0; factor < power; ++factor) share *= uniform;
        key = int(uint64_t(share * below) * 2654435761u % below);
    }
    return keys;
}

__device__ uint32_t mix(uint32_t value) {
    value = (value ^ (value >> 16)) * 0x85ebca6bu;
    value = (value ^ (value >> 13)) * 0xc2b2ae35u;
    return value ^ (value >> 16);
}

__global__ void count_diagnoses(const int4* claims, unsigned* counts, int claim_count) {
    for (int claim = thread_index(); claim < claim_count; claim += thread_count()) {
        int4 codes = claims[claim];
        atomicAdd(&counts[codes.x], 1);
        if (codes.y != codes.x) atomicAdd(&counts[codes.y], 1);
        if (codes.z != codes.x) atomicAdd(&counts[codes.z], 1);
        if (codes.w != codes.x) atomicAdd(&counts[codes.w], 1);
    }
}

constexpr int register_bits = 10;

__global__ void sketch_listeners(const int* podcasts, const int* listeners, int* registers, int plays) {
    int play = thread_index();
    if (play >= plays) return;
    uint32_t hash = mix(listeners[play]);
    int bucket = hash >> (32 - register_bits), rank = __clz(hash << register_bits | 1) + 1;
    atomicMax(&registers[(podcasts[play] << register_bits) + bucket], rank);
}

__global__ void rank_in_cells(const float* positions, int* populations, int2* places, int grains, int side) {
    int grain = thread_index();
    if (grain >= grains) return;
    int cell = 0;
    for (int axis = 0; axis < 3; ++axis)
        cell = cell * side + min(int((positions[axis * grains + grain] - 0.5f) * side), side - 1);
    places[grain] = make_int2(cell, atomicAdd(&populations[cell], 1));
}

__global__ void relax_connections(const int* destinations, const int* departures, const int* durations,
                                  unsigned* arrivals, uint8_t* improved, int connections, int per_stop) {
    for (int connection = thread_index(); connection < connections; connection += thread_count()) {
        unsigned arrival = departures[connection / per_stop] + durations[connection];
        improved[connection] = arrival < atomicMin(&arrivals[destinations[connection]], arrival);
    }
}

struct Usage {
    Word bytes;
    unsigned sessions, last_seen;
};

__global__ void meter_subscribers(const int* subscribers, const int* sizes, Usage* usage, int records) {
    int record = thread_index();
    if (record >= records) return;
    Usage& account = usage[subscribers[record]];
    atomicAdd(&account.bytes, Word(sizes[record]));
    atomicAdd(&account.sessions, 1);
    atomicMax(&account.last_seen, record / 64);
}

// An entry holds its key in the high word, and an empty slot is zero.
__global__ void insert_cuckoo(const int* keys, Word* slots, int* failures, int count, uint32_t slot_count) {
    int item = thread_index();
    if (item >= count) return;
    Word entry = Word(keys[item] + 1) << 32 | item;
    uint32_t slot = mix(entry >> 32) % slot_count;
    for (int eviction = 0; eviction < 12; ++eviction) {
        Word evicted = atomicExch(&slots[slot], entry);
        if (evicted == 0 || evicted >> 32 == entry >> 32) return;
        entry = evicted;
        uint32_t key = entry >> 32, first = mix(key) % slot_count;
        slot = slot == first ? mix(key ^ 0x9e3779b9u) % slot_count : first;
    }
    atomicAdd(failures, 1);
}

__global__ void count_row_uses(const int* rows, unsigned* uses, int samples, int features, int rows_per_feature) {
    int sample = thread_index();
    if (sample >= samples) return;
    for (int feature = 0; feature < features; ++feature)
        atomicAdd(&uses[feature * rows_per_feature + rows[feature * samples + sample]], 1);
}

}  // namespace

CASE(diagnosis_code_frequencies) {
    constexpr int claims = 90000, codes = 1536;
    Buffer<int> coded(skewed_keys(claims * 4, codes, 2, 21));
    Buffer<unsigned> counts(codes, Zeros{});
    count_diagnoses<<<240, 128>>>(coded.as<int4>(), counts, claims);
}

CASE(podcast_audience_sketches) {
    constexpr int plays = 960000, shows = 60;
    Buffer<int> podcasts(skewed_keys(plays, shows, 3, 22)), listeners(random_integers(plays, 5000000, 23));
    Buffer<int> registers(shows << register_bits, Zeros{});
    sketch_listeners<<<blocks_for(plays, 512), 512>>>(podcasts, listeners, registers, plays);
}

CASE(sand_grain_cell_ranks) {
    constexpr int grains = 880000, side = 72;
    std::vector<int> lattice = random_integers(grains * 3, 1 << 16, 24);
    std::vector<float> coordinates(lattice.size());
    for (size_t at = 0; at < lattice.size(); ++at) coordinates[at] = 0.5f + lattice[at] / 65536.0f;
    Buffer<float> positions(coordinates);
    Buffer<int> populations(side * side * side, Zeros{});
    Buffer<int2> places(grains);
    rank_in_cells<<<blocks_for(grains), 256>>>(positions, populations, places, grains, side);
}

CASE(transit_earliest_arrivals) {
    constexpr int frontier = 125000, per_stop = 6, connections = frontier * per_stop, stops = 2200000;
    Buffer<int> destinations(skewed_keys(connections, stops, 3, 25));
    Buffer<int> departures(random_integers(frontier, 7200, 26)), durations(random_integers(connections, 1800, 27));
    Buffer<unsigned> arrivals(std::vector<unsigned>(stops, 86400));
    Buffer<uint8_t> improved(connections);
    relax_connections<<<600, 320>>>(destinations, departures, durations, arrivals, improved, connections, per_stop);
}

CASE(mobile_data_metering) {
    constexpr int records = 320000, accounts = 1900000;
    Buffer<int> subscribers(random_integers(records, accounts, 28)), sizes(random_integers(records, 1 << 22, 29));
    Buffer<Usage> usage(accounts, Zeros{});
    meter_subscribers<<<blocks_for(records, 128), 128>>>(subscribers, sizes, usage, records);
}

CASE(cuckoo_index_build) {
    constexpr int count = 560000, slot_count = 9000011;
    Buffer<int> keys(random_integers(count, 1 << 30, 30)), failures(1, Zeros{});
    Buffer<Word> slots(slot_count, Zeros{});
    insert_cuckoo<<<blocks_for(count, 384), 384>>>(keys, slots, failures, count, slot_count);
}

CASE(embedding_row_popularity) {
    constexpr int samples = 57344, features = 14, rows_per_feature = 2 * M;
    Buffer<int> rows(skewed_keys(samples * features, rows_per_feature, 5, 31));
    Buffer<unsigned> uses(size_t(features) * rows_per_feature, Zeros{});
    count_row_uses<<<blocks_for(samples, 64), 64>>>(rows, uses, samples, features, rows_per_feature);
}
