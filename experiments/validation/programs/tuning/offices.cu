// Blind cases from data processing, text, databases, networks, games and finance.
#include "../harness.cuh"

namespace {

constexpr int diff_lines = 40, diff_limit = 14, label_slot = 64, largest_party = 20, trading_days = 1024;

template <typename T>
std::vector<T> repeated(const std::vector<T>& pattern, size_t count) {
    std::vector<T> values(count);
    for (size_t done = 0; done < count; done += pattern.size())
        std::copy_n(pattern.begin(), std::min(pattern.size(), count - done), values.begin() + done);
    return values;
}

std::vector<int> ragged_offsets(int rows, int shortest, int longest, uint32_t seed) {
    std::vector<int> extra = random_integers(rows, longest - shortest + 1, seed), offsets(rows + 1, 0);
    for (int row = 0; row < rows; ++row) offsets[row + 1] = offsets[row] + shortest + extra[row];
    return offsets;
}

// Plays random Kalah moves until a player has none or the depth runs out, and reports the lead in the stores.
__global__ void play_mancala(const int* seeds, int* leads, int depth) {
    __shared__ int pits[14][64];
    int me = threadIdx.x, side = 0;
    for (int pit = 0; pit < 14; ++pit) pits[pit][me] = pit % 7 == 6 ? 0 : 4;
    unsigned state = seeds[thread_index()];
    for (int move = 0; move < depth; ++move) {
        state = state * 1664525u + 1013904223u;
        int choice = __umulhi(state, 6), tried = 0;
        for (; tried < 6 && !pits[side + choice][me]; ++tried) choice = choice == 5 ? 0 : choice + 1;
        if (tried == 6) break;
        int pit = side + choice, hand = pits[pit][me];
        pits[pit][me] = 0;
        while (hand) {
            pit = pit == 13 ? 0 : pit + 1;
            if (pit == 13 - side) continue;
            ++pits[pit][me];
            --hand;
        }
        if (pit == side + 6) continue;
        if (pit >= side && pit < side + 6 && pits[pit][me] == 1) {
            pits[side + 6][me] += 1 + pits[12 - pit][me];
            pits[pit][me] = pits[12 - pit][me] = 0;
        }
        side = 7 - side;
    }
    leads[thread_index()] = pits[6][me] - pits[13][me];
}

// Counts the lines inserted and deleted between two versions of a hunk, by Myers's greedy algorithm.
__global__ void diff_hunks(const int* before, const int* after, int* distances, int hunks) {
    int hunk = thread_index();
    if (hunk >= hunks) return;
    const int *a = before + hunk * diff_lines, *b = after + hunk * diff_lines;
    int storage[2 * diff_limit + 3];
    int* reach = storage + diff_limit + 1;
    reach[1] = 0;
    for (int d = 0; d <= diff_limit; ++d) {
        for (int k = -d; k <= d; k += 2) {
            int x = k == -d || (k != d && reach[k - 1] < reach[k + 1]) ? reach[k + 1] : reach[k - 1] + 1;
            int y = x - k;
            while (x < diff_lines && y < diff_lines && a[x] == b[y]) ++x, ++y;
            reach[k] = x;
            if (x >= diff_lines && y >= diff_lines) {
                distances[hunk] = d;
                return;
            }
        }
    }
    distances[hunk] = -1;
}

// Works out how long each international domain label becomes in Punycode, and whether it fits in DNS.
__global__ void measure_punycode(const uint16_t* points, const int* offsets, int* lengths, int labels) {
    int label = thread_index();
    if (label >= labels) return;
    const uint16_t* text = points + offsets[label];
    unsigned count = offsets[label + 1] - offsets[label], basic = 0;
    for (unsigned i = 0; i < count; ++i) basic += text[i] < 128;
    unsigned length = basic + (basic && basic < count), current = 128, delta = 0, bias = 72;
    for (unsigned handled = basic; handled < count; ++delta, ++current) {
        unsigned least = 0xffff;
        for (unsigned i = 0; i < count; ++i)
            if (text[i] >= current) least = min(least, unsigned(text[i]));
        delta += (least - current) * (handled + 1);
        current = least;
        for (unsigned i = 0; i < count; ++i) {
            delta += text[i] < current;
            if (text[i] != current) continue;
            for (unsigned rest = delta, k = 36;; k += 36) {
                unsigned threshold = k <= bias ? 1 : min(k - bias, 26u);
                ++length;
                if (rest < threshold) break;
                rest = (rest - threshold) / (36 - threshold);
            }
            delta = handled == basic ? delta / 700 : delta / 2;
            delta += delta / ++handled;
            for (bias = 0; delta > 455; bias += 36) delta /= 35;
            bias += 36 * delta / (delta + 38);
            delta = 0;
        }
    }
    lengths[label] = length + 4 < label_slot ? int(length) : -1;
}

// Settles each party's shared expenses: the largest debtor pays the largest creditor until nobody owes.
__global__ void settle_expenses(const int* paid, const int* offsets, int* payments, long long* moved, int parties) {
    int party = thread_index();
    if (party >= parties) return;
    int first = offsets[party], members = offsets[party + 1] - first, total = 0, balance[largest_party];
    for (int i = 0; i < members; ++i) total += balance[i] = paid[first + i];
    int share = total / members, made = 0;
    for (int i = 0; i < members; ++i) balance[i] -= share;
    long long cents = 0;
    for (; made < members; ++made) {
        int credit = 0, debt = 0, creditor = 0, debtor = 0;
        for (int i = 0; i < members; ++i) {
            if (balance[i] > credit) credit = balance[i], creditor = i;
            if (balance[i] < debt) debt = balance[i], debtor = i;
        }
        int amount = min(credit, -debt);
        if (!amount) break;
        balance[creditor] = credit - amount;
        balance[debtor] = debt + amount;
        cents += amount;
    }
    payments[party] = made;
    moved[party] = cents;
}

// Marks each unit's hexagon and its six neighbours with the unit's faction, and notes whether others were there.
__global__ void claim_control_zones(const int* places, const int* factions, unsigned* map, uint8_t* contested,
                                    int units, int side) {
    int unit = thread_index();
    if (unit >= units) return;
    int column = places[unit] % side, row = places[unit] / side;
    unsigned mine = 1u << factions[unit], seen = 0;
    for (int down = -1; down <= 1; ++down)
        for (int across = max(-1, -1 - down); across <= min(1, 1 - down); ++across) {
            int x = column + across, y = row + down;
            if (x >= 0 && x < side && y >= 0 && y < side) seen |= atomicOr(&map[y * side + x], mine);
        }
    contested[unit] = (seen & ~mine) != 0;
}

// Reserves the rows that a batch of transactions writes: the newest epoch, then the lowest transaction, wins.
__global__ void reserve_written_rows(const int* rows, const int* offsets, unsigned long long* reservations,
                                     uint8_t* aborted, int transactions, unsigned epoch) {
    int transaction = thread_index();
    if (transaction >= transactions) return;
    unsigned long long claim = (unsigned long long)epoch << 32 | ~unsigned(transaction);
    bool lost = false;
    for (int i = offsets[transaction], end = offsets[transaction + 1]; i < end && !lost; ++i)
        lost = atomicMax(&reservations[rows[i]], claim) > claim;
    aborted[transaction] = lost;
}

// Routes each flow through a 48-port fat tree by its hash, and adds its bytes to the links between switches.
__global__ void load_fat_tree_links(const int4* flows, unsigned long long* links, int count) {
    constexpr int half = 24, tier = 48 * half * half;
    for (int i = thread_index(); i < count; i += thread_count()) {
        int4 flow = flows[i];
        int from = flow.x / half, to = flow.y / half;
        if (from == to) continue;
        unsigned hash = (flow.x * 0x9e3779b1u ^ flow.y * 0x85ebca6bu ^ flow.z) * 0xc2b2ae35u;
        int middle = (hash >> 20) % half, core = (hash >> 8) % half;
        unsigned long long bytes = flow.w;
        atomicAdd(&links[from * half + middle], bytes);
        atomicAdd(&links[tier + to * half + middle], bytes);
        if (from / half == to / half) continue;
        atomicAdd(&links[2 * tier + (from / half * half + middle) * half + core], bytes);
        atomicAdd(&links[3 * tier + (to / half * half + middle) * half + core], bytes);
    }
}

// Finds the best category of poker hand at each table, whose record is five shared cards and two for each seat.
__global__ void judge_showdowns(const uint8_t* deals, uint16_t* best_hands, int tables, int seats) {
    int table = thread_index();
    if (table >= tables) return;
    const uint8_t* cards = deals + table * (5 + 2 * seats);
    int best = 0;
    for (int seat = 0; seat < seats; ++seat) {
        unsigned once = 0, twice = 0, thrice = 0, four = 0, suits = 0;
        for (int i = 0; i < 7; ++i) {
            unsigned card = cards[i < 5 ? i : i + 2 * seat], rank = 2u << (card >> 2);
            four |= thrice & rank;
            thrice |= twice & rank;
            twice |= once & rank;
            once |= rank;
            suits += 1u << 4 * (card & 3);
        }
        unsigned run = once | once >> 13;
        int category = min(__popc(twice), 2);
        if (thrice) category = 3;
        if (run & run >> 1 & run >> 2 & run >> 3 & run >> 4) category = 4;
        if ((suits + 0x3333) & 0x8888) category = 5;
        if (thrice && __popc(twice) > 1) category = 6;
        if (four) category = 7;
        best = max(best, category << 8 | (31 - __clz(twice ? twice : once)) << 4 | seat);
    }
    best_hands[table] = uint16_t(best);
}

// Gives each fixed-width sentence its Flesch reading ease, taking a run of vowels as a syllable.
__global__ void score_reading_ease(const uint8_t* text, float* scores, int sentences, int width) {
    int sentence = thread_index();
    if (sentence >= sentences) return;
    const uint8_t* line = text + sentence * width;
    int words = 0, syllables = 0;
    bool in_word = false, in_vowels = false;
    for (int i = 0; i < width; ++i) {
        unsigned place = (line[i] | 32) - 'a';
        bool letter = place < 26, vowel = letter && (0x1104111u >> place & 1);
        words += letter && !in_word;
        syllables += vowel && !in_vowels;
        in_word = letter;
        in_vowels = vowel;
    }
    scores[sentence] = 206.835f - 1.015f * words - 84.6f * syllables / max(words, 1);
}

// Computes the Gini coefficient of each office's salaries from all their pairwise gaps.
__global__ void measure_pay_gaps(const float* salaries, float* coefficients, int offices, int staff) {
    int office = thread_index();
    if (office >= offices) return;
    const float* row = salaries + office * staff;
    float gaps = 0, total = 0;
    for (int i = 0; i < staff; ++i) {
        float own = row[i];
        total += own;
        for (int j = 0; j < i; ++j) gaps += fabsf(own - row[j]);
    }
    coefficients[office] = gaps / (staff * total);
}

__device__ unsigned long long spread_bits(unsigned value) {
    unsigned long long bits = value;
    bits = (bits | bits << 16) & 0x0000ffff0000ffffull;
    bits = (bits | bits << 8) & 0x00ff00ff00ff00ffull;
    bits = (bits | bits << 4) & 0x0f0f0f0f0f0f0f0full;
    bits = (bits | bits << 2) & 0x3333333333333333ull;
    return (bits | bits << 1) & 0x5555555555555555ull;
}

// Interleaves the bits of two float columns, made sortable, into the key that a table is clustered by.
__global__ void make_clustering_keys(const float* first, const float* second, unsigned long long* keys, int rows) {
    for (int row = thread_index(); row < rows; row += thread_count()) {
        int a = __float_as_int(first[row]), b = __float_as_int(second[row]);
        keys[row] = spread_bits(a ^ (a >> 31 | 0x80000000u)) << 1 | spread_bits(b ^ (b >> 31 | 0x80000000u));
    }
}

struct Candle {
    double open, high, low, close, average, volume;
};

// Folds a fixed number of trades into one candlestick per warp.
__global__ void build_candles(const double* prices, const float* sizes, Candle* candles, int bars, int trades) {
    int bar = thread_index() / 32, lane = threadIdx.x % 32;
    if (bar >= bars) return;
    int first = bar * trades;
    double high = 0, low = 1e300, turnover = 0;
    float volume = 0;
    for (int i = first + lane; i < first + trades; i += 32) {
        double price = prices[i];
        high = price > high ? price : high;
        low = price < low ? price : low;
        turnover += price * sizes[i];
        volume += sizes[i];
    }
    for (int distance = 16; distance; distance /= 2) {
        high = fmax(high, __shfl_down_sync(~0u, high, distance));
        low = fmin(low, __shfl_down_sync(~0u, low, distance));
        turnover += __shfl_down_sync(~0u, turnover, distance);
    }
    volume = warp_sum(volume);
    if (lane == 0) candles[bar] = {prices[first], high, low, prices[first + trades - 1], turnover / volume, volume};
}

// Computes Kendall's tau between a share's daily returns and the index's, one share per block.
__global__ void __launch_bounds__(trading_days) correlate_ranks(const float* shares, const float* index, float* taus) {
    __shared__ float2 days[trading_days * 3 / 2];
    __shared__ float partial[32];
    int day = threadIdx.x, agreeing = 0;
    float2 own = make_float2(shares[blockIdx.x * trading_days + day], index[day]);
    days[day] = own;
    if (day < trading_days / 2) days[trading_days + day] = own;
    __syncthreads();
    int partners = trading_days / 2 - (day >= trading_days / 2);
    for (int ahead = 1; ahead <= partners; ++ahead) {
        float2 other = days[day + ahead];
        agreeing += (own.x - other.x) * (own.y - other.y) > 0;
    }
    float sum = warp_sum(float(agreeing));
    if (day % 32 == 0) partial[day / 32] = sum;
    __syncthreads();
    if (day >= 32) return;
    sum = warp_sum(partial[day]);
    if (day == 0) taus[blockIdx.x] = 4 * sum / (trading_days * (trading_days - 1)) - 1;
}

}  // namespace

