// Kernels that scatter integer atomics over tables of different sizes and skews.
#include "../harness.cuh"

namespace {

using Wide = unsigned long long;

// Low ranks grow more likely with the power.
int skewed_rank(std::mt19937& next, int below, int power) {
    double uniform = next() / 4294967296., product = 1.;
    while (power--) product *= uniform;
    return int(product * below);
}

__global__ void tally_loans(const int* titles, const uint8_t* renewals, int* loans, int records) {
    int record = thread_index();
    if (record < records) atomicAdd(&loans[titles[record]], 1 + renewals[record]);
}

constexpr int MAP_WIDTH = 1440, MAP_HEIGHT = 720;

__global__ void map_earthquakes(const float2* epicentres, const int* magnitudes, int* peaks, int* counts, int quakes) {
    for (int quake = thread_index(); quake < quakes; quake += thread_count()) {
        float2 place = epicentres[quake];
        int x = min(max(int((place.x + 180.f) * 4.f), 0), MAP_WIDTH - 1);
        int y = min(max(int((place.y + 90.f) * 4.f), 0), MAP_HEIGHT - 1);
        atomicMax(&peaks[y * MAP_WIDTH + x], magnitudes[quake]);
        atomicAdd(&counts[y * MAP_WIDTH + x], 1);
    }
}

// Each word holds the counts of four cells.
__global__ void count_adjacent_mines(const int* mines, unsigned* counts, int side, int total) {
    int mine = thread_index();
    if (mine >= total) return;
    int row = mines[mine] / side, column = mines[mine] % side;
    for (int y = max(row - 1, 0); y <= min(row + 1, side - 1); ++y) {
        for (int x = max(column - 1, 0); x <= min(column + 1, side - 1); ++x) {
            int cell = y * side + x;
            if (y != row || x != column) atomicAdd(&counts[cell / 4], 1u << cell % 4 * 8);
        }
    }
}

__global__ void issue_boarding_numbers(const int* sailings, const int* party_sizes, int* booked, int* first_numbers,
                                       int capacity, int parties) {
    int party = thread_index();
    if (party >= parties) return;
    int size = party_sizes[party], first = atomicAdd(&booked[sailings[party]], size);
    first_numbers[party] = first + size <= capacity ? first : -1;
}

__global__ void unlock_achievements(const int* players, const uint8_t* badges, Wide* unlocked, uint8_t* announce,
                                    int events) {
    for (int event = thread_index(); event < events; event += thread_count()) {
        Wide bit = 1ull << badges[event];
        announce[event] = !(atomicOr(&unlocked[players[event]], bit) & bit);
    }
}

constexpr int LAND_CLASSES = 44;

__global__ void count_land_changes(const uint8_t* before, const uint8_t* after, int* matrix, int plots) {
    __shared__ int local[LAND_CLASSES * LAND_CLASSES];
    for (int i = threadIdx.x; i < LAND_CLASSES * LAND_CLASSES; i += blockDim.x) local[i] = 0;
    __syncthreads();
    for (int plot = thread_index(); plot < plots; plot += thread_count())
        atomicAdd(&local[before[plot] * LAND_CLASSES + after[plot]], 1);
    __syncthreads();
    for (int i = threadIdx.x; i < LAND_CLASSES * LAND_CLASSES; i += blockDim.x)
        if (local[i]) atomicAdd(&matrix[i], local[i]);
}

__global__ void find_earliest_expiries(const int4* packs, Wide* earliest, int today, int total) {
    int index = thread_index();
    if (index >= total) return;
    int4 pack = packs[index];
    int medicine = pack.x, expiry = pack.y, serial = pack.z, doses = pack.w;
    if (doses > 0 && expiry > today) atomicMin(&earliest[medicine], Wide(expiry) << 32 | unsigned(serial));
}

}  // namespace

CASE(library_loan_tallies) {
    const int records = 1200000, catalogue = 350000;
    std::mt19937 next(31);
    std::vector<int> borrowed(records);
    std::vector<uint8_t> renewed(records);
    for (int record = 0; record < records; ++record) {
        borrowed[record] = int(skewed_rank(next, catalogue, 2) * 7919ull % catalogue);
        renewed[record] = uint8_t(skewed_rank(next, 4, 3));
    }
    Buffer<int> titles(borrowed), loans(catalogue, Zeros{});
    Buffer<uint8_t> renewals(renewed);
    tally_loans<<<blocks_for(records), 256>>>(titles, renewals, loans, records);
}

