// Kernels that scatter integer atomics over tables of different sizes and skews.
#include "../harness.cuh"

namespace {

// A rank below 2^bits. Each octave above the flat head of 2^head_bits ranks is as likely as the head.
uint32_t zipf_rank(std::mt19937& next, int head_bits, int bits) {
    int octave = head_bits - 1 + int(next() % (bits - head_bits + 1));
    if (octave < head_bits) return next() % (1u << head_bits);
    return (1u << octave) + next() % (1u << octave);
}

uint32_t scramble(uint32_t rank, int bits) { return rank * 2654435761u & ((1u << bits) - 1); }

__global__ void total_donations(const uint8_t* centre, const uint8_t* group, const uint16_t* millilitres, int* stock,
                                int count) {
    int i = thread_index();
    if (i < count && millilitres[i] >= 405) atomicAdd(&stock[centre[i] * 8 + group[i]], millilitres[i]);
}

constexpr int TOKEN_BITS = 21;

__global__ void train_filter(const uint32_t* tokens, const uint8_t* is_spam, unsigned* counts, int per_message) {
    int label = is_spam[blockIdx.x];
    for (int i = threadIdx.x; i < per_message; i += blockDim.x) {
        uint32_t hash = tokens[blockIdx.x * per_message + i] * 0x85ebca6bu;
        hash = (hash ^ hash >> 15) * 0xc2b2ae35u;
        atomicAdd(&counts[2 * (hash >> (32 - TOKEN_BITS)) + label], 1u);
    }
}

constexpr int PITCH_LENGTH = 105, PITCH_WIDTH = 68, PITCH_CELLS = PITCH_LENGTH * PITCH_WIDTH;

__global__ void map_positions(const short2* centimetres, int* heat, int per_block, int blocks_per_role) {
    __shared__ int local[PITCH_CELLS];
    for (int i = threadIdx.x; i < PITCH_CELLS; i += blockDim.x) local[i] = 0;
    __syncthreads();
    for (int i = threadIdx.x; i < per_block; i += blockDim.x) {
        short2 at = centimetres[blockIdx.x * per_block + i];
        if (at.x >= 0 && at.y >= 0 && at.x < 100 * PITCH_LENGTH && at.y < 100 * PITCH_WIDTH)
            atomicAdd(&local[at.y / 100 * PITCH_LENGTH + at.x / 100], 1);
    }
    __syncthreads();
    int* role = heat + blockIdx.x / blocks_per_role * PITCH_CELLS;
    for (int i = threadIdx.x; i < PITCH_CELLS; i += blockDim.x)
        if (local[i]) atomicAdd(&role[i], local[i]);
}

struct alignas(16) Edit {
    uint32_t page, editor, size;
    int growth;
};

struct PageSummary {
    unsigned long long longest;
    int edits, growth;
};

__global__ void summarise_edits(const Edit* edits, PageSummary* pages, int count) {
    for (int i = thread_index(); i < count; i += thread_count()) {
        Edit edit = edits[i];
        PageSummary& page = pages[edit.page];
        atomicMax(&page.longest, (unsigned long long)edit.size << 32 | edit.editor);
        atomicAdd(&page.edits, 1);
        if (edit.growth) atomicAdd(&page.growth, edit.growth);
    }
}

constexpr int SPECIES_WORDS = 16;

__global__ void tick_species(const int* square, const uint16_t* species, unsigned* seen, int* richness, int count) {
    int i = thread_index();
    if (i >= count) return;
    int where = square[i], bird = species[i];
    unsigned bit = 1u << bird % 32;
    if (!(atomicOr(&seen[where * SPECIES_WORDS + bird / 32], bit) & bit)) atomicAdd(&richness[where], 1);
}

__global__ void count_activations(const uint32_t* rows, unsigned* activations, uint8_t* needs_refresh, int count) {
    int i = thread_index();
    if (i >= count) return;
    needs_refresh[i] = atomicAdd(&activations[rows[i]], 1u) % 64 == 63;
}

constexpr int FUELS = 4;

__global__ void bound_prices(const int* district, const ushort4* prices, int* cheapest, int count) {
    for (int i = thread_index(); i < count; i += thread_count()) {
        ushort4 board = prices[i];
        int* best = cheapest + district[i] * FUELS;
        atomicMin(best, board.x);
        atomicMin(best + 1, board.y);
        if (board.z) atomicMin(best + 2, board.z);
        if (board.w) atomicMin(best + 3, board.w);
    }
}

}  // namespace

CASE(blood_bank_stock_by_group) {
    const int donations = 240000, centres = 90;
    const uint32_t cumulative_percent[] = {36, 66, 79, 87, 95, 97, 99, 100};
    std::mt19937 next(411);
    std::vector<uint8_t> places(donations), groups(donations);
    std::vector<uint16_t> volumes(donations);
    for (int i = 0; i < donations; ++i) {
        places[i] = uint8_t(next() % centres);
        for (uint32_t roll = next() % 100; roll >= cumulative_percent[groups[i]];) ++groups[i];
        volumes[i] = uint16_t(400 + next() % 95);
    }
    Buffer<uint8_t> centre(places), group(groups);
    Buffer<uint16_t> millilitres(volumes);
    Buffer<int> stock(centres * 8, Zeros{});
    total_donations<<<blocks_for(donations, 512), 512>>>(centre, group, millilitres, stock, donations);
}

