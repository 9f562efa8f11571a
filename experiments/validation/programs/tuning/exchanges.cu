// Cases whose threads trade data through votes, shuffles and atomics, or walk records of uneven or awkward length.
#include "../harness.cuh"

namespace {

using u64 = unsigned long long;
constexpr unsigned ALL_LANES = ~0u;

template <typename T>
std::vector<T> random_values(size_t count, uint32_t lowest, uint32_t span, uint32_t seed) {
    std::mt19937 next(seed);
    std::vector<T> values(count);
    for (T& value : values) value = T(lowest + next() % span);
    return values;
}

// Where each of `count` runs of shortest to longest items starts, followed by the total.
std::vector<int> run_starts(int count, int shortest, int longest, uint32_t seed) {
    std::mt19937 next(seed);
    std::vector<int> starts(count + 1, 0);
    for (int i = 0; i < count; ++i) starts[i + 1] = starts[i] + shortest + int(next() % (longest - shortest + 1));
    return starts;
}

enum Opcode { PUSH_CELL, PUSH_LITERAL, ADD, MULTIPLY, DIVIDE, LARGER, NEGATE, ROOT };
constexpr int STACK_DEPTH = 12;

// Evaluates one postfix spreadsheet formula per thread; a byte holds an opcode and a five-bit literal.
__global__ void evaluate_formulas(const uint8_t* code, const int* starts, const float* cells, float* results) {
    const int formula = thread_index(), end = starts[formula + 1];
    const float cell = cells[formula];
    float stack[STACK_DEPTH], top = 0;
    int depth = 0;
    for (int at = starts[formula]; at < end; ++at) {
        const int instruction = code[at];
        switch (instruction & 7) {
            case PUSH_CELL: stack[depth++] = top; top = cell; break;
            case PUSH_LITERAL: stack[depth++] = top; top = 0.5f + float(instruction >> 3) / 32; break;
            case ADD: top += stack[--depth]; break;
            case MULTIPLY: top *= stack[--depth]; break;
            case DIVIDE: top = stack[--depth] / (fabsf(top) + 1); break;
            case LARGER: top = fmaxf(top, stack[--depth]); break;
            case NEGATE: top = -top; break;
            case ROOT: top = sqrtf(fabsf(top) + 0.25f); break;
        }
    }
    results[formula] = top;
}

// Replays each tenant's page requests against a 32-frame LRU buffer pool, one frame per lane, and counts faults.
__global__ void replay_page_requests(const int* requests, const int* batch_starts, int* faults) {
    const int tenant = thread_index() / 32, lane = threadIdx.x % 32, end = batch_starts[tenant + 1];
    int resident = -1, missed = 0;
    unsigned last_use = 0, now = 0;
    for (int batch = batch_starts[tenant]; batch < end; ++batch) {
        const int mine = requests[batch * 32 + lane];
        for (int turn = 0; turn < 32; ++turn) {
            const int page = __shfl_sync(ALL_LANES, mine, turn);
            ++now;
            if (!__any_sync(ALL_LANES, resident == page)) {
                const int oldest = __reduce_min_sync(ALL_LANES, last_use * 32 + lane) % 32;
                if (lane == oldest) resident = page;
                ++missed;
            }
            if (resident == page) last_use = now;
        }
    }
    if (lane == 0) faults[tenant] = missed;
}

constexpr int LATENCY_THREADS = 128, LATENCIES_EACH = 4, LATENCIES = LATENCY_THREADS * LATENCIES_EACH;

// Bisects for a threshold that nine in ten of a service's latencies stay within, one block per service.
__global__ void bisect_percentiles(const uint4* latencies, unsigned* thresholds) {
    __shared__ int counts[LATENCY_THREADS / 32];
    const uint4 mine = latencies[thread_index()];
    const int wanted = LATENCIES * 9 / 10;
    unsigned low = 0, high = 1u << 30;
    while (low < high) {
        const unsigned middle = (low + high) / 2;
        const int within = (mine.x <= middle) + (mine.y <= middle) + (mine.z <= middle) + (mine.w <= middle);
        const int warp_total = __reduce_add_sync(ALL_LANES, within);
        if (threadIdx.x % 32 == 0) counts[threadIdx.x / 32] = warp_total;
        __syncthreads();
        int total = 0;
        for (int count : counts) total += count;
        __syncthreads();
        if (total == wanted) low = high = middle;
        else if (total < wanted) low = middle + 1;
        else high = middle;
    }
    if (threadIdx.x == 0) thresholds[blockIdx.x] = low;
}

// Floods a 64 by 32 grid of pores from its left edge, one row of bits per lane, until nothing more gets wet.
__global__ void flood_pores(const u64* pores, int2* wet_cells_and_steps) {
    const int lane = threadIdx.x % 32;
    const u64 open = pores[thread_index()];
    u64 wet = open & 1, before;
    int steps = 0;
    do {
        before = wet;
        const u64 above = __shfl_up_sync(ALL_LANES, wet, 1), below = __shfl_down_sync(ALL_LANES, wet, 1);
        wet |= (above | below | wet << 1 | wet >> 1) & open;
        ++steps;
    } while (__any_sync(ALL_LANES, wet != before));
    const int cells = __reduce_add_sync(ALL_LANES, __popcll(wet));
    if (lane == 0) wet_cells_and_steps[thread_index() / 32] = make_int2(cells, steps);
}

constexpr int MASS_BINS = 2000;

// Shares each peak's intensity between the two nearest mass bins, then stores the spectrum scaled to unit length.
__global__ void bin_spectra(const float2* peaks, const int* starts, float* spectra) {
    __shared__ float bins[MASS_BINS], energy;
    for (int bin = threadIdx.x; bin < MASS_BINS; bin += blockDim.x) bins[bin] = 0;
    if (threadIdx.x == 0) energy = 0;
    __syncthreads();
    const int end = starts[blockIdx.x + 1];
    for (int at = starts[blockIdx.x] + threadIdx.x; at < end; at += blockDim.x) {
        const float2 peak = peaks[at];
        const int bin = min(int(peak.x), MASS_BINS - 2);
        const float weight = sqrtf(peak.y), upper = (peak.x - float(bin)) * weight;
        atomicAdd(&bins[bin], weight - upper);
        atomicAdd(&bins[bin + 1], upper);
    }
    __syncthreads();
    float squares = 0;
    for (int bin = threadIdx.x; bin < MASS_BINS; bin += blockDim.x) squares += bins[bin] * bins[bin];
    squares = warp_sum(squares);
    if (threadIdx.x % 32 == 0) atomicAdd(&energy, squares);
    __syncthreads();
    const float scale = rsqrtf(energy);
    for (int bin = threadIdx.x; bin < MASS_BINS; bin += blockDim.x)
        spectra[blockIdx.x * MASS_BINS + bin] = bins[bin] * scale;
}

constexpr int STACK_SLOTS = 1024, PROFILE_SAMPLES = 3072;

// Folds one process's profiler samples by call-stack signature in a shared hash table, adding up their cycles.
__global__ void fold_samples(const u64* signatures, const unsigned* cycles, ulonglong2* folded) {
    __shared__ u64 keys[STACK_SLOTS], totals[STACK_SLOTS];
    for (int slot = threadIdx.x; slot < STACK_SLOTS; slot += blockDim.x) keys[slot] = totals[slot] = 0;
    __syncthreads();
    for (int sample = threadIdx.x; sample < PROFILE_SAMPLES; sample += blockDim.x) {
        const u64 signature = signatures[blockIdx.x * PROFILE_SAMPLES + sample];
        const u64 spent = cycles[blockIdx.x * PROFILE_SAMPLES + sample];
        const unsigned home = unsigned(signature * 0x9E3779B97F4A7C15ull >> 40);
        for (int probe = 0; probe < STACK_SLOTS; ++probe) {
            const unsigned slot = (home + probe) % STACK_SLOTS;
            const u64 owner = atomicCAS(&keys[slot], 0ull, signature);
            if (owner == 0 || owner == signature) {
                atomicAdd(&totals[slot], spent);
                break;
            }
        }
    }
    __syncthreads();
    for (int slot = threadIdx.x; slot < STACK_SLOTS; slot += blockDim.x)
        folded[blockIdx.x * STACK_SLOTS + slot] = make_ulonglong2(keys[slot], totals[slot]);
}

constexpr int DIE_SIDE = 1500;

// Draws each net as a Bresenham line between its two pins and adds its width to every routing cell it crosses.
__global__ void add_wire_demand(const short4* pins, int nets, int* demand) {
    const int net = thread_index();
    if (net >= nets) return;
    const short4 ends = pins[net];
    const int across = abs(ends.z - ends.x), down = abs(ends.w - ends.y), width = 1 + net % 3;
    const int step_x = ends.x < ends.z ? 1 : -1, step_y = ends.y < ends.w ? 1 : -1;
    int x = ends.x, y = ends.y, error = across - down;
    for (int left = max(across, down); left >= 0; --left) {
        atomicAdd(&demand[y * DIE_SIDE + x], width);
        const int doubled = 2 * error;
        if (doubled > -down) error -= down, x += step_x;
        if (doubled < across) error += across, y += step_y;
    }
}

// For each 32-note phrase, counts the distinct pitches and distinct steps and finds the most repeated pitch.
__global__ void describe_phrases(const uint8_t* pitches, int notes, uchar4* features) {
    const int lane = threadIdx.x % 32;
    const unsigned earlier = (1u << lane) - 1;
    for (int note = thread_index(); note < notes; note += thread_count()) {
        const int pitch = pitches[note], step = pitch - __shfl_up_sync(ALL_LANES, pitch, 1);
        const unsigned same_pitch = __match_any_sync(ALL_LANES, pitch), same_step = __match_any_sync(ALL_LANES, step);
        const int pitch_kinds = __popc(__ballot_sync(ALL_LANES, !(same_pitch & earlier)));
        const int step_kinds = __popc(__ballot_sync(ALL_LANES, !(same_step & earlier)));
        const int commonest = __reduce_max_sync(ALL_LANES, __popc(same_pitch) << 8 | pitch);
        if (lane == 0) features[note / 32] = make_uchar4(pitch_kinds, step_kinds, commonest & 255, commonest >> 8);
    }
}

constexpr int SCORE_LEVELS = 16384;

// Enters new scores into the Fenwick tree of each one's leaderboard.
__global__ void enter_scores(const int* boards, const int* scores, int count, int* trees) {
    const int entry = thread_index();
    if (entry >= count) return;
    int* tree = trees + boards[entry] * SCORE_LEVELS;
    for (int node = scores[entry] + 1; node <= SCORE_LEVELS; node += node & -node) atomicAdd(&tree[node - 1], 1);
}

// Counts by backtracking the ways to put eight queens on a board's open squares, given as one byte per row.
__global__ void count_queen_placements(const u64* boards, int2* solutions_and_moves) {
    const u64 open = boards[thread_index()];
    unsigned saved[8], untried = unsigned(open) & 255, files = 0, rising = 0, falling = 0;
    int row = 0, solutions = 0, moves = 0;
    while (untried || row) {
        if (!untried) {
            const unsigned state = saved[--row];
            untried = state & 255, files = state >> 8 & 255, rising = state >> 16 & 255, falling = state >> 24;
            continue;
        }
        const unsigned queen = untried & -untried;
        untried ^= queen;
        ++moves;
        if (row == 7) {
            ++solutions;
            continue;
        }
        saved[row++] = untried | files << 8 | rising << 16 | falling << 24;
        files |= queen, rising = (rising | queen) << 1 & 255, falling = (falling | queen) >> 1;
        untried = unsigned(open >> 8 * row) & 255 & ~(files | rising | falling);
    }
    solutions_and_moves[thread_index()] = make_int2(solutions, moves);
}

constexpr int LIGAND_ATOMS = 23;

// Finds each conformer's radius of gyration and its nearest pair of atoms three bonds apart along the chain.
__global__ void measure_conformers(const float3* __restrict__ atoms, const float* __restrict__ masses, float2* shapes) {
    const float3* mine = atoms + thread_index() * LIGAND_ATOMS;
    float x = 0, y = 0, z = 0, total = 0;
#pragma unroll 1
    for (int atom = 0; atom < LIGAND_ATOMS; ++atom) {
        const float3 at = mine[atom];
        const float mass = masses[atom];
        x += mass * at.x, y += mass * at.y, z += mass * at.z, total += mass;
    }
    x /= total, y /= total, z /= total;
    float spread = 0, nearest = 1e30f;
#pragma unroll 2
    for (int atom = 0; atom < LIGAND_ATOMS; ++atom) {
        const float3 at = mine[atom];
        spread += masses[atom] * ((at.x - x) * (at.x - x) + (at.y - y) * (at.y - y) + (at.z - z) * (at.z - z));
        if (atom < 3) continue;
        const float3 other = mine[atom - 3];
        const float dx = at.x - other.x, dy = at.y - other.y, dz = at.z - other.z;
        nearest = fminf(nearest, dx * dx + dy * dy + dz * dz);
    }
    shapes[thread_index()] = make_float2(sqrtf(spread / total), sqrtf(nearest));
}

constexpr int READ_LENGTH = 151, QUALITY_WINDOW = 9;

// Finds where a read's sliding mean quality first falls too low, and how many errors the whole read should hold.
__global__ void trim_reads(const uint8_t* __restrict__ qualities, int least_sum, int* cuts, float* expected_errors) {
    const uint8_t* read = qualities + thread_index() * READ_LENGTH;
    int window = 0, cut = READ_LENGTH;
    float errors = 0;
#pragma unroll 4
    for (int base = 0; base < READ_LENGTH; ++base) {
        const int quality = read[base];
        errors += exp2f(-0.33219f * float(quality));
        window += quality;
        if (base >= QUALITY_WINDOW) {
            window -= read[base - QUALITY_WINDOW];
            cut = min(cut, window < least_sum ? base : READ_LENGTH);
        }
    }
    cuts[thread_index()] = cut;
    expected_errors[thread_index()] = errors;
}

// Runs Dijkstra's algorithm on a dense network of 32 stations per warp, one station per lane.
__global__ void plan_journeys(const int* minutes, int2* arrivals_and_previous) {
    const int network = thread_index() / 32, lane = threadIdx.x % 32;
    const int* table = minutes + network * 32 * 32;
    int arrival = lane == network % 32 ? 0 : 1 << 20, previous = -1;
    bool settled = false;
    for (int round = 0; round < 32; ++round) {
        const int best = __reduce_min_sync(ALL_LANES, settled ? INT32_MAX : arrival * 32 + lane);
        const int station = best & 31, through = (best >> 5) + table[station * 32 + lane];
        settled |= lane == station;
        if (!settled && through < arrival) arrival = through, previous = station;
    }
    arrivals_and_previous[thread_index()] = make_int2(arrival, previous);
}

}  // namespace

