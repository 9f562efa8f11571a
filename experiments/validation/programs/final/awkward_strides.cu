// Kernels that hit in L1 at awkward strides: a row for each thread, odd structs and odd pitches.
#include "../harness.cuh"

namespace {

template <typename T>
std::vector<T> random_values(size_t count, uint32_t below, uint32_t seed) {
    std::mt19937 next(seed);
    std::vector<T> values(count);
    for (T& value : values) value = T(next() % below);
    return values;
}

// Turns each curve's samples into the coefficients of its Newton polynomial, in place.
__global__ void divide_differences(const float* __restrict__ all_knots, float* __restrict__ all_samples, int nodes,
                                   int curves) {
    const int curve = thread_index();
    if (curve >= curves) return;
    const float* knots = all_knots + curve * nodes;
    float* samples = all_samples + curve * nodes;
    for (int order = 1; order < nodes; ++order)
        for (int node = nodes - 1; node >= order; --node)
            samples[node] = (samples[node] - samples[node - 1]) / (knots[node] - knots[node - order]);
}

constexpr int CONSTRAINTS = 6, VARIABLES = 10;

// The last row holds the reduced profits, and the last column the limits.
struct Tableau {
    float cells[CONSTRAINTS + 1][VARIABLES + 1];
};

__global__ void pivot_once(Tableau* tableaux, int2* pivots, int count) {
    const int index = thread_index();
    if (index >= count) return;
    auto& cells = tableaux[index].cells;
    int entering = 0, leaving = 0;
    for (int column = 1; column < VARIABLES; ++column)
        if (cells[CONSTRAINTS][column] > cells[CONSTRAINTS][entering]) entering = column;
    // Every coefficient is positive, so the ratio test needs no check of signs.
    for (int row = 1; row < CONSTRAINTS; ++row)
        if (cells[row][VARIABLES] * cells[leaving][entering] < cells[leaving][VARIABLES] * cells[row][entering])
            leaving = row;
    const float scale = 1 / cells[leaving][entering];
    for (int column = 0; column <= VARIABLES; ++column) cells[leaving][column] *= scale;
    for (int row = 0; row <= CONSTRAINTS; ++row) {
        if (row == leaving) continue;
        const float factor = cells[row][entering];
        for (int column = 0; column <= VARIABLES; ++column) cells[row][column] -= factor * cells[leaving][column];
    }
    pivots[index] = make_int2(leaving, entering);
}

constexpr int CHANNELS = 3, PNG_FILTERS = 5;

__device__ int paeth_prediction(int left, int above, int corner) {
    const int to_left = abs(above - corner), to_above = abs(left - corner), to_corner = abs(left + above - 2 * corner);
    if (to_left <= to_above && to_left <= to_corner) return left;
    return to_above <= to_corner ? above : corner;
}

// A row starts with its filter's number: the one that leaves the smallest residuals. Row 0 is padding.
__global__ void choose_png_filters(uint8_t* image, int pitch, int rows) {
    const int row = thread_index() + 1;
    if (row > rows) return;
    uint8_t* line = image + row * pitch;
    int costs[PNG_FILTERS] = {};
    for (int channel = 0; channel < CHANNELS; ++channel) {
        int left = 0, corner = 0;
        for (int offset = 1 + channel; offset < pitch; offset += CHANNELS) {
            const int value = line[offset], above = line[offset - pitch];
            const int guesses[PNG_FILTERS] = {0, left, above, (left + above) / 2,
                                              paeth_prediction(left, above, corner)};
            for (int filter = 0; filter < PNG_FILTERS; ++filter) costs[filter] += abs(int8_t(value - guesses[filter]));
            left = value;
            corner = above;
        }
    }
    int best = 0, best_cost = costs[0];
    for (int filter = 1; filter < PNG_FILTERS; ++filter)
        if (costs[filter] < best_cost) {
            best = filter;
            best_cost = costs[filter];
        }
    line[0] = uint8_t(best);
}

constexpr int JOBS = 23, MACHINES = 5;

struct ShopPlan {
    uint16_t minutes[JOBS][MACHINES];
    uint8_t order[JOBS];
};

std::vector<ShopPlan> random_plans(int count) {
    std::mt19937 next(331);
    std::vector<ShopPlan> plans(count);
    for (ShopPlan& plan : plans)
        for (int job = 0; job < JOBS; ++job) {
            const uint32_t draws = next();
            for (int machine = 0; machine < MACHINES; ++machine)
                plan.minutes[job][machine] = uint16_t(5 + 5 * (draws >> 6 * machine & 63));
            plan.order[job] = uint8_t(job);
            std::swap(plan.order[job], plan.order[next() % (job + 1)]);
        }
    return plans;
}

__global__ void time_shop_plans(const ShopPlan* plans, int* makespans, int count) {
    const int index = thread_index();
    if (index >= count) return;
    const ShopPlan& plan = plans[index];
    int free_at[MACHINES] = {};
    for (int position = 0; position < JOBS; ++position) {
        const uint16_t* minutes = plan.minutes[plan.order[position]];
        int ready_at = 0;
        for (int machine = 0; machine < MACHINES; ++machine)
            free_at[machine] = ready_at = max(ready_at, free_at[machine]) + minutes[machine];
    }
    makespans[index] = free_at[MACHINES - 1];
}

struct Surface {
    float curvature, thickness, index, dispersion, aperture;
};

std::vector<Surface> random_surfaces(int count) {
    std::mt19937 next(341);
    const auto between = [&](float low, float high) { return low + (high - low) * float(next() >> 8) / (1 << 24); };
    std::vector<Surface> surfaces(count);
    for (Surface& surface : surfaces)
        surface = {between(-0.03f, 0.03f), between(1, 8), between(1.4f, 1.8f), between(0.005f, 0.03f), between(8, 20)};
    return surfaces;
}

// Gives each design's power and widest clear beam at each colour.
__global__ void trace_paraxial_rays(const Surface* all_surfaces, int surface_count, int colours, float2* results,
                                    int designs) {
    const int design = thread_index();
    if (design >= designs) return;
    const Surface* surfaces = all_surfaces + design * surface_count;
    for (int colour = 0; colour < colours; ++colour) {
        const float detuning = 0.5f * (colour - colours / 2);
        float height = 1, reduced_angle = 0, index_before = 1, fullest = 0;
        for (int position = 0; position < surface_count; ++position) {
            const Surface surface = surfaces[position];
            const float index_after = surface.index + detuning * surface.dispersion;
            fullest = fmaxf(fullest, __fdividef(fabsf(height), surface.aperture));
            reduced_angle -= height * surface.curvature * (index_after - index_before);
            height += __fdividef(surface.thickness * reduced_angle, index_after);
            index_before = index_after;
        }
        results[colour * designs + design] = make_float2(-reduced_angle, 1 / fullest);
    }
}

struct WheelReading {
    int16_t left_ticks, right_ticks, gyro;
};

struct Pose {
    float x, y, heading;
};

__global__ void integrate_odometry(const WheelReading* readings, Pose* poses, int steps, int runs) {
    constexpr float METRES_PER_TICK = 2e-4f, TRACK_METRES = 0.4f, RADIANS_PER_COUNT = 1e-4f, GYRO_WEIGHT = 0.7f;
    const int run = thread_index();
    if (run >= runs) return;
    Pose pose{};
    for (int step = run * steps; step < (run + 1) * steps; ++step) {
        const WheelReading reading = readings[step];
        const float advance = 0.5f * METRES_PER_TICK * (reading.left_ticks + reading.right_ticks);
        const float wheel_turn = METRES_PER_TICK / TRACK_METRES * (reading.right_ticks - reading.left_ticks);
        const float turn = GYRO_WEIGHT * RADIANS_PER_COUNT * reading.gyro + (1 - GYRO_WEIGHT) * wheel_turn;
        const float midway = pose.heading + 0.5f * turn;
        pose = {pose.x + advance * __cosf(midway), pose.y + advance * __sinf(midway), pose.heading + turn};
        poses[step] = pose;
    }
}

// Scale3x: a pixel becomes nine, and takes its neighbours' colour where they form a diagonal edge.
__global__ void triple_pixel_art(const uint8_t* source, uint8_t* target, int width, int height) {
    const int x = blockIdx.x * blockDim.x + threadIdx.x, y = blockIdx.y * blockDim.y + threadIdx.y;
    if (x >= width || y >= height) return;
    const auto at = [&](int across, int down) {
        return source[min(max(y + down, 0), height - 1) * width + min(max(x + across, 0), width - 1)];
    };
    const uint8_t centre = at(0, 0), north = at(0, -1), south = at(0, 1), west = at(-1, 0), east = at(1, 0);
    const bool nw_differs = at(-1, -1) != centre, ne_differs = at(1, -1) != centre;
    const bool sw_differs = at(-1, 1) != centre, se_differs = at(1, 1) != centre;
    const bool on_edge = north != south && west != east;
    const bool nw_cut = on_edge && north == west, ne_cut = on_edge && north == east;
    const bool sw_cut = on_edge && south == west, se_cut = on_edge && south == east;
    const int pitch = 3 * width;
    uint8_t* top = target + 3 * y * pitch + 3 * x;
    uint8_t* middle = top + pitch;
    uint8_t* bottom = middle + pitch;
    top[0] = nw_cut ? west : centre;
    top[1] = (nw_cut && ne_differs) || (ne_cut && nw_differs) ? north : centre;
    top[2] = ne_cut ? east : centre;
    middle[0] = (nw_cut && sw_differs) || (sw_cut && nw_differs) ? west : centre;
    middle[1] = centre;
    middle[2] = (ne_cut && se_differs) || (se_cut && ne_differs) ? east : centre;
    bottom[0] = sw_cut ? west : centre;
    bottom[1] = (sw_cut && se_differs) || (se_cut && sw_differs) ? south : centre;
    bottom[2] = se_cut ? east : centre;
}

}  // namespace

