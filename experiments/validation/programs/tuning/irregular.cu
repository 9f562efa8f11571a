// Loops whose length depends on each thread's data, and two ordinary kernels.
#include "../harness.cuh"

namespace {

// Follows each projectile, with air drag, until it lands.
__global__ void fly_until_landing(const int* speeds, const int* degrees, float* ranges) {
    constexpr float step = 0.04f, drag = 0.002f, gravity = 9.81f;
    int shot = thread_index();
    float speed = 10 + speeds[shot], angle = (5 + degrees[shot]) * 0.0174533f;
    float x = 0, y = 1, vx = speed * __cosf(angle), vy = speed * __sinf(angle);
    for (int tick = 0; y > 0 && tick < 400; ++tick) {
        float slowing = drag * sqrtf(vx * vx + vy * vy);
        vx -= step * slowing * vx;
        vy -= step * (gravity + slowing * vy);
        x += step * vx;
        y += step * vy;
    }
    ranges[shot] = x;
}

// Draws a Poisson count for each shop by adding exponential gaps until the day is over.
__global__ void count_arrivals(const int* popularity, const int* seeds, int* arrivals) {
    int shop = thread_index(), count = 0;
    float day = 2 + popularity[shop] * popularity[shop] * 0.03f, clock = 0;
    uint32_t state = seeds[shop] | 1;
    while (clock < day && count < 1000) {
        state ^= state << 13;
        state ^= state >> 17;
        state ^= state << 5;
        clock -= __logf(((state >> 8) + 1) * 0x1p-24f);
        ++count;
    }
    arrivals[shop] = count - 1;
}

// The number of steps after which base^steps is 1, or the modulus if that never happens.
__global__ void find_orders(const int* bases, const int* moduli, int* orders) {
    int query = thread_index();
    unsigned modulus = 3 + 2 * moduli[query], base = bases[query] % modulus, power = base, steps = 1;
    while (power > 1 && steps < modulus) {
        power = power * base % modulus;
        ++steps;
    }
    orders[query] = power == 1 ? steps : modulus;
}

// Marches east from each cell towards a low sun, until terrain blocks the ray or the ray clears every peak.
__global__ void cast_shadows(const float* heights, int width, int* blocker_distance) {
    int cell = thread_index(), room = width - 1 - cell % width, found = 0;
    float ray = heights[cell] + 0.1f;
    for (int distance = 1; distance <= room && ray < 1.5f; ++distance) {
        ray += 0.00005f;
        if (heights[cell + distance] > ray) {
            found = distance;
            break;
        }
    }
    blocker_distance[cell] = found;
}

// Insertion sort of each customer's purchase times, in place.
__global__ void sort_histories(const int* starts, int* times) {
    int first = starts[thread_index()], end = starts[thread_index() + 1];
    for (int next = first + 1; next < end; ++next) {
        int time = times[next], slot = next;
        for (; slot > first && times[slot - 1] > time; --slot) times[slot] = times[slot - 1];
        times[slot] = time;
    }
}

// Each market order takes price levels from its instrument's book until it is filled.
__global__ void price_orders(const int* wanted, const int* volumes, const float* prices, int levels, float* costs) {
    int order = thread_index(), book = order / 64 * levels, left = 1 + wanted[order] * wanted[order];
    float cost = 0;
    for (int level = 0; left > 0 && level < levels; ++level) {
        int taken = min(left, volumes[book + level]);
        if (taken) cost += taken * (100 + 0.01f * level * prices[book + level]);
        left -= taken;
    }
    costs[order] = cost;
}

__global__ void adam_step(const float4* gradients, float4* means, float4* variances, float4* weights) {
    int i = thread_index();
    float4 gradient = gradients[i], mean = means[i], variance = variances[i], weight = weights[i];
    auto update = [](float slope, float& first_moment, float& second_moment, float& value) {
        first_moment = 0.9f * first_moment + 0.1f * slope;
        second_moment = 0.999f * second_moment + 0.001f * slope * slope;
        value -= 0.001f * first_moment * rsqrtf(second_moment + 1e-8f);
    };
    update(gradient.x, mean.x, variance.x, weight.x);
    update(gradient.y, mean.y, variance.y, weight.y);
    update(gradient.z, mean.z, variance.z, weight.z);
    update(gradient.w, mean.w, variance.w, weight.w);
    means[i] = mean;
    variances[i] = variance;
    weights[i] = weight;
}

// Present value and duration of bonds with 120 coupons, on a shared curve plus each bond's spread.
__global__ void value_bonds(const double* curve, const double* spreads, double2* results) {
    double spread = 0.002 * spreads[thread_index()], discount = 1, value = 0, weighted = 0;
    for (int period = 0; period < 120; ++period) {
        discount /= 1 + 0.01 * curve[period] + spread;
        value += 1.25 * discount;
        weighted += 1.25 * discount * (period + 1);
    }
    value += 100 * discount;
    results[thread_index()] = {value, (weighted + 12000 * discount) / value};
}

}  // namespace