CASE(postfix_spreadsheet_formulas) {
    const int formulas = 5120;
    const std::vector<int> offsets = run_starts(formulas, 16, 80, 11);
    std::mt19937 next(12);
    std::vector<uint8_t> program(offsets.back());
    for (int formula = 0; formula < formulas; ++formula) {
        int depth = 0;
        for (int at = offsets[formula]; at < offsets[formula + 1]; ++at) {
            int opcode = int(next() % 10);
            if (opcode > ROOT || depth < 2) opcode %= 2;
            if (opcode <= PUSH_LITERAL && depth == STACK_DEPTH) opcode = ADD;
            depth += opcode <= PUSH_LITERAL ? 1 : opcode <= LARGER ? -1 : 0;
            program[at] = uint8_t(opcode | next() % 32 << 3);
        }
    }
    Buffer<uint8_t> code(program);
    Buffer<int> starts(offsets);
    Buffer<float> cells(formulas, Noise{}), results(formulas);
    evaluate_formulas<<<formulas / 64, 64>>>(code, starts, cells, results);
}

CASE(buffer_pool_lru_replay) {
    const int tenants = 1536;
    const std::vector<int> offsets = run_starts(tenants, 2, 14, 21);
    Buffer<int> starts(offsets), requests(random_integers(offsets.back() * 32, 56, 22)), faults(tenants);
    replay_page_requests<<<tenants / 4, 128>>>(requests, starts, faults);
}