CASE(mancala_random_playouts) {
    constexpr int games = 300 * 64;
    Buffer<int> seeds(random_integers(games, 1u << 31, 11)), leads(games);
    play_mancala<<<games / 64, 64>>>(seeds, leads, 48);
}

CASE(myers_hunk_diffs) {
    constexpr int hunks = 22000;
    std::vector<int> old_lines = random_integers(hunks * diff_lines, 1 << 30, 12), new_lines = old_lines;
    std::mt19937 next(13);
    for (int hunk = 0; hunk < hunks; ++hunk) {
        int* lines = &new_lines[hunk * diff_lines];
        for (int edits = next() % 7; edits; --edits) {
            int at = next() % diff_lines;
            if (next() % 2) std::copy_backward(lines + at, lines + diff_lines - 1, lines + diff_lines);
            lines[at] = next() >> 2;
        }
    }
    Buffer<int> before(old_lines), after(new_lines), distances(hunks);
    diff_hunks<<<blocks_for(hunks, 32), 32>>>(before, after, distances, hunks);
}

CASE(punycode_label_lengths) {
    constexpr int labels = 25000;
    std::vector<int> starts = ragged_offsets(labels, 3, 10, 14);
    std::vector<uint16_t> text(starts.back());
    std::mt19937 next(15);
    for (int label = 0; label < labels; ++label) {
        int script = next() % 8;
        for (int i = starts[label]; i < starts[label + 1]; ++i) {
            if (script == 0) text[i] = 0x4e00 + next() % 6000;
            else if (script < 3) text[i] = 0x430 + next() % 32;
            else text[i] = next() % 5 ? 'a' + next() % 26 : 0xe0 + next() % 23;
        }
    }
    Buffer<uint16_t> points(text);
    Buffer<int> offsets(starts), lengths(labels);
    measure_punycode<<<blocks_for(labels, 96), 96>>>(points, offsets, lengths, labels);
}

