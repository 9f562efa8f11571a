// Blind cases from data processing, graphs, text, databases, business and logistics.
#include "../harness.cuh"

namespace {

// Values from low to high inclusive. Long columns repeat with a prime period, so that they are quick to make.
template <typename T>
std::vector<T> column_of(size_t count, int low, int high, uint32_t seed) {
    const std::vector<int> drawn = random_integers(std::min<size_t>(count, 262139), high - low + 1, seed);
    std::vector<T> values;
    values.reserve(count);
    for (int value : drawn) values.push_back(T(low + value));
    values.resize(count);
    for (size_t done = drawn.size(); done < count; done += drawn.size())
        std::copy_n(values.begin(), std::min(drawn.size(), count - done), values.begin() + done);
    return values;
}

// Characters drawn evenly from an alphabet.
std::vector<char> text_of(size_t count, const std::string& alphabet, uint32_t seed) {
    std::vector<char> text = column_of<char>(count, 0, int(alphabet.size()) - 1, seed);
    for (char& letter : text) letter = alphabet[letter];
    return text;
}

// Offsets of lists whose lengths run from shortest to longest, most of them short.
std::vector<int> ragged_starts(int lists, int shortest, int longest, uint32_t seed) {
    std::vector<int> starts{0};
    for (int draw : random_integers(lists, 1001, seed))
        starts.push_back(starts.back() + shortest + draw * draw * (longest - shortest) / 1000000);
    return starts;
}

// Cost of goods sold for each product: every sale draws on the oldest purchase lots still in stock.
__global__ void cost_sales_first_in_first_out(const int* lot_starts, const int* lot_units, const int* lot_cents,
                                              const int* sale_starts, const short* sale_units, long long* cost,
                                              int* unfilled, int products) {
    const int product = thread_index();
    if (product >= products) return;
    int lot = lot_starts[product], left = 0, price = 0, missing = 0;
    const int lots_end = lot_starts[product + 1], sales_end = sale_starts[product + 1];
    long long total = 0;
    for (int sale = sale_starts[product]; sale < sales_end; ++sale) {
        int wanted = sale_units[sale];
        while (wanted > left && lot < lots_end) {
            total += (long long)left * price;
            wanted -= left;
            left = lot_units[lot];
            price = lot_cents[lot++];
        }
        const int taken = min(wanted, left);
        total += (long long)taken * price;
        left -= taken;
        missing += wanted - taken;
    }
    cost[product] = total;
    unfilled[product] = missing;
}

// Matches each path against a pattern with * and ?, backing up to the latest star after a mismatch.
__global__ void match_paths_to_glob(const char* text, const int* starts, const char* pattern, bool* matched,
                                    int paths) {
    const int path = thread_index();
    if (path >= paths) return;
    int at = starts[path], step = 0, star = -1, resume = 0;
    const int end = starts[path + 1];
    while (at < end) {
        const char wanted = pattern[step];
        if (wanted == '*') {
            star = ++step;
            resume = at;
        } else if (wanted == '?' || wanted == text[at]) {
            ++step;
            ++at;
        } else if (star >= 0) {
            step = star;
            at = ++resume;
        } else {
            break;
        }
    }
    while (pattern[step] == '*') ++step;
    matched[path] = at == end && pattern[step] == 0;
}

// Shares each product's scarce units among the shops, one at a time, by the highest-averages rule.
constexpr int SHOPS = 6;
__global__ void ration_by_highest_averages(const int* stock, const int* demand, short* allotted, int products) {
    const int product = thread_index();
    if (product >= products) return;
    int asked[SHOPS], given[SHOPS] = {};
    for (int shop = 0; shop < SHOPS; ++shop) asked[shop] = demand[shop * products + product];
    for (int units = stock[product]; units > 0; --units) {
        int best = 0, best_asked = asked[0], best_divisor = given[0] + 1;
        for (int shop = 1; shop < SHOPS; ++shop) {
            if (asked[shop] * best_divisor > best_asked * (given[shop] + 1)) {
                best = shop;
                best_asked = asked[shop];
                best_divisor = given[shop] + 1;
            }
        }
        for (int shop = 0; shop < SHOPS; ++shop) given[shop] += shop == best;
    }
    for (int shop = 0; shop < SHOPS; ++shop) allotted[shop * products + product] = short(given[shop]);
}

// One round of label propagation: each vertex joins the commonest community among its neighbours.
constexpr int MOST_NEIGHBOURS = 44;
__global__ void adopt_commonest_community(const int* starts, const int* neighbours, const int* community,
                                          int* adopted, int vertices) {
    const int vertex = thread_index();
    if (vertex >= vertices) return;
    int labels[MOST_NEIGHBOURS], votes[MOST_NEIGHBOURS], distinct = 0, best = community[vertex], best_votes = 0;
    for (int edge = starts[vertex]; edge < starts[vertex + 1]; ++edge) {
        const int label = community[neighbours[edge]];
        int slot = 0;
        while (slot < distinct && labels[slot] != label) ++slot;
        if (slot == distinct) {
            labels[distinct] = label;
            votes[distinct++] = 0;
        }
        const int count = ++votes[slot];
        if (count > best_votes || (count == best_votes && label < best)) {
            best = label;
            best_votes = count;
        }
    }
    adopted[vertex] = best;
}

// Adds each purchase in an event log to the cell for its buyer's sign-up day and age in weeks.
constexpr int COHORT_WEEKS = 105;
__global__ void add_purchases_to_cohorts(const uint8_t* kind, const short* joined_day, const short* event_day,
                                         const int* cents, unsigned long long* revenue, int events) {
    for (int event = thread_index(); event < events; event += thread_count()) {
        if (kind[event] != 0) continue;
        const int joined = joined_day[event], age = event_day[event] - joined;
        if (age < 0 || age >= 7 * COHORT_WEEKS) continue;
        atomicAdd(&revenue[joined * COHORT_WEEKS + age / 7], (unsigned long long)cents[event]);
    }
}

// One edge-parallel forward level of Brandes's betweenness: passes shortest-path counts to the next level.
__global__ void push_shortest_path_counts(const int* from, const int* to, int* depth, unsigned* paths, int level,
                                          int edges) {
    const int edge = thread_index();
    if (edge >= edges) return;
    const int source = from[edge];
    if (depth[source] != level) return;
    const int target = to[edge], before = atomicCAS(&depth[target], -1, level + 1);
    if (before == -1 || before == level + 1) atomicAdd(&paths[target], paths[source]);
}

// Checks that postcode determines town in recently changed rows, and marks the postcodes where it does not.
__global__ void find_dependency_violations(const long long* changed_at, const int* postcode, const int* town,
                                           int* first_town, unsigned* violated, long long since, int rows) {
    for (int row = thread_index(); row < rows; row += thread_count()) {
        if (changed_at[row] < since) continue;
        const int key = postcode[row], value = town[row], seen = atomicCAS(&first_town[key], 0, value);
        if (seen != 0 && seen != value) atomicOr(&violated[key / 32], 1u << key % 32);
    }
}

// A phonetic key of up to eight Soundex digits for each fixed-width name.
constexpr int NAME_BYTES = 43;
__global__ void encode_names_by_sound(const char* names, unsigned* keys, int count) {
    __shared__ uint8_t digit_of[26];
    if (threadIdx.x < 26) digit_of[threadIdx.x] = "01230120022455012623010202"[threadIdx.x] - '0';
    __syncthreads();
    const int person = thread_index();
    if (person >= count) return;
    const char* name = names + person * NAME_BYTES;
    unsigned key = 0, previous = 0;
    for (int at = 0; at < NAME_BYTES; ++at) {
        const unsigned letter = name[at] - 'a', digit = letter < 26 ? digit_of[letter] : 0;
        if (digit != 0 && digit != previous && key < 1u << 28) key = key << 4 | digit;
        previous = digit;
    }
    keys[person] = key;
}

// Tunes Holt's smoothing on each product's weekly sales, and forecasts the next week with the best weight.
constexpr int SALES_WEEKS = 57;
__global__ void forecast_with_best_smoothing(const float* sales, float* forecast, int weights, int products) {
    const int product = thread_index();
    if (product >= products) return;
    const float* row = sales + product * SALES_WEEKS;
    float least_error = 1e30f, best = 0;
    for (int trial = 1; trial <= weights; ++trial) {
        const float alpha = float(trial) / float(weights + 1);
        float level = row[0], trend = 0, error = 0;
        for (int week = 1; week < SALES_WEEKS; ++week) {
            const float miss = row[week] - (level + trend);
            error += miss * miss;
            level += trend + alpha * miss;
            trend += 0.1f * alpha * miss;
        }
        if (error < least_error) {
            least_error = error;
            best = level + trend;
        }
    }
    forecast[product] = best;
}

// Wagner-Whitin lot sizing: the cheapest total of set-up and holding costs for each part's planned demand.
constexpr int PLAN_PERIODS = 15;
struct PartPlan {
    double setup_cost, holding_cost, demand[PLAN_PERIODS];
};
__global__ void size_production_lots(const PartPlan* plans, double* cheapest, int periods, int parts) {
    const int part = thread_index();
    if (part >= parts) return;
    const PartPlan& plan = plans[part];
    double best[PLAN_PERIODS + 1];
    best[0] = 0;
    for (int last = 0; last < periods; ++last) {
        double carried = 0, holding = 0, least = 1e300;
        for (int order = last; order >= 0; --order) {
            holding += plan.holding_cost * carried;
            carried += plan.demand[order];
            least = fmin(least, best[order] + plan.setup_cost + holding);
        }
        best[last + 1] = least;
    }
    cheapest[part] = best[periods];
}

// A warp counts a CSV chunk's line ends, both for a start outside quotes and for a start inside them.
constexpr int CHUNK_BYTES = 2048;
__global__ void count_rows_by_quote_parity(const char* text, int3* summaries, int chunks) {
    const int chunk = thread_index() / 32, lane = threadIdx.x % 32;
    if (chunk >= chunks) return;
    int parity = 0, outside = 0, inside = 0;
    for (int at = 0; at < CHUNK_BYTES; at += 32) {
        const char letter = text[chunk * CHUNK_BYTES + at + lane];
        const unsigned quotes = __ballot_sync(~0u, letter == '"');
        const int quoted = (parity + __popc(quotes & ((1u << lane) - 1))) & 1;
        outside += letter == '\n' && !quoted;
        inside += letter == '\n' && quoted;
        parity ^= __popc(quotes) & 1;
    }
    outside = __reduce_add_sync(~0u, outside);
    inside = __reduce_add_sync(~0u, inside);
    if (lane == 0) summaries[chunk] = make_int3(outside, inside, parity);
}

// For each shipment, counts the sailings that fit its time window, with the timetable tiled in shared memory.
constexpr int SAILING_TILE = 160;
__global__ void join_shipments_to_sailings(const int* ready, const int* due, const int* departs, const int* arrives,
                                           int* options, int shipments, int sailings) {
    __shared__ int2 tile[SAILING_TILE];
    const int shipment = thread_index();
    const bool active = shipment < shipments;
    const int earliest = active ? ready[shipment] : 0, latest = active ? due[shipment] : 0;
    int count = 0;
    for (int first = 0; first < sailings; first += SAILING_TILE) {
        const int mine = first + threadIdx.x;
        tile[threadIdx.x] = mine < sailings ? make_int2(departs[mine], arrives[mine]) : make_int2(-1, 0);
        __syncthreads();
        for (int at = 0; at < SAILING_TILE; ++at) count += tile[at].x >= earliest && tile[at].y <= latest;
        __syncthreads();
    }
    if (active) options[shipment] = count;
}

// Landed cost of each import line in home currency: goods, freight by chargeable weight, and duty.
__global__ void price_landed_imports(const double* invoice, const uint8_t* currency, const double* exchange_rate,
                                     const float4* size_and_weight, const uint16_t* duty_points, double* landed,
                                     int lines) {
    const int line = thread_index();
    if (line >= lines) return;
    const float4 box = size_and_weight[line];
    const float chargeable = ceilf(2 * fmaxf(box.w, box.x * box.y * box.z * 167)) / 2;
    const double customs_value = invoice[line] * exchange_rate[currency[line]] + 3.85 * chargeable;
    landed[line] = rint(customs_value * (1 + 1e-4 * duty_points[line]) * 100) * 0.01;
}

}  // namespace

