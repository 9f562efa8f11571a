// Kernels whose loop lengths and branches depend on the data.
#include "../harness.cuh"

namespace {

__device__ uint32_t advance(uint32_t& state) { return state = state * 1664525u + 1013904223u; }

__global__ void time_stepper_moves(const int* steps, const float* cruise_delays, float* durations, int moves) {
    int move = thread_index();
    if (move >= moves) return;
    int total = steps[move], ramp = 0;
    float cruise = cruise_delays[move], delay = 4000.f, elapsed = 0.f;
    for (int left = total; left > 0; --left) {
        elapsed += delay;
        if (left <= ramp) {
            delay += 2.f * delay / (4 * ramp - 1);
            --ramp;
        } else if (delay > cruise) {
            ++ramp;
            delay -= 2.f * delay / (4 * ramp + 1);
        }
    }
    durations[move] = elapsed;
}

// Wald's test of a 2% defect rate against 8%.
__global__ void inspect_lots(const int* defects_per_1024, const int* seeds, int* samples, uint8_t* verdicts, int lots) {
    int lot = thread_index();
    if (lot >= lots) return;
    uint32_t state = seeds[lot], threshold = uint32_t(defects_per_1024[lot]) << 22;
    float evidence = 0.f;
    int drawn = 0;
    while (drawn < 400 && evidence > -4.5f && evidence < 4.5f) {
        evidence += advance(state) < threshold ? 1.386f : -0.0632f;
        ++drawn;
    }
    samples[lot] = drawn;
    verdicts[lot] = evidence > 0.f;
}

__global__ void count_sounding_notes(const uint8_t* bytes, const int* starts, int2* summaries, int tracks) {
    int track = thread_index();
    if (track >= tracks) return;
    int at = starts[track], end = starts[track + 1], sounding = 0, peak = 0, note_ticks = 0;
    while (at < end) {
        int delta = 0, byte;
        do {
            byte = bytes[at++];
            delta = delta << 7 | (byte & 127);
        } while (byte & 128);
        note_ticks += delta * sounding;
        int status = bytes[at++];
        if (status == 0xff) {
            at += 2 + bytes[at + 1];
        } else if (status >> 4 == 9) {
            sounding = bytes[at + 1] ? sounding + 1 : max(sounding - 1, 0);
            peak = max(peak, sounding);
            at += 2;
        } else if (status >> 4 == 8) {
            sounding = max(sounding - 1, 0);
            at += 2;
        } else {
            at += status >> 4 == 12 ? 1 : 2;
        }
    }
    summaries[track] = make_int2(peak, note_ticks);
}

// One warp fits one student's ability in a Rasch model.
__global__ void fit_abilities(const int* starts, const float* difficulties, const uint8_t* correct, float* abilities,
                              int students) {
    int student = thread_index() / 32, lane = threadIdx.x % 32;
    if (student >= students) return;
    int begin = starts[student], end = starts[student + 1];
    float ability = 0.f;
    for (int round = 0; round < 12; ++round) {
        float slope = 0.f, information = 0.f;
        for (int answer = begin + lane; answer < end; answer += 32) {
            float chance = 1.f / (1.f + __expf(difficulties[answer] - ability));
            slope += correct[answer] - chance;
            information += chance * (1.f - chance);
        }
        float step = (warp_sum(slope) - 0.25f * ability) / (warp_sum(information) + 0.25f);
        ability += fminf(fmaxf(step, -1.f), 1.f);
        if (fabsf(step) < 1e-3f) break;
    }
    if (lane == 0) abilities[student] = ability;
}

__global__ void topple_tiles(int* grains, int* rounds) {
    __shared__ int shed[18][18];
    int x = threadIdx.x + 1, y = threadIdx.y + 1, local = threadIdx.y * 16 + threadIdx.x;
    for (int i = local; i < 18 * 18; i += 256) shed[i / 18][i % 18] = 0;
    int height = grains[blockIdx.x * 256 + local], round = 0;
    while (__syncthreads_or(height >= 4) && round < 96) {
        shed[y][x] = height >> 2;
        __syncthreads();
        height = (height & 3) + shed[y - 1][x] + shed[y + 1][x] + shed[y][x - 1] + shed[y][x + 1];
        ++round;
    }
    grains[blockIdx.x * 256 + local] = height;
    if (local == 0) rounds[blockIdx.x] = round;
}

struct Hand {
    int hard = 0;
    bool ace = false;
    __device__ void draw(uint32_t& state) {
        int card = min(int(__umulhi(advance(state), 13)) + 1, 10);
        hard += card;
        ace |= card == 1;
    }
    __device__ int value() const { return ace && hard <= 11 ? hard + 10 : hard; }
};

__global__ void play_blackjack(const int* seeds, const int* stand_on, int* chips, int players) {
    int player = thread_index();
    if (player >= players) return;
    uint32_t state = seeds[player];
    int stack = chips[player], goal = 2 * stack + 4, limit = stand_on[player];
    for (int deal = 0; deal < 30 && stack > 0 && stack < goal; ++deal) {
        Hand own, dealer;
        dealer.draw(state);
        own.draw(state);
        own.draw(state);
        int target = dealer.value() >= 7 ? 17 : limit;
        while (own.value() < target) own.draw(state);
        if (own.value() > 21) {
            --stack;
            continue;
        }
        while (dealer.value() < 17) dealer.draw(state);
        if (dealer.value() > 21 || own.value() > dealer.value()) ++stack;
        else if (own.value() < dealer.value()) --stack;
    }
    chips[player] = stack;
}

__global__ void solve_diode_clipper(const float* input, float* output, int samples) {
    constexpr double conductance = 1 / 2200., saturation = 2.5e-9, per_volt = 1 / 0.045;
    for (int sample = thread_index(); sample < samples; sample += thread_count()) {
        double drive = fabsf(input[sample]), volts = drive;
        if (drive > 0.05) {
            volts = fmin(drive, 0.4);
            for (int round = 0; round < 20; ++round) {
                double current = saturation * exp(volts * per_volt);
                double residual = (drive - volts) * conductance - current + saturation;
                double step = residual / (conductance + current * per_volt);
                volts += fmin(step, 0.08);
                if (fabs(step) < 1e-9) break;
            }
        }
        output[sample] = copysignf(float(volts), input[sample]);
    }
}

constexpr int STACKS = 6, TIERS = 5, MOST_CONTAINERS = 24, BAYS_PER_BLOCK = 64;

// Containers leave in numerical order; any on top move to the lowest other stack.
__global__ void count_rehandles(const uint8_t* arrivals, const int* counts, int* rehandles, int bays) {
    __shared__ int slots[STACKS * TIERS][BAYS_PER_BLOCK], stack_of[MOST_CONTAINERS][BAYS_PER_BLOCK];
    __shared__ int heights[STACKS][BAYS_PER_BLOCK];
    int bay = thread_index(), own = threadIdx.x;
    if (bay >= bays) return;
    int count = counts[bay], moved = 0;
    auto place = [&](int container, int stack) {
        slots[stack * TIERS + heights[stack][own]++][own] = container;
        stack_of[container][own] = stack;
    };
    for (int stack = 0; stack < STACKS; ++stack) heights[stack][own] = 0;
    for (int i = 0; i < count; ++i) place(arrivals[i * bays + bay], i % STACKS);
    for (int wanted = 0; wanted < count; ++wanted) {
        int from = stack_of[wanted][own];
        while (heights[from][own] > 0) {
            int top = slots[from * TIERS + --heights[from][own]][own];
            if (top == wanted) break;
            int to = 0, lowest = TIERS;
            for (int stack = 0; stack < STACKS; ++stack) {
                if (stack != from && heights[stack][own] < lowest) {
                    lowest = heights[stack][own];
                    to = stack;
                }
            }
            place(top, to);
            ++moved;
        }
    }
    rehandles[bay] = moved;
}

}  // namespace

