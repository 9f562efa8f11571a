// Kernels whose threads loop or branch differently, depending on their data.
#include <cmath>

#include "../harness.cuh"

namespace {

float unit_random(std::mt19937& next) { return float(next() >> 8) / float(1 << 24); }

struct CronSchedule {
    uint64_t minutes;
    uint32_t hours, days;
    uint16_t months, weekdays;
};

// Minutes from the start of 1 March, a Saturday, or -1 for a job that does not fire within a year.
__global__ void find_next_firings(const CronSchedule* schedules, int* firings, int jobs) {
    int job = thread_index();
    if (job >= jobs) return;
    CronSchedule schedule = schedules[job];
    int month = 2, day = 0, weekday = 6, firing = -1;
    for (int elapsed = 0; elapsed < 365; ++elapsed) {
        if ((schedule.months >> month) & (schedule.days >> day) & (schedule.weekdays >> weekday) & 1) {
            firing = (elapsed * 24 + __ffs(schedule.hours) - 1) * 60 + __ffsll(schedule.minutes) - 1;
            break;
        }
        weekday = weekday == 6 ? 0 : weekday + 1;
        int month_length = month == 1 ? 28 : 30 + ((0xad5 >> month) & 1);
        if (++day == month_length) {
            day = 0;
            month = month == 11 ? 0 : month + 1;
        }
    }
    firings[job] = firing;
}

struct Train {
    float position, speed, brake_rate, build_up_seconds;
};
constexpr int track_sections = 4096, most_braking_steps = 400;
constexpr float section_metres = 250, braking_step_seconds = 0.5f;

__global__ void integrate_braking(const Train* trains, const float* gradients, float* distances, int count) {
    int i = thread_index();
    if (i >= count) return;
    Train train = trains[i];
    int section = int(train.position / section_metres);
    float to_next_section = (section + 1) * section_metres - train.position;
    float gradient = gradients[section], speed = train.speed, distance = 0, effort = 0;
    float effort_per_step = braking_step_seconds / train.build_up_seconds;
    for (int step = 0; step < most_braking_steps && speed > 0; ++step) {
        effort = fminf(1, effort + effort_per_step);
        float adhesion_limit = 9.81f * (0.06f + __fdividef(2.1f, speed + 12));
        float resistance = 0.008f + 2e-5f * speed * speed + 9.81f * gradient;
        speed -= (fminf(effort * train.brake_rate, adhesion_limit) + resistance) * braking_step_seconds;
        distance += fmaxf(speed, 0) * braking_step_seconds;
        if (distance > to_next_section) {
            section = min(section + 1, track_sections - 1);
            gradient = gradients[section];
            to_next_section += section_metres;
        }
    }
    distances[i] = distance;
}

// One warp per author.
__global__ void bisect_h_indices(const int* first_paper, const int* citations, int* h_indices, int authors) {
    int author = thread_index() / 32, lane = threadIdx.x % 32;
    if (author >= authors) return;
    int begin = first_paper[author], end = first_paper[author + 1];
    int low = 0, high = end - begin;
    while (low < high) {
        int candidate = (low + high + 1) / 2, cited_enough = 0;
        for (int paper = begin + lane; paper < end; paper += 32) cited_enough += citations[paper] >= candidate;
        if (__reduce_add_sync(~0u, cited_enough) >= candidate) low = candidate;
        else high = candidate - 1;
    }
    if (lane == 0) h_indices[author] = low;
}

constexpr int longest_code = 9, alphabet_size = 45;
struct CanonicalCode {
    int codes_of_length[longest_code + 1];
    char symbols[alphabet_size];
};

__global__ void decode_messages(const CanonicalCode* table, const int* first_word, const uint32_t* words,
                                const int* first_symbol, char* text, int messages) {
    int message = thread_index();
    if (message >= messages) return;
    const uint32_t* input = words + first_word[message];
    uint32_t bits = 0;
    int bits_left = 0;
    for (int at = first_symbol[message], end = first_symbol[message + 1]; at < end; ++at) {
        int code = 0, first_code = 0, rank = 0;
        for (int length = 1; length <= longest_code; ++length) {
            if (bits_left == 0) {
                bits = *input++;
                bits_left = 32;
            }
            code = code * 2 + (bits & 1);
            bits >>= 1;
            --bits_left;
            int count = table->codes_of_length[length];
            if (code - first_code < count) {
                rank += code - first_code;
                break;
            }
            rank += count;
            first_code = (first_code + count) * 2;
        }
        text[at] = table->symbols[rank];
    }
}

struct alignas(16) Part {
    int first_component, components;
    float own_cost, scrap_factor;
};
struct alignas(8) Component {
    int part;
    float quantity;
};
constexpr int assembly_levels = 4, most_components = 5;

__global__ void roll_up_costs(const Part* parts, const Component* components, float* costs, int products) {
    int product = thread_index();
    if (product >= products) return;
    Component pending[assembly_levels * most_components];
    int depth = 0;
    pending[depth++] = {product, 1};
    float cost = 0;
    while (depth > 0) {
        Component needed = pending[--depth];
        Part part = parts[needed.part];
        float quantity = needed.quantity * part.scrap_factor;
        cost += quantity * part.own_cost;
        for (int i = 0; i < part.components; ++i) {
            Component child = components[part.first_component + i];
            pending[depth++] = {child.part, child.quantity * quantity};
        }
    }
    costs[product] = cost;
}

__device__ bool right_of_edge(float2 from, float2 to, float2 point) {
    return (to.x - from.x) * (point.y - from.y) < (to.y - from.y) * (point.x - from.x);
}

// Each drifter walks from the triangle it was last seen in. One that leaves the mesh gets -1.
__global__ void locate_drifters(const float2* vertices, const int4* corners, const int* neighbours,
                                const float2* positions, int* triangles, int drifters) {
    int drifter = thread_index();
    if (drifter >= drifters) return;
    float2 point = positions[drifter];
    int triangle = triangles[drifter];
    for (int step = 0; step < 96 && triangle >= 0; ++step) {
        int4 corner = corners[triangle];
        float2 a = vertices[corner.x], b = vertices[corner.y], c = vertices[corner.z];
        int edge;
        if (right_of_edge(a, b, point)) edge = 0;
        else if (right_of_edge(b, c, point)) edge = 1;
        else if (right_of_edge(c, a, point)) edge = 2;
        else break;
        triangle = neighbours[3 * triangle + edge];
    }
    triangles[drifter] = triangle;
}

// Layers are stored top first, one plane of cells each.
__global__ void route_meltwater(const int* layer_counts, const float* surface_melt, float* ice, float* cold_content,
                                float* runoff, int cells) {
    int cell = thread_index();
    if (cell >= cells) return;
    float water = 4 * surface_melt[cell];
    for (int layer = 0, layers = layer_counts[cell]; layer < layers && water > 0; ++layer) {
        int at = layer * cells + cell;
        float mass = ice[at], cold = cold_content[at];
        if (cold > 1.1f) {
            float refrozen = fminf(water, 1.5f * (cold - 1.1f));
            water -= refrozen;
            ice[at] = mass + refrozen;
            cold_content[at] = cold - refrozen / 1.5f;
        } else if (mass < 1.3f) {
            water -= 0.12f * mass * __expf(-0.6f * mass);
        }
    }
    runoff[cell] = fmaxf(water, 0);
}

}  // namespace