CASE(fifo_inventory_costing) {
    const int products = 45000;
    const std::vector<int> lots = ragged_starts(products, 4, 30, 1), sales = ragged_starts(products, 3, 56, 2);
    Buffer<int> lot_starts(lots), sale_starts(sales), unfilled(products);
    Buffer<int> units(column_of<int>(lots.back(), 10, 90, 3)), cents(column_of<int>(lots.back(), 99, 9999, 4));
    Buffer<short> sold(column_of<short>(sales.back(), 1, 40, 5));
    Buffer<long long> cost(products);
    cost_sales_first_in_first_out<<<blocks_for(products, 128), 128>>>(lot_starts, units, cents, sale_starts, sold,
                                                                      cost, unfilled, products);
}

CASE(glob_path_filter) {
    const int paths = 80000;
    const std::vector<int> offsets = ragged_starts(paths, 14, 130, 6);
    const char glob[] = "*/s*t?a*.c";
    Buffer<char> text(text_of(offsets.back(), "aacdeeilnorsstt_//.", 7));
    Buffer<char> pattern(std::vector<char>(glob, glob + sizeof glob));
    Buffer<int> starts(offsets);
    Buffer<bool> matched(paths);
    match_paths_to_glob<<<blocks_for(paths, 192), 192>>>(text, starts, pattern, matched, paths);
}