CASE(latency_percentile_bisection) {
    const int services = 1100;
    std::mt19937 next(31);
    std::vector<unsigned> measured(services * LATENCIES);
    for (int service = 0; service < services; ++service) {
        const unsigned range = 1u << (8 + next() % 20);
        for (int i = 0; i < LATENCIES; ++i) measured[service * LATENCIES + i] = unsigned(next() % range);
    }
    Buffer<unsigned> latencies(measured), thresholds(services);
    bisect_percentiles<<<services, LATENCY_THREADS>>>(latencies.as<uint4>(), thresholds);
}

CASE(percolation_bit_flood) {
    const int samples = 6144;
    std::mt19937 next(41);
    const auto bits = [&] {
        const u64 upper = next();
        return upper << 32 | next();
    };
    std::vector<u64> rows(samples * 32);
    for (u64& row : rows) {
        const u64 first = bits(), second = bits(), third = bits();
        row = first | (second & third);
    }
    Buffer<u64> pores(rows);
    Buffer<int2> outcomes(samples);
    flood_pores<<<samples / 8, 256>>>(pores, outcomes);
}

CASE(mass_spectrum_binning) {
    const int scans = 1800;
    const std::vector<int> offsets = run_starts(scans, 20, 280, 51);
    std::mt19937 next(52);
    std::vector<float2> found(offsets.back());
    for (float2& peak : found) {
        const float first = float(next() % 99900) / 100, second = float(next() % 99900) / 100;
        peak = make_float2(first + second, float(1 + next() % 5000));
    }
    Buffer<float2> peaks(found);
    Buffer<int> starts(offsets);
    Buffer<float> spectra(scans * MASS_BINS);
    bin_spectra<<<scans, 128>>>(peaks, starts, spectra);
}

