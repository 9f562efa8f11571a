// Kernels that scatter integer atomics over tables of different sizes and skews.
#include "../harness.cuh"

#include <numeric>

namespace {

using Wide = unsigned long long;

// The product of `draws` uniform fractions: the more draws, the more the low values are favoured.
int skewed_below(std::mt19937& next, int below, int draws) {
    uint64_t value = below;
    while (draws--) value = value * next() >> 32;
    return int(value);
}

float bell_between_plus_and_minus_one(std::mt19937& next) {
    uint32_t bits = next();
    return ((bits & 1023) + (bits >> 10 & 1023) + (bits >> 20 & 1023)) / 1534.5f - 1;
}

constexpr int cells_per_degree = 10, map_width = 360 * cells_per_degree, map_height = 180 * cells_per_degree;

__global__ void mark_first_strikes(const float2* places, const int* milliseconds, int strikes, int* first_strike) {
    int i = thread_index();
    if (i >= strikes) return;
    float2 place = places[i];
    int column = min(max(int((place.x + 180) * cells_per_degree), 0), map_width - 1);
    int row = min(max(int((place.y + 90) * cells_per_degree), 0), map_height - 1);
    atomicMin(&first_strike[row * map_width + column], milliseconds[i]);
}

constexpr int code_distance = 24, code_rounds = 24, detectors = code_distance * code_distance * code_rounds;

// A fault is an edge of the toric code's space-time lattice, and flips the detector at either end.
__global__ void flip_detectors(const int* faults, int faults_per_shot, unsigned* syndromes) {
    unsigned* syndrome = syndromes + blockIdx.x * (detectors / 32);
    for (int i = threadIdx.x; i < faults_per_shot; i += blockDim.x) {
        int fault = faults[blockIdx.x * faults_per_shot + i], axis = fault % 3, from = fault / 3;
        int x = (from % code_distance + (axis == 0)) % code_distance;
        int y = (from / code_distance % code_distance + (axis == 1)) % code_distance;
        int round = from / (code_distance * code_distance) + (axis == 2);
        int to = (round * code_distance + y) * code_distance + x;
        atomicXor(&syndrome[from / 32], 1u << from % 32);
        if (round < code_rounds) atomicXor(&syndrome[to / 32], 1u << to % 32);
    }
}

struct alignas(8) SignalReport {
    uint16_t east, north;
    int16_t channel, dbm;
};
constexpr int survey_side = 600, tv_channels = 48;

// A strong signal also closes the channels beside it, and its own channel in the squares around.
__global__ void close_channels(const SignalReport* reports, int count, Wide* open_channels) {
    for (int i = thread_index(); i < count; i += thread_count()) {
        SignalReport report = reports[i];
        if (report.dbm < -114) continue;
        Wide channel = 1ull << report.channel;
        Wide* square = open_channels + report.north * survey_side + report.east;
        bool strong = report.dbm > -70;
        atomicAnd(square, ~(strong ? channel | channel << 1 | channel >> 1 : channel));
        if (!strong) continue;
        if (report.east > 0) atomicAnd(square - 1, ~channel);
        if (report.east < survey_side - 1) atomicAnd(square + 1, ~channel);
        if (report.north > 0) atomicAnd(square - survey_side, ~channel);
        if (report.north < survey_side - 1) atomicAnd(square + survey_side, ~channel);
    }
}

// The generic cell rate algorithm. A refusal writes nothing, so the burst size bounds the retries.
__global__ void admit_requests(const int* clients, const int* arrivals, int requests, Wide interval, int burst,
                               Wide* paid_until, uint8_t* admitted) {
    int i = thread_index();
    if (i >= requests) return;
    Wide* state = paid_until + clients[i];
    Wide now = arrivals[i], seen = *state;
    bool within_limit;
    for (;;) {
        Wide wanted = max(seen, now) + interval;
        within_limit = wanted - now <= burst * interval;
        if (!within_limit) break;
        Wide found = atomicCAS(state, seen, wanted);
        if (found == seen) break;
        seen = found;
    }
    admitted[i] = within_limit;
}

constexpr int pages_per_flash_block = 256;

// Each write moves a logical page to the end of the log, and leaves its old copy stale.
__global__ void remap_pages(const int* written, int writes, int log_start, int* physical_pages, int* live_pages,
                            uint8_t* worth_collecting) {
    int i = thread_index();
    if (i >= writes) return;
    int old_block = atomicExch(&physical_pages[written[i]], log_start + i) / pages_per_flash_block;
    if (atomicSub(&live_pages[old_block], 1) == pages_per_flash_block / 2) worth_collecting[old_block] = 1;
}

__global__ void deposit_pheromone(const uint16_t* tours, const int* tour_lengths, int cities, int* pheromone) {
    const uint16_t* tour = tours + blockIdx.x * cities;
    int amount = (1 << 26) / tour_lengths[blockIdx.x];
    for (int stop = threadIdx.x; stop < cities; stop += blockDim.x) {
        int from = tour[stop], to = tour[stop + 1 == cities ? 0 : stop + 1];
        atomicAdd(&pheromone[from * cities + to], amount);
        atomicAdd(&pheromone[to * cities + from], amount);
    }
}

struct alignas(8) WindReading {
    uint16_t turbine, degrees, centimetres_per_second, kilowatts;
};
constexpr int rose_sectors = 12, rose_speeds = 8;

// The count and the output share a word, so that one atomic updates both.
__global__ void build_wind_roses(const WindReading* readings, int count, Wide* roses) {
    for (int i = thread_index(); i < count; i += thread_count()) {
        WindReading reading = readings[i];
        int sector = (reading.degrees + 15) / 30 % rose_sectors;
        int speed = min(reading.centimetres_per_second / 300, rose_speeds - 1);
        Wide* petal = roses + (reading.turbine * rose_sectors + sector) * rose_speeds + speed;
        atomicAdd(petal, 1ull << 40 | reading.kilowatts);
    }
}

}  // namespace