CASE(stepper_motor_ramps) {
    const int moves = 22000;
    std::mt19937 next(11);
    std::vector<int> lengths(moves);
    std::vector<float> cruise(moves);
    for (int move = 0; move < moves; ++move) {
        uint32_t longest = next() % 6 ? 50 : 220;
        lengths[move] = 8 + next() % longest;
        cruise[move] = float(400 + next() % 1200);
    }
    Buffer<int> steps(lengths);
    Buffer<float> cruise_delays(cruise), durations(moves);
    time_stepper_moves<<<blocks_for(moves, 96), 96>>>(steps, cruise_delays, durations, moves);
}

CASE(sequential_lot_inspections) {
    const int lots = 60000;
    Buffer<int> defects(random_integers(lots, 130, 12)), seeds(random_integers(lots, 1u << 31, 13)), samples(lots);
    Buffer<uint8_t> verdicts(lots);
    inspect_lots<<<blocks_for(lots), 256>>>(defects, seeds, samples, verdicts, lots);
}

CASE(midi_track_sounding_notes) {
    const int tracks = 8000;
    std::mt19937 next(14);
    std::vector<uint8_t> stream;
    std::vector<int> offsets{0};
    auto add_data = [&](int count) {
        while (count--) stream.push_back(next() % 128);
    };
    for (int track = 0; track < tracks; ++track) {
        for (int events = 8 + next() % 64; events > 0; --events) {
            if (next() % 5 == 0) stream.push_back(129 + next() % 15);
            add_data(1);
            int kind = next() % 20;
            if (kind == 0) {
                uint8_t length = next() % 24;
                stream.insert(stream.end(), {0xff, 1, length});
                add_data(length);
            } else {
                stream.push_back(kind < 10 ? 0x90 : kind < 17 ? 0x80 : kind < 19 ? 0xb0 : 0xc0);
                add_data(kind < 19 ? 2 : 1);
            }
        }
        offsets.push_back(int(stream.size()));
    }
    Buffer<uint8_t> bytes(stream);
    Buffer<int> starts(offsets);
    Buffer<int2> summaries(tracks);
    count_sounding_notes<<<blocks_for(tracks, 64), 64>>>(bytes, starts, summaries, tracks);
}