CASE(flame_graph_folding) {
    const int processes = 48, stacks = 400;
    std::mt19937 next(61);
    std::vector<u64> known(stacks), sampled(processes * PROFILE_SAMPLES);
    for (u64& signature : known) {
        const u64 upper = next();
        signature = upper << 32 | next() | 1;
    }
    for (u64& signature : sampled) {
        const size_t first = next() % stacks, second = next() % stacks;
        signature = known[std::min(first, second)];
    }
    Buffer<u64> signatures(sampled);
    Buffer<unsigned> cycles(random_values<unsigned>(sampled.size(), 1000, 1 << 28, 62));
    Buffer<ulonglong2> folded(processes * STACK_SLOTS);
    fold_samples<<<processes, 128>>>(signatures, cycles, folded);
}

CASE(chip_wire_congestion) {
    const int nets = 16000, margin = 200;
    std::mt19937 next(71);
    std::vector<short4> placed(nets);
    for (short4& ends : placed) {
        const int reach = next() % 8 ? 24 : margin;
        ends.x = short(margin + next() % (DIE_SIDE - 2 * margin));
        ends.y = short(margin + next() % (DIE_SIDE - 2 * margin));
        ends.z = short(ends.x + int(next() % (2 * reach + 1)) - reach);
        ends.w = short(ends.y + int(next() % (2 * reach + 1)) - reach);
    }
    Buffer<short4> pins(placed);
    Buffer<int> demand(DIE_SIDE * DIE_SIDE, Zeros{});
    add_wire_demand<<<blocks_for(nets, 128), 128>>>(pins, nets, demand);
}