CASE(lightning_first_strikes) {
    const int strikes = 1100000, storms = 900;
    std::mt19937 next(31);
    std::vector<float2> centres(storms), made(strikes);
    for (float2& centre : centres)
        centre = {next() % 3500 / 10.f - 175, 55 * bell_between_plus_and_minus_one(next)};
    std::vector<int> times(strikes);
    for (int i = 0; i < strikes; ++i) {
        float2 centre = centres[skewed_below(next, storms, 2)];
        made[i] = {centre.x + 3 * bell_between_plus_and_minus_one(next),
                   centre.y + 2 * bell_between_plus_and_minus_one(next)};
        times[i] = 20 * i;
    }
    Buffer<float2> places(made);
    Buffer<int> milliseconds(times), first_strike(map_width * map_height);
    check(cudaMemset(first_strike, 0x7f, map_width * map_height * sizeof(int)));
    mark_first_strikes<<<blocks_for(strikes), 256>>>(places, milliseconds, strikes, first_strike);
}

CASE(toric_code_syndromes) {
    const int shots = 4000, faults_per_shot = 170;
    Buffer<int> faults(random_integers(shots * faults_per_shot, 3 * detectors, 32));
    Buffer<unsigned> syndromes(shots * (detectors / 32), Zeros{});
    flip_detectors<<<shots, 64>>>(faults, faults_per_shot, syndromes);
}

CASE(white_space_channel_masks) {
    const int count = 700000;
    std::mt19937 next(33);
    // Most reports come from the town in the middle.
    auto coordinate = [&] { return uint16_t((survey_side - 1) * (1 + bell_between_plus_and_minus_one(next)) / 2); };
    std::vector<SignalReport> made(count);
    for (SignalReport& report : made)
        report = {coordinate(), coordinate(), int16_t(next() % tv_channels), int16_t(int(next() % 70) - 125)};
    Buffer<SignalReport> reports(made);
    Buffer<Wide> open_channels(std::vector<Wide>(survey_side * survey_side, (1ull << tv_channels) - 1));
    close_channels<<<528, 192>>>(reports, count, open_channels);
}