CASE(cron_next_firings) {
    const int jobs = 26000;
    std::mt19937 next(11);
    std::vector<CronSchedule> schedules(jobs);
    for (CronSchedule& schedule : schedules) {
        schedule = {1ull << next() % 60, 1u << next() % 24, ~0u, 0xfff, 0x7f};
        int kind = next() % 100;
        if (kind >= 45 && kind < 70) schedule.weekdays = 1 << next() % 7;
        if (kind >= 70) schedule.days = 1u << next() % 31;
        if (kind >= 90) schedule.months = 0x249 << next() % 3;
        if (kind >= 97) schedule.months = 1 << next() % 12;
    }
    Buffer<CronSchedule> device_schedules(schedules);
    Buffer<int> firings(jobs);
    find_next_firings<<<blocks_for(jobs, 128), 128>>>(device_schedules, firings, jobs);
}

CASE(train_braking_distances) {
    const int count = 18000;
    std::mt19937 next(12);
    std::vector<float> gradients(track_sections);
    for (float& gradient : gradients) gradient = 0.02f * (unit_random(next) - 0.5f);
    std::vector<Train> trains(count);
    for (Train& train : trains) {
        float position = unit_random(next) * 4000 * section_metres, pace = unit_random(next);
        int kind = next() % 10;
        if (kind < 7) train = {position, 10 + 35 * pace, 0.9f, 2};
        else if (kind < 9) train = {position, 12 + 16 * pace, 0.3f, 18};
        else train = {position, 45 + 38 * pace, 0.7f, 3};
    }
    Buffer<Train> device_trains(trains);
    Buffer<float> device_gradients(gradients), distances(count);
    integrate_braking<<<blocks_for(count, 96), 96>>>(device_trains, device_gradients, distances, count);
}

CASE(author_h_indices) {
    const int authors = 10000;
    std::mt19937 next(13);
    std::vector<int> first_paper{0}, citations;
    for (int author = 0; author < authors; ++author) {
        int papers = 2 + int(1800 * std::pow(unit_random(next), 12.0f));
        for (int paper = 0; paper < papers; ++paper) citations.push_back(int(6 / (unit_random(next) + 0.002f)) - 5);
        first_paper.push_back(int(citations.size()));
    }
    Buffer<int> device_first_paper(first_paper), device_citations(citations), h_indices(authors);
    bisect_h_indices<<<blocks_for(32 * authors), 256>>>(device_first_paper, device_citations, h_indices, authors);
}