CASE(projectile_ranges) {
    constexpr size_t shots = 16 * K;
    Buffer<int> speeds(random_integers(shots, 70, 101)), degrees(random_integers(shots, 75, 102));
    Buffer<float> ranges(shots);
    fly_until_landing<<<shots / 128, 128>>>(speeds, degrees, ranges);
}

CASE(poisson_arrivals) {
    constexpr size_t shops = 24 * K;
    Buffer<int> popularity(random_integers(shops, 100, 103)), seeds(random_integers(shops, 1u << 31, 104));
    Buffer<int> arrivals(shops);
    count_arrivals<<<shops / 256, 256>>>(popularity, seeds, arrivals);
}

CASE(multiplicative_orders) {
    constexpr size_t queries = 20 * K;
    Buffer<int> bases(random_integers(queries, 100000, 105)), moduli(random_integers(queries, 250, 106));
    Buffer<int> orders(queries);
    find_orders<<<queries / 64, 64>>>(bases, moduli, orders);
}

CASE(terrain_shadows) {
    constexpr size_t width = 512, cells = 256 * width;
    Buffer<float> heights(cells, Noise{});
    Buffer<int> blocker_distance(cells);
    cast_shadows<<<cells / 256, 256>>>(heights, width, blocker_distance);
}

CASE(purchase_history_sort) {
    constexpr size_t customers = 2 * K;
    std::vector<int> offsets{0};
    for (int draw : random_integers(customers, 100, 107)) offsets.push_back(offsets.back() + 1 + draw * draw / 400);
    Buffer<int> starts(offsets), times(random_integers(offsets.back(), 86400, 108));
    sort_histories<<<customers / 32, 32>>>(starts, times);
}

CASE(order_book_sweep) {
    constexpr size_t books = 512, orders = books * 64, levels = 192;
    Buffer<int> wanted(random_integers(orders, 50, 109)), volumes(random_integers(books * levels, 40, 110));
    Buffer<float> prices(books * levels, Noise{}), costs(orders);
    price_orders<<<orders / 128, 128>>>(wanted, volumes, prices, levels, costs);
}

CASE(adam_optimizer) {
    constexpr size_t count = 2 * M;
    Buffer<float> gradients(count, Noise{}), means(count, Noise{}), variances(count, Noise{}), weights(count, Noise{});
    adam_step<<<blocks_for(count / 4), 256>>>(gradients.as<float4>(), means.as<float4>(), variances.as<float4>(),
                                              weights.as<float4>());
}

CASE(bond_durations) {
    constexpr size_t bonds = 32 * K;
    Buffer<double> curve(120, Noise{}), spreads(bonds, Noise{});
    Buffer<double2> results(bonds);
    value_bonds<<<bonds / 128, 128>>>(curve, spreads, results);
}