CASE(earthquake_peak_magnitude_map) {
    const int quakes = 480000, faults = 150;
    std::mt19937 next(32);
    auto spread = [&](float reach) { return (int(next() % 2001) - 1000) * 0.001f * reach; };
    std::vector<float4> lines(faults);
    for (float4& line : lines) line = {spread(165.f), spread(60.f), spread(12.f), spread(12.f)};
    std::vector<float2> places(quakes);
    std::vector<int> sizes(quakes);
    for (int quake = 0; quake < quakes; ++quake) {
        float4 line = lines[skewed_rank(next, faults, 3)];
        float along = spread(1.f);
        places[quake] = {line.x + along * line.z + spread(0.5f), line.y + along * line.w + spread(0.5f)};
        sizes[quake] = 200 + skewed_rank(next, 650, 5);
    }
    Buffer<float2> epicentres(places);
    Buffer<int> magnitudes(sizes), peaks(MAP_WIDTH * MAP_HEIGHT, Zeros{}), counts(MAP_WIDTH * MAP_HEIGHT, Zeros{});
    map_earthquakes<<<528, 192>>>(epicentres, magnitudes, peaks, counts, quakes);
}

CASE(minesweeper_neighbour_counts) {
    const int side = 1250, total = 150000;
    std::mt19937 next(33);
    std::vector<bool> mined(side * side);
    std::vector<int> cells;
    while (int(cells.size()) < total) {
        int cell = next() % (side * side);
        if (!mined[cell]) cells.push_back(cell);
        mined[cell] = true;
    }
    Buffer<int> mines(cells);
    Buffer<unsigned> counts(side * side / 4, Zeros{});
    count_adjacent_mines<<<blocks_for(total, 128), 128>>>(mines, counts, side, total);
}

CASE(ferry_boarding_numbers) {
    const int parties = 260000, timetable = 2600;
    std::mt19937 next(34);
    std::vector<int> chosen(parties), sizes(parties);
    for (int party = 0; party < parties; ++party) {
        chosen[party] = skewed_rank(next, timetable, 2) * 37 % timetable;
        sizes[party] = 1 + skewed_rank(next, 6, 2);
    }
    Buffer<int> sailings(chosen), party_sizes(sizes), booked(timetable, Zeros{}), first_numbers(parties);
    issue_boarding_numbers<<<blocks_for(parties, 512), 512>>>(sailings, party_sizes, booked, first_numbers, 900,
                                                              parties);
}

CASE(game_achievement_unlocks) {
    const int events = 520000, accounts = 11000000;
    std::mt19937 next(35);
    std::vector<int> earners(events);
    std::vector<uint8_t> earned(events);
    for (int event = 0; event < events; ++event) {
        earners[event] = event > 0 && next() % 4 == 0 ? earners[event - 1] : int(next() % accounts);
        earned[event] = uint8_t(skewed_rank(next, 64, 2));
    }
    Buffer<int> players(earners);
    Buffer<uint8_t> badges(earned), announce(events);
    Buffer<Wide> unlocked(accounts, Zeros{});
    unlock_achievements<<<600, 384>>>(players, badges, unlocked, announce, events);
}

CASE(land_cover_change_matrix) {
    const int plots = 1400000;
    std::mt19937 next(36);
    std::vector<uint8_t> first(plots), second(plots);
    int cover = 0;
    for (int plot = 0; plot < plots; ++plot) {
        if (next() % 6 == 0) cover = skewed_rank(next, LAND_CLASSES, 3);
        first[plot] = uint8_t(cover);
        second[plot] = uint8_t(next() % 7 ? cover : skewed_rank(next, LAND_CLASSES, 2));
    }
    Buffer<uint8_t> before(first), after(second);
    Buffer<int> matrix(LAND_CLASSES * LAND_CLASSES, Zeros{});
    count_land_changes<<<120, 640>>>(before, after, matrix, plots);
}

CASE(pharmacy_earliest_expiries) {
    const int total = 950000, medicines = 24000, today = 20000;
    std::mt19937 next(37);
    std::vector<int4> stock(total);
    int medicine = 0;
    for (int index = 0; index < total; ++index) {
        if (next() % 3 == 0) medicine = skewed_rank(next, medicines, 2) * 101 % medicines;
        stock[index] = {medicine, today - 90 + int(next() % 900), index, int(next() % 12)};
    }
    Buffer<int4> packs(stock);
    Buffer<Wide> earliest(std::vector<Wide>(medicines, ~0ull));
    find_earliest_expiries<<<blocks_for(total, 1024), 1024>>>(packs, earliest, today, total);
}