CASE(shared_expense_settlements) {
    constexpr int parties = 70000;
    std::vector<int> starts = ragged_offsets(parties, 2, largest_party, 16);
    Buffer<int> paid(random_integers(starts.back(), 50000, 17)), offsets(starts), payments(parties);
    Buffer<long long> moved(parties);
    settle_expenses<<<blocks_for(parties, 192), 192>>>(paid, offsets, payments, moved, parties);
}

CASE(hex_map_control_zones) {
    constexpr int units = 84000, side = 4500;
    Buffer<int> places(random_integers(units, side * side, 18)), factions(random_integers(units, 12, 19));
    Buffer<unsigned> map(side * side, Zeros{});
    Buffer<uint8_t> contested(units);
    claim_control_zones<<<blocks_for(units, 128), 128>>>(places, factions, map, contested, units, side);
}

CASE(transaction_write_reservations) {
    constexpr int transactions = 80000, table_rows = 9000000;
    std::vector<int> starts = ragged_offsets(transactions, 4, 10, 20);
    Buffer<int> rows(random_integers(starts.back(), table_rows, 21)), offsets(starts);
    Buffer<unsigned long long> reservations(table_rows, Zeros{});
    Buffer<uint8_t> aborted(transactions);
    reserve_written_rows<<<blocks_for(transactions), 256>>>(rows, offsets, reservations, aborted, transactions, 3);
}