CASE(melody_phrase_variety) {
    const int notes = 2 * M;
    Buffer<uint8_t> pitches(random_values<uint8_t>(notes, 60, 14, 81));
    Buffer<uchar4> features(notes / 32);
    describe_phrases<<<528, 256>>>(pitches, notes, features);
}

CASE(leaderboard_fenwick_updates) {
    const int entries = 60000, leaderboards = 12;
    Buffer<int> boards(random_integers(entries, leaderboards, 91)), scores(random_integers(entries, SCORE_LEVELS, 92));
    Buffer<int> trees(leaderboards * SCORE_LEVELS, Zeros{});
    enter_scores<<<blocks_for(entries), 256>>>(boards, scores, entries, trees);
}

CASE(blocked_queens_backtracking) {
    const int puzzles = 3072;
    std::mt19937 next(101);
    std::vector<u64> squares(puzzles, 0);
    for (u64& board : squares)
        for (int row = 0; row < 8; ++row) {
            int files[8] = {0, 1, 2, 3, 4, 5, 6, 7};
            for (int chosen = 0; chosen < 4; ++chosen) {
                std::swap(files[chosen], files[chosen + next() % (8 - chosen)]);
                board |= 1ull << (8 * row + files[chosen]);
            }
        }
    Buffer<u64> boards(squares);
    Buffer<int2> outcomes(puzzles);
    count_queen_placements<<<puzzles / 32, 32>>>(boards, outcomes);
}

CASE(conformer_shapes_23_atoms) {
    const int conformers = 64 * K;
    Buffer<float> atoms(conformers * LIGAND_ATOMS * 3, Noise{}), masses(LIGAND_ATOMS, Noise{});
    Buffer<float2> shapes(conformers);
    measure_conformers<<<conformers / 128, 128>>>(atoms.as<float3>(), masses, shapes);
}

CASE(quality_trimming_151_bases) {
    const int reads = 40 * K;
    Buffer<uint8_t> qualities(random_values<uint8_t>(reads * READ_LENGTH, 8, 33, 111));
    Buffer<int> cuts(reads);
    Buffer<float> expected_errors(reads);
    trim_reads<<<reads / 128, 128>>>(qualities, 17 * QUALITY_WINDOW, cuts, expected_errors);
}

CASE(metro_dijkstra_32_stations) {
    const int networks = 540;
    Buffer<int> minutes(random_values<int>(networks * 32 * 32, 2, 90, 121));
    Buffer<int2> journeys(networks * 32);
    plan_journeys<<<networks / 2, 64>>>(minutes, journeys);
}