CASE(spam_filter_token_training) {
    const int messages = 3600, per_message = 300;
    std::mt19937 next(412);
    std::vector<uint32_t> words(messages * per_message);
    std::vector<uint8_t> labels(messages);
    for (uint32_t& word : words) word = zipf_rank(next, 4, 20);
    for (uint8_t& label : labels) label = next() % 100 < 35;
    Buffer<uint32_t> tokens(words);
    Buffer<uint8_t> is_spam(labels);
    Buffer<unsigned> counts(size_t(2) << TOKEN_BITS, Zeros{});
    train_filter<<<messages, 64>>>(tokens, is_spam, counts, per_message);
}

CASE(football_position_heat_maps) {
    const int roles = 11, blocks_per_role = 10, per_block = 10000;
    std::mt19937 next(413);
    std::vector<short2> track;
    for (int role = 0; role < roles; ++role) {
        int home_x = 700 + role * 850, home_y = 1400 + role % 3 * 2000, x = home_x, y = home_y;
        for (int i = 0; i < blocks_per_role * per_block; ++i) {
            x += int(next() % 601) - 300 + (home_x - x) / 64;
            y += int(next() % 501) - 250 + (home_y - y) / 64;
            track.push_back(make_short2(short(x), short(y)));
        }
    }
    Buffer<short2> centimetres(track);
    Buffer<int> heat(roles * PITCH_CELLS, Zeros{});
    map_positions<<<roles * blocks_per_role, 384>>>(centimetres, heat, per_block, blocks_per_role);
}

CASE(wiki_page_edit_summaries) {
    const int count = 380000, page_bits = 20;
    std::mt19937 next(414);
    std::vector<Edit> history(count);
    for (int i = 0; i < count; ++i) {
        bool follow_up = i && next() % 4 == 0;
        history[i].page = follow_up ? history[i - 1].page : scramble(zipf_rank(next, 8, page_bits), page_bits);
        history[i].editor = next() % 90000;
        history[i].size = 500 + next() % 60000;
        history[i].growth = next() % 5 ? int(next() % 600) - 200 : 0;
    }
    Buffer<Edit> edits(history);
    Buffer<PageSummary> pages(size_t(1) << page_bits, Zeros{});
    summarise_edits<<<528, 256>>>(edits, pages, count);
}

CASE(bird_atlas_species_richness) {
    const int sightings = 780000, square_bits = 14;
    std::mt19937 next(415);
    std::vector<int> squares;
    std::vector<uint16_t> birds;
    while (squares.size() < size_t(sightings)) {
        int visited = int(scramble(zipf_rank(next, 9, square_bits), square_bits));
        for (int n = 1 + next() % 14; n; --n) {
            squares.push_back(visited);
            birds.push_back(uint16_t(scramble(zipf_rank(next, 4, 9), 9)));
        }
    }
    Buffer<int> square(squares), richness(size_t(1) << square_bits, Zeros{});
    Buffer<uint16_t> species(birds);
    Buffer<unsigned> seen(size_t(SPECIES_WORDS) << square_bits, Zeros{});
    tick_species<<<blocks_for(sightings, 192), 192>>>(square, species, seen, richness, sightings);
}

CASE(dram_row_activation_counters) {
    const int count = 420000, row_bits = 24;
    std::mt19937 next(416);
    std::vector<uint32_t> trace(count);
    for (uint32_t& row : trace) {
        uint32_t working_set = next() % 10 ? 1u << row_bits : 200;
        row = scramble(next() % working_set, row_bits);
    }
    Buffer<uint32_t> rows(trace);
    Buffer<unsigned> activations(size_t(1) << row_bits, Zeros{});
    Buffer<uint8_t> needs_refresh(count);
    count_activations<<<blocks_for(count, 1024), 1024>>>(rows, activations, needs_refresh, count);
}

CASE(cheapest_fuel_by_district) {
    const int reports = 330000, districts = 2900;
    std::mt19937 next(417);
    std::vector<int> places(reports);
    std::vector<ushort4> boards(reports);
    for (int i = 0; i < reports; ++i) {
        uint32_t first = next() % districts, second = next() % districts;
        places[i] = int(std::min(first, second));
        boards[i].x = uint16_t(1350 + next() % 250);
        boards[i].y = uint16_t(1420 + next() % 250);
        boards[i].z = uint16_t(next() % 10 < 6 ? 1500 + next() % 300 : 0);
        boards[i].w = uint16_t(next() % 10 < 1 ? 800 + next() % 200 : 0);
    }
    Buffer<int> district(places), cheapest(std::vector<int>(districts * FUELS, 1 << 30));
    Buffer<ushort4> prices(boards);
    bound_prices<<<700, 128>>>(district, prices, cheapest, reports);
}