CASE(scarce_stock_rationing) {
    const int products = 24000;
    std::vector<int> units = random_integers(products, 64, 8);
    for (int& count : units) count = 2 + count * count / 16;
    Buffer<int> stock(units), demand(column_of<int>(SHOPS * products, 20, 900, 9));
    Buffer<short> allotted(SHOPS * products);
    ration_by_highest_averages<<<blocks_for(products, 32), 32>>>(stock, demand, allotted, products);
}

CASE(community_label_propagation) {
    const int vertices = 32000;
    const std::vector<int> offsets = ragged_starts(vertices, 2, MOST_NEIGHBOURS, 10);
    Buffer<int> starts(offsets), neighbours(random_integers(offsets.back(), vertices, 11));
    Buffer<int> community(random_integers(vertices, 20, 12)), adopted(vertices);
    adopt_commonest_community<<<blocks_for(vertices, 64), 64>>>(starts, neighbours, community, adopted, vertices);
}

CASE(cohort_revenue_grid) {
    const int events = 4000000, days = 730;
    Buffer<uint8_t> kind(column_of<uint8_t>(events, 0, 15, 13));
    Buffer<short> joined(column_of<short>(events, 0, days - 1, 14)), day(column_of<short>(events, 500, 800, 15));
    Buffer<int> cents(column_of<int>(events, 199, 25000, 16));
    Buffer<unsigned long long> revenue(days * COHORT_WEEKS, Zeros{});
    add_purchases_to_cohorts<<<1056, 256>>>(kind, joined, day, cents, revenue, events);
}