CASE(divided_differences_13_nodes) {
    const int nodes = 13, curves = 30000;
    std::vector<float> positions = random_values<float>(curves * nodes, 100, 301);
    for (int knot = 0; knot < curves * nodes; ++knot) positions[knot] = knot % nodes + positions[knot] / 200;
    Buffer<float> knots(positions), samples(curves * nodes, Noise{});
    divide_differences<<<blocks_for(curves, 128), 128>>>(knots, samples, nodes, curves);
}

CASE(simplex_pivots_7_by_11) {
    const int count = 24000;
    Buffer<float> cells(count * sizeof(Tableau) / sizeof(float), Noise{});
    Buffer<int2> pivots(count);
    pivot_once<<<blocks_for(count, 64), 64>>>(cells.as<Tableau>(), pivots, count);
}

CASE(png_filter_choice_157_byte_rows) {
    const int pitch = 1 + 52 * CHANNELS, rows = 33000;
    Buffer<uint8_t> image(random_values<uint8_t>((rows + 1) * pitch, 256, 321));
    choose_png_filters<<<blocks_for(rows), 256>>>(image, pitch, rows);
}

CASE(flow_shop_makespans_23_jobs) {
    const int count = 62000;
    Buffer<ShopPlan> plans(random_plans(count));
    Buffer<int> makespans(count);
    time_shop_plans<<<blocks_for(count, 160), 160>>>(plans, makespans, count);
}

CASE(paraxial_lenses_13_surfaces) {
    const int surface_count = 13, colours = 3, designs = 50000;
    Buffer<Surface> surfaces(random_surfaces(designs * surface_count));
    Buffer<float2> results(designs * colours);
    trace_paraxial_rays<<<blocks_for(designs, 192), 192>>>(surfaces, surface_count, colours, results, designs);
}

CASE(wheel_odometry_29_steps) {
    const int steps = 29, runs = 25000;
    Buffer<int16_t> counts(random_values<int16_t>(runs * steps * sizeof(WheelReading) / sizeof(int16_t), 400, 351));
    Buffer<Pose> poses(runs * steps);
    integrate_odometry<<<blocks_for(runs, 96), 96>>>(counts.as<WheelReading>(), poses, steps, runs);
}

CASE(pixel_art_tripling_1021_wide) {
    const int width = 1021, height = 1300;
    Buffer<uint8_t> source(random_values<uint8_t>(width * height, 4, 361)), target(9 * width * height);
    const dim3 grid(blocks_for(width, 16), blocks_for(height, 20)), block(16, 20);
    triple_pixel_art<<<grid, block>>>(source, target, width, height);
}