CASE(fat_tree_link_loads) {
    constexpr int count = 148000, hosts = 48 * 24 * 24;
    std::vector<int4> made(count);
    std::mt19937 next(22);
    for (int4& flow : made) {
        flow.x = next() % hosts;
        flow.y = next() % 4 ? next() % hosts : next() % 48;  // A quarter go to the two storage racks.
        flow.z = next() >> 1;
        flow.w = 64 + next() % 1000000;
    }
    Buffer<int4> flows(made);
    Buffer<unsigned long long> links(4 * hosts, Zeros{});
    load_fat_tree_links<<<132, 512>>>(flows, links, count);
}

CASE(poker_showdowns_23_bytes) {
    constexpr int tables = 400000, seats = 9, dealt = 5 + 2 * seats;
    std::vector<uint8_t> deck(52), pattern;
    for (int card = 0; card < 52; ++card) deck[card] = card;
    std::mt19937 next(23);
    for (int table = 0; table < 5003; ++table)
        for (int i = 0; i < dealt; ++i) {
            std::swap(deck[i], deck[i + next() % (52 - i)]);
            pattern.push_back(deck[i]);
        }
    Buffer<uint8_t> deals(repeated(pattern, tables * dealt));
    Buffer<uint16_t> best_hands(tables);
    judge_showdowns<<<blocks_for(tables, 320), 320>>>(deals, best_hands, tables, seats);
}