CASE(betweenness_path_counts) {
    const int vertices = 300000, degree = 11, edges = vertices * degree, level = 4;
    std::vector<int> sources(edges), depths = random_integers(vertices, 14, 17);
    for (int edge = 0; edge < edges; ++edge) sources[edge] = edge / degree;
    std::vector<unsigned> counts = column_of<unsigned>(vertices, 1, 9, 18);
    for (int vertex = 0; vertex < vertices; ++vertex) {
        depths[vertex] = depths[vertex] == 0 ? level : depths[vertex] == 1 ? level - 1 : -1;
        if (depths[vertex] < 0) counts[vertex] = 0;
    }
    Buffer<int> from(sources), to(column_of<int>(edges, 0, vertices - 1, 19)), depth(depths);
    Buffer<unsigned> paths(counts);
    push_shortest_path_counts<<<blocks_for(edges, 512), 512>>>(from, to, depth, paths, level, edges);
}

CASE(functional_dependency_check) {
    const int rows = 2400000, postcodes = 1 << 19;
    std::vector<int> codes = column_of<int>(rows, 0, postcodes - 1, 20), towns(rows);
    for (int row = 0; row < rows; ++row) {
        codes[row] = (codes[row] + row) % postcodes;
        towns[row] = 1 + codes[row] / 64 + (row % 9 == 0);
    }
    Buffer<long long> changed_at(column_of<long long>(rows, 0, 999999, 21));
    Buffer<int> postcode(codes), town(towns), first_town(postcodes, Zeros{});
    Buffer<unsigned> violated(postcodes / 32, Zeros{});
    find_dependency_violations<<<264, 1024>>>(changed_at, postcode, town, first_town, violated, 820000, rows);
}