CASE(quiz_ability_estimates) {
    const int students = 9000;
    std::mt19937 next(15);
    std::vector<int> offsets{0};
    std::vector<float> levels;
    std::vector<uint8_t> marks;
    for (int student = 0; student < students; ++student) {
        uint32_t most = next() % 10 ? 110 : 600;
        int answers = 10 + next() % most, skill = 10 + next() % 88;
        for (int answer = 0; answer < answers; ++answer) {
            float level = (next() % 400) * 0.01f - 2.f;
            levels.push_back(level);
            marks.push_back(float(next() % 100) < skill - 10.f * level);
        }
        offsets.push_back(int(levels.size()));
    }
    Buffer<int> starts(offsets);
    Buffer<float> difficulties(levels), abilities(students);
    Buffer<uint8_t> correct(marks);
    fit_abilities<<<blocks_for(students * 32, 128), 128>>>(starts, difficulties, correct, abilities, students);
}

CASE(sandpile_tile_avalanches) {
    const int tiles = 700;
    std::mt19937 next(16);
    std::vector<int> heights = random_integers(tiles * 256, 4, 17);
    for (int tile = 0; tile < tiles; ++tile) {
        int cell = next() % 256;
        heights[tile * 256 + cell] += 4 << next() % 7;
    }
    Buffer<int> grains(heights), rounds(tiles);
    topple_tiles<<<tiles, dim3(16, 16)>>>(grains, rounds);
}

CASE(blackjack_table_sessions) {
    const int players = 42000;
    std::vector<int> limits = random_integers(players, 6, 18), stacks = random_integers(players, 10, 19);
    for (int& limit : limits) limit += 12;
    for (int& stack : stacks) stack += 2;
    Buffer<int> seeds(random_integers(players, 1u << 31, 20)), stand_on(limits), chips(stacks);
    play_blackjack<<<blocks_for(players, 160), 160>>>(seeds, stand_on, chips, players);
}

CASE(diode_clipper_voltages) {
    const int samples = 8 * 48000;
    std::mt19937 next(21);
    std::vector<float> guitar(samples);
    float level = 0.f;
    int period = 100;
    for (int sample = 0; sample < samples; ++sample) {
        if (sample % 6000 == 0) {
            level = 0.5f + (next() % 80) * 0.1f;
            period = 40 + next() % 300;
        }
        level *= 0.9994f;
        guitar[sample] = level * (2.f * (sample % period) / period - 1.f);
    }
    Buffer<float> input(guitar), output(samples);
    solve_diode_clipper<<<264, 512>>>(input, output, samples);
}

CASE(container_yard_rehandles) {
    const int bays = 30000;
    std::mt19937 next(22);
    std::vector<int> sizes(bays);
    std::vector<uint8_t> order(MOST_CONTAINERS * bays);
    for (int bay = 0; bay < bays; ++bay) {
        sizes[bay] = 6 + next() % (MOST_CONTAINERS - 5);
        for (int i = 0; i < sizes[bay]; ++i) {
            order[i * bays + bay] = uint8_t(i);
            std::swap(order[i * bays + bay], order[next() % (i + 1) * bays + bay]);
        }
    }
    Buffer<uint8_t> arrivals(order);
    Buffer<int> counts(sizes), rehandles(bays);
    count_rehandles<<<blocks_for(bays, BAYS_PER_BLOCK), BAYS_PER_BLOCK>>>(arrivals, counts, rehandles, bays);
}