CASE(huffman_pager_messages) {
    const int messages = 14000;
    // The code is complete, so any bits decode.
    std::vector<CanonicalCode> table{{{0, 0, 1, 2, 3, 4, 5, 6, 8, 16}, {}}};
    std::copy_n(" etaoinshrdlcumwfgypbvkjxqz0123456789.,:-/?!#", alphabet_size, table[0].symbols);
    std::mt19937 next(14);
    std::vector<int> first_word, first_symbol{0};
    std::vector<uint32_t> words;
    for (int message = 0; message < messages; ++message) {
        int symbols = 8 + int(40 * std::pow(unit_random(next), 2.0f));
        first_word.push_back(int(words.size()));
        first_symbol.push_back(first_symbol.back() + symbols);
        for (int bit = 0; bit < symbols * longest_code; bit += 32) words.push_back(next());
    }
    Buffer<CanonicalCode> device_table(table);
    Buffer<int> device_first_word(first_word), device_first_symbol(first_symbol);
    Buffer<uint32_t> device_words(words);
    Buffer<char> text(first_symbol.back());
    decode_messages<<<blocks_for(messages, 64), 64>>>(device_table, device_first_word, device_words,
                                                      device_first_symbol, text, messages);
}

CASE(bill_of_materials_costs) {
    const int per_level = 12000, first_purchased = assembly_levels * per_level;
    std::mt19937 next(15);
    std::vector<Part> parts;
    std::vector<Component> components;
    for (int id = 0; id < first_purchased + per_level; ++id) {
        int count = id < first_purchased ? 2 + next() % (most_components - 1) : 0;
        parts.push_back({int(components.size()), count, 0.1f + 5 * unit_random(next), 1.02f});
        for (int i = 0; i < count; ++i) {
            int first_choice = next() % 100 < 33 ? (id / per_level + 1) * per_level : first_purchased;
            components.push_back({first_choice + int(next() % per_level), float(1 + next() % 4)});
        }
    }
    Buffer<Part> device_parts(parts);
    Buffer<Component> device_components(components);
    Buffer<float> costs(per_level);
    roll_up_costs<<<blocks_for(per_level, 64), 64>>>(device_parts, device_components, costs, per_level);
}

CASE(drifter_triangle_walks) {
    const int side = 240, drifters = 36000;
    std::mt19937 next(16);
    std::vector<float2> vertices, positions;
    std::vector<int4> corners;
    std::vector<int> neighbours, triangles;
    for (int y = 0; y <= side; ++y)
        for (int x = 0; x <= side; ++x)
            vertices.push_back({x + 0.3f * unit_random(next), y + 0.3f * unit_random(next)});
    auto triangle_at = [&](int x, int y, int upper) {
        return x < 0 || y < 0 || x >= side || y >= side ? -1 : 2 * (y * side + x) + upper;
    };
    for (int y = 0; y < side; ++y)
        for (int x = 0; x < side; ++x) {
            int below = y * (side + 1) + x, above = below + side + 1;
            corners.push_back({below, below + 1, above + 1, 0});
            corners.push_back({below, above + 1, above, 0});
            neighbours.insert(neighbours.end(),
                              {triangle_at(x, y - 1, 1), triangle_at(x + 1, y, 1), triangle_at(x, y, 1),
                               triangle_at(x, y, 0), triangle_at(x, y + 1, 0), triangle_at(x - 1, y, 0)});
        }
    for (int drifter = 0; drifter < drifters; ++drifter) {
        int x = next() % side, y = next() % side;
        float reach = 1 + 26 * std::pow(unit_random(next), 4.0f);
        triangles.push_back(triangle_at(x, y, 0));
        positions.push_back({x + 0.7f + reach * (unit_random(next) - 0.5f),
                             y + 0.4f + reach * (unit_random(next) - 0.5f)});
    }
    Buffer<float2> device_vertices(vertices), device_positions(positions);
    Buffer<int4> device_corners(corners);
    Buffer<int> device_neighbours(neighbours), device_triangles(triangles);
    locate_drifters<<<blocks_for(drifters, 160), 160>>>(device_vertices, device_corners, device_neighbours,
                                                        device_positions, device_triangles, drifters);
}

CASE(snowpack_meltwater_routing) {
    const int width = 410, height = 290, cells = width * height, most_layers = 30;
    std::vector<int> layer_counts = random_integers(cells, 9, 17);
    for (int cell = 0; cell < cells; ++cell) {
        float relief = std::sin(0.031f * (cell % width)) * std::cos(0.023f * (cell / width));
        layer_counts[cell] = std::clamp(layer_counts[cell] + int(7 + 18 * relief), 0, most_layers);
    }
    Buffer<int> device_layer_counts(layer_counts);
    Buffer<float> surface_melt(cells, Noise{}), runoff(cells);
    Buffer<float> layers(2 * most_layers * cells, Noise{});
    route_meltwater<<<blocks_for(cells, 384), 384>>>(device_layer_counts, surface_melt, layers,
                                                     layers + most_layers * cells, runoff, cells);
}