CASE(soundex_keys_43_bytes) {
    const int people = 380000;
    Buffer<char> names(text_of(size_t(people) * NAME_BYTES, "aaabcdeeeefghiiijklmnnoooprrsstuuvwy    -", 22));
    Buffer<unsigned> keys(people);
    encode_names_by_sound<<<blocks_for(people, 384), 384>>>(names, keys, people);
}

CASE(holt_forecasts_57_weeks) {
    const int products = 130000;
    Buffer<float> sales(products * SALES_WEEKS, Noise{}), forecast(products);
    forecast_with_best_smoothing<<<blocks_for(products, 96), 96>>>(sales, forecast, 6, products);
}

CASE(lot_sizing_136_byte_plans) {
    const int parts = 150000;
    Buffer<double> plans(parts * sizeof(PartPlan) / sizeof(double), Noise{}), cheapest(parts);
    size_production_lots<<<blocks_for(parts, 128), 128>>>(plans.as<PartPlan>(), cheapest, PLAN_PERIODS, parts);
}

CASE(csv_quoted_row_counts) {
    const int chunks = 7000;
    Buffer<char> text(text_of(size_t(chunks) * CHUNK_BYTES, "0123456789abcdefghilmnoprstu  .,,,,\"\n", 23));
    Buffer<int3> summaries(chunks);
    count_rows_by_quote_parity<<<blocks_for(chunks * 32, 640), 640>>>(text, summaries, chunks);
}

CASE(sailing_window_join) {
    const int shipments = 40000, sailings = 2000;
    const std::vector<int> leaving = column_of<int>(sailings, 0, 2000, 24);
    std::vector<int> landing = column_of<int>(sailings, 200, 900, 25);
    for (int sailing = 0; sailing < sailings; ++sailing) landing[sailing] += leaving[sailing];
    Buffer<int> ready(column_of<int>(shipments, 0, 1200, 26)), due(column_of<int>(shipments, 1400, 2800, 27));
    Buffer<int> departs(leaving), arrives(landing), options(shipments);
    join_shipments_to_sailings<<<blocks_for(shipments, SAILING_TILE), SAILING_TILE>>>(ready, due, departs, arrives,
                                                                                      options, shipments, sailings);
}

CASE(import_landed_costs) {
    const int lines = 2200000, currencies = 24;
    Buffer<double> invoice(lines, Noise{}), exchange_rate(currencies, Noise{}), landed(lines);
    Buffer<uint8_t> currency(column_of<uint8_t>(lines, 0, currencies - 1, 28));
    Buffer<float> boxes(4 * lines, Noise{});
    Buffer<uint16_t> duty_points(column_of<uint16_t>(lines, 0, 1700, 29));
    price_landed_imports<<<blocks_for(lines, 768), 768>>>(invoice, currency, exchange_rate, boxes.as<float4>(),
                                                          duty_points, landed, lines);
}