CASE(reading_ease_79_bytes) {
    constexpr int sentences = 260000, width = 79;
    const char letters[] = "      eeeetttaaooiinnsshhrrdlcumwfgypb,";
    std::vector<uint8_t> pattern;
    for (int pick : random_integers(200003, sizeof letters - 1, 24)) pattern.push_back(letters[pick]);
    Buffer<uint8_t> text(repeated(pattern, sentences * width));
    Buffer<float> scores(sentences);
    score_reading_ease<<<blocks_for(sentences, 768), 768>>>(text, scores, sentences, width);
}

CASE(payroll_gini_38_salaries) {
    constexpr int offices = 90000, staff = 38;
    Buffer<float> salaries(offices * staff, Noise{}), coefficients(offices);
    measure_pay_gaps<<<blocks_for(offices, 160), 160>>>(salaries, coefficients, offices, staff);
}

CASE(z_order_clustering_keys) {
    constexpr int rows = 4200000;
    Buffer<float> first(rows, Noise{}), second(rows, Noise{});
    Buffer<unsigned long long> keys(rows);
    make_clustering_keys<<<2112, 384>>>(first, second, keys, rows);
}

CASE(tick_candlesticks) {
    constexpr int bars = 15000, trades = 400;
    Buffer<double> prices(bars * trades, Noise{});
    Buffer<float> sizes(bars * trades, Noise{});
    Buffer<Candle> candles(bars);
    build_candles<<<blocks_for(bars * 32, 256), 256>>>(prices, sizes, candles, bars, trades);
}

CASE(kendall_tau_against_index) {
    constexpr int count = 104;
    Buffer<float> returns((count + 1) * trading_days, Noise{}), taus(count);
    const float* index = returns;
    correlate_ranks<<<count, trading_days>>>(index + trading_days, index, taus);
}