CASE(api_rate_limiter) {
    const int requests = 320000, accounts = 1 << 20, interval_microseconds = 100000, burst = 6;
    std::mt19937 next(34);
    std::vector<int> callers(requests), microseconds(requests);
    for (int i = 0; i < requests; ++i) {
        callers[i] = int(skewed_below(next, accounts, 3) * 2654435761u % accounts);
        microseconds[i] = i / 4;
    }
    Buffer<int> clients(callers), arrivals(microseconds);
    Buffer<Wide> paid_until(accounts, Zeros{});
    Buffer<uint8_t> admitted(requests);
    admit_requests<<<blocks_for(requests, 128), 128>>>(clients, arrivals, requests, interval_microseconds, burst,
                                                       paid_until, admitted);
}

CASE(flash_page_remapping) {
    const int pages = 3 * M, writes = 600 * K, flash_blocks = (pages + writes) / pages_per_flash_block;
    std::mt19937 next(35);
    std::vector<int> targets, in_order(pages);
    // Mostly single pages, with a short sequential run now and then.
    while (targets.size() < size_t(writes)) {
        int first = skewed_below(next, pages - 16, 2), length = next() % 8 ? 1 : 2 + next() % 15;
        for (int i = 0; i < length; ++i) targets.push_back(first + i);
    }
    std::iota(in_order.begin(), in_order.end(), 0);
    Buffer<int> written(targets), physical_pages(in_order);
    Buffer<int> live_pages(std::vector<int>(flash_blocks, pages_per_flash_block));
    Buffer<uint8_t> worth_collecting(flash_blocks, Zeros{});
    remap_pages<<<blocks_for(writes, 512), 512>>>(written, writes, pages, physical_pages, live_pages,
                                                  worth_collecting);
}

CASE(ant_pheromone_deposits) {
    const int cities = 783, ants = 783;
    std::mt19937 next(36);
    std::vector<uint16_t> best(cities), made;
    std::iota(best.begin(), best.end(), 0);
    for (int i = cities - 1; i > 0; --i) std::swap(best[i], best[next() % (i + 1)]);
    // The colony is converging: each ant starts somewhere else on the best tour, and strays from it locally.
    for (int ant = 0; ant < ants; ++ant) {
        std::vector<uint16_t> tour = best;
        std::rotate(tour.begin(), tour.begin() + next() % cities, tour.end());
        for (int detour = 0; detour < 150; ++detour) {
            auto from = tour.begin() + next() % (cities - 20);
            std::reverse(from, from + 2 + next() % 18);
        }
        made.insert(made.end(), tour.begin(), tour.end());
    }
    std::vector<int> lengths = random_integers(ants, 3000, 37);
    for (int& length : lengths) length += 9000;
    Buffer<uint16_t> tours(made);
    Buffer<int> tour_lengths(lengths), pheromone(cities * cities, Zeros{});
    deposit_pheromone<<<ants, 160>>>(tours, tour_lengths, cities, pheromone);
}

CASE(turbine_wind_roses) {
    const int count = 900000, turbines = 140;
    std::mt19937 next(38);
    std::vector<WindReading> made(count);
    for (WindReading& reading : made) {
        int degrees = int(600 + 230 * bell_between_plus_and_minus_one(next)) % 360;
        float speed = std::max(0.f, 9 + 14 * bell_between_plus_and_minus_one(next));
        reading = {uint16_t(next() % turbines), uint16_t(degrees), uint16_t(100 * speed),
                   uint16_t(std::min(3600.f, 2 * speed * speed * speed))};
    }
    Buffer<WindReading> readings(made);
    Buffer<Wide> roses(turbines * rose_sectors * rose_speeds, Zeros{});
    build_wind_roses<<<120, 1024>>>(readings, count, roses);
}
