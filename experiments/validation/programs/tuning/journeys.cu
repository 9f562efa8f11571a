// Thirteen application kernels from science, engineering, signal processing and machine learning.
#include "../harness.cuh"

#include <cmath>

namespace {

std::vector<float> spread_between(size_t count, float low, float high, uint32_t seed) {
    std::mt19937 next(seed);
    std::vector<float> values(count);
    for (float& value : values) value = low + (high - low) * float(next() >> 8) / float(1 << 24);
    return values;
}

// Relaxes the stress at each integration point by one implicit step of Norton creep, solved by Newton's method.
__global__ void relax_by_creep(const double* trial, const float* fluidity, double* stress, int points) {
    int point = thread_index();
    if (point >= points) return;
    double s[6];
    for (int c = 0; c < 6; ++c) s[c] = trial[c * points + point];
    double mean = (s[0] + s[1] + s[2]) / 3, square = 0;
    for (int c = 0; c < 3; ++c) {
        s[c] -= mean;
        square += s[c] * s[c] + 2 * s[c + 3] * s[c + 3];
    }
    double start = sqrt(1.5 * square), mises = start, rate = fluidity[point];
    for (int step = 0; step < 30; ++step) {
        double creep = rate * (mises * mises) * (mises * mises);
        double residual = mises + creep * mises - start;
        if (fabs(residual) < 1e-10 * start) break;
        mises -= residual / (1 + 5 * creep);
    }
    double scale = start > 0 ? mises / start : 0;
    for (int c = 0; c < 6; ++c) stress[c * points + point] = s[c] * scale + (c < 3 ? mean : 0);
}

// Grows each crack by Paris's law until it is critical, and gives the service periods it lasted and its final size.
__global__ void grow_cracks(const float* flaw, const float* stress, const float* exponent, const float* severity,
                            int* life, float* final_size, int cracks, int periods) {
    int crack = thread_index();
    if (crack >= cracks) return;
    float size = flaw[crack], range = stress[crack], power = exponent[crack];
    int period = 0;
    for (; period < periods; ++period) {
        float intensity = (1.12f + 4.f * size) * range * severity[period] * sqrtf(3.14159265f * size);
        if (intensity > 45.f) break;
        if (intensity > 6.f) size += 3e-8f * __powf(intensity, power);
    }
    life[crack] = period;
    final_size[crack] = size;
}

// Sums the pressure-broadened absorption lines within reach of each wavenumber bin, for each atmospheric layer.
__global__ void sum_absorption(const float4* lines, const int2* reach, const float* pressure, float* opacity,
                               int bins) {
    int bin = thread_index(), layer = blockIdx.y;
    if (bin >= bins) return;
    int2 range = reach[bin];
    float p = pressure[layer], sum = 0;
    for (int i = range.x; i < range.y; ++i) {
        float4 line = lines[i];  // centre, strength, width, pressure shift
        float offset = bin - (line.x + line.w * p), width = line.z * p;
        sum += __fdividef(line.y * width, offset * offset + width * width);
    }
    opacity[layer * bins + bin] = sum * 0.31830989f;
}

// Computes the CTC loss of each utterance by the forward recursion, with a warp per utterance and a lane per state.
__global__ void ctc_forward(const float* costs, const int* first_frame, const int* labels, const int* label_counts,
                            float* loss, int utterances, int alphabet) {
    constexpr float never = -1e30f;
    int utterance = thread_index() / 32, state = threadIdx.x % 32;
    if (utterance >= utterances) return;
    int states = 2 * label_counts[utterance] + 1;
    int symbol = state % 2 && state < states ? labels[utterance * 15 + state / 2] : 0;
    int earlier = __shfl_up_sync(~0u, symbol, 2);
    bool may_skip = state >= 2 && symbol != 0 && symbol != earlier;
    float alpha = state == 0 ? 0 : never;
    for (int frame = first_frame[utterance], end = first_frame[utterance + 1]; frame < end; ++frame) {
        float step = __shfl_up_sync(~0u, alpha, 1), skip = __shfl_up_sync(~0u, alpha, 2);
        if (state == 0) step = never;
        if (!may_skip) skip = never;
        float top = fmaxf(alpha, fmaxf(step, skip));
        float total = __expf(alpha - top) + __expf(step - top) + __expf(skip - top);
        alpha = top + __logf(total) - costs[frame * alphabet + symbol];
    }
    float last = __shfl_sync(~0u, alpha, states - 1), before = __shfl_sync(~0u, alpha, states - 2);
    if (state == 0) loss[utterance] = -fmaxf(last, before) - log1pf(expf(-fabsf(last - before)));
}

constexpr int pursuit_atoms = 64, pursuit_picks = 20;

// Codes each 32-sample frame by matching pursuit, picking atoms until the residual falls under the noise floor.
__global__ void pursue_atoms(const float* frames, const float* dictionary, int* atoms, float* gains, int* used,
                             int count, float noise_floor) {
    int frame = thread_index() / 32, lane = threadIdx.x % 32;
    if (frame >= count) return;
    float residual = frames[frame * 32 + lane];
    int pick = 0;
    for (; pick < pursuit_picks && warp_sum(residual * residual) > noise_floor; ++pick) {
        float low = 0, high = 0;
        for (int sample = 0; sample < 32; ++sample) {
            float value = __shfl_sync(~0u, residual, sample);
            low += value * dictionary[sample * pursuit_atoms + lane];
            high += value * dictionary[sample * pursuit_atoms + 32 + lane];
        }
        int atom = fabsf(high) > fabsf(low) ? lane + 32 : lane;
        float gain = atom < 32 ? low : high;
        unsigned size = __float_as_uint(fabsf(gain));
        int winner = __ffs(__ballot_sync(~0u, size == __reduce_max_sync(~0u, size))) - 1;
        atom = __shfl_sync(~0u, atom, winner);
        gain = __shfl_sync(~0u, gain, winner);
        residual -= gain * dictionary[lane * pursuit_atoms + atom];
        if (lane == 0) {
            atoms[frame * pursuit_picks + pick] = atom;
            gains[frame * pursuit_picks + pick] = gain;
        }
    }
    if (lane == 0) used[frame] = pick;
}

// Lifts a surface parcel through each column until it stalls, and gives the cloud top and the water condensed.
__global__ void lift_parcels(const float* temperature, const float* humidity, const float* pressure, short* top,
                             float* condensed, int columns, int levels) {
    int column = thread_index();
    if (column >= columns) return;
    float t = temperature[column] + 1.5f, vapour = humidity[column], speed_squared = 100, water = 0;
    int level = 1;
    for (; level < levels && speed_squared > 0; ++level) {
        float around = temperature[level * columns + column], scale = 380.f / pressure[level];
        t -= 2.94f;
        for (int pass = 0; pass < 5; ++pass) {
            float inverse = __fdividef(1.f, t - 29.65f);
            float saturated = scale * __expf(17.67f * (t - 273.15f) * inverse);
            if (vapour <= saturated || vapour - saturated < 1e-6f) break;
            float change = (vapour - saturated) / (1 + 2490.f * 4302.f * saturated * inverse * inverse);
            t += 2490.f * change;
            vapour -= change;
            water += change;
        }
        t += 0.03f * (around - t);
        speed_squared += 5886.f * (t - around) / around;
    }
    top[column] = short(level - 1);
    condensed[column] = water;
}

// Gives the log-likelihood of each frame of cepstral features under a diagonal Gaussian mixture.
__global__ void score_mixture(const float* features, const float2* model, const float* log_weights, float* score,
                              int frames, int dimensions, int components) {
    int frame = thread_index();
    if (frame >= frames) return;
    const float* row = features + frame * dimensions;
    float top = -1e30f, total = 0;
    for (int component = 0; component < components; ++component) {
        float value = log_weights[component];
        for (int d = 0; d < dimensions; ++d) {
            float2 gaussian = model[component * dimensions + d];  // mean, precision
            float offset = row[d] - gaussian.x;
            value -= 0.5f * offset * offset * gaussian.y;
        }
        float raised = fmaxf(top, value);
        total = total * expf(top - raised) + expf(value - raised);
        top = raised;
    }
    score[frame] = top + logf(total);
}

// Counts the echoes in each sonar ping that pass a sliding constant-false-alarm threshold, and finds the nearest.
__global__ void detect_echoes(const uint16_t* power, int2* found, int pings, int cells) {
    constexpr int guard = 2, edge = 10;
    int ping = thread_index();
    if (ping >= pings) return;
    const uint16_t* row = power + ping * cells;
    int before = 0, after = 0, echoes = 0, nearest = -1;
    for (int i = guard + 1; i <= edge; ++i) {
        before += row[edge - i];
        after += row[edge + i];
    }
    for (int cell = edge; cell + edge + 1 < cells; ++cell) {
        if (row[cell] * (edge - guard) > 4 * max(before, after) && echoes++ == 0) nearest = cell;
        before += row[cell - guard] - row[cell - edge];
        after += row[cell + edge + 1] - row[cell + guard + 1];
    }
    found[ping] = make_int2(echoes, nearest);
}

struct LaminatePly {
    double cosine, sine, height;
};

// Finds the worst Tsai-Wu failure index over the plies of each composite panel, for each load case.
__global__ void check_laminates(const LaminatePly* layups, const double* strains, double* worst, int panels,
                                int plies, int loads) {
    int panel = thread_index();
    if (panel >= panels) return;
    for (int load = 0; load < loads; ++load) {
        double e[6], highest = 0;
        for (int c = 0; c < 6; ++c) e[c] = 1e-3 * strains[(load * 6 + c) * panels + panel];
        for (int i = 0; i < plies; ++i) {
            LaminatePly ply = layups[panel * plies + i];
            double x = e[0] + ply.height * e[3], y = e[1] + ply.height * e[4], xy = e[2] + ply.height * e[5];
            double cc = ply.cosine * ply.cosine, ss = ply.sine * ply.sine, cs = ply.cosine * ply.sine;
            double along = cc * x + ss * y + cs * xy, across = x + y - along;
            double s1 = 181800 * along + 2900 * across, s2 = 2900 * along + 10300 * across;
            double shear = 7170 * (2 * cs * (y - x) + (cc - ss) * xy);
            double index = s1 * (4.4e-7 * s1 - 6.7e-6 * s2) + s2 * (1e-4 * s2 + 0.021) + 2.2e-4 * shear * shear;
            highest = fmax(highest, index);
        }
        worst[load * panels + panel] = highest;
    }
}

// Counts well-mapped Hi-C read pairs into the upper triangle of a chromosome's contact matrix.
__global__ void count_contacts(const uint2* pairs, const uint8_t* quality, unsigned* contacts, int count,
                               unsigned bin_size, unsigned bins) {
    for (int i = thread_index(); i < count; i += thread_count()) {
        if (quality[i] < 10) continue;
        uint2 pair = pairs[i];
        unsigned a = pair.x / bin_size, b = pair.y / bin_size;
        atomicAdd(&contacts[min(a, b) * bins + max(a, b)], 1u);
    }
}

constexpr int flood_tile_width = 32, flood_tile_height = 12;

// Advances depth and momentum by one Lax-Friedrichs step of the shallow-water equations, from a shared tile.
__global__ void advance_flood(const float* now, float* next, int width, int height, float ratio) {
    constexpr int wide = flood_tile_width + 2, high = flood_tile_height + 2;
    __shared__ float state[3][high][wide], east[3][high][wide], north[3][high][wide];
    int left = blockIdx.x * flood_tile_width, bottom = blockIdx.y * flood_tile_height, plane = width * height;
    for (int i = threadIdx.y * blockDim.x + threadIdx.x; i < wide * high; i += blockDim.x * blockDim.y) {
        int r = i / wide, c = i % wide;
        int at = min(max(bottom + r - 1, 0), height - 1) * width + min(max(left + c - 1, 0), width - 1);
        float h = now[at], hu = now[plane + at], hv = now[2 * plane + at];
        float inverse = 1.f / h, head = 4.905f * h * h;
        state[0][r][c] = h;
        state[1][r][c] = east[0][r][c] = hu;
        state[2][r][c] = north[0][r][c] = hv;
        east[1][r][c] = hu * hu * inverse + head;
        east[2][r][c] = north[1][r][c] = hu * hv * inverse;
        north[2][r][c] = hv * hv * inverse + head;
    }
    __syncthreads();
    int x = left + threadIdx.x, y = bottom + threadIdx.y, r = threadIdx.y + 1, c = threadIdx.x + 1;
    if (x >= width || y >= height) return;
    for (int f = 0; f < 3; ++f) {
        float around = state[f][r][c - 1] + state[f][r][c + 1] + state[f][r - 1][c] + state[f][r + 1][c];
        float outflow = east[f][r][c + 1] - east[f][r][c - 1] + north[f][r + 1][c] - north[f][r - 1][c];
        next[f * plane + y * width + x] = 0.25f * around - 0.5f * ratio * outflow;
    }
}

// Updates the row potentials in one Sinkhorn iteration of optimal transport, with a block reducing each row.
__global__ void sinkhorn_rows(const float* cost, const float* column_potential, float* row_potential, int columns,
                              float sharpness) {
    __shared__ float partial[32];
    const float* row = cost + size_t(blockIdx.x) * columns;
    float sum = 0;
    for (int c = threadIdx.x; c < columns; c += blockDim.x) sum += expf((column_potential[c] - row[c]) * sharpness);
    sum = warp_sum(sum);
    if (threadIdx.x % 32 == 0) partial[threadIdx.x / 32] = sum;
    __syncthreads();
    if (threadIdx.x >= 32) return;
    sum = warp_sum(threadIdx.x < blockDim.x / 32 ? partial[threadIdx.x] : 0.f);
    if (threadIdx.x == 0) row_potential[blockIdx.x] = -logf(sum / columns) / sharpness;
}

struct MemoryPolynomial {
    float2 weight[3][3];  // by delay, then by order
};

// Predistorts complex baseband samples for a power amplifier with a memory polynomial, giving 16-bit output.
__global__ void predistort(const float2* in, short2* out, MemoryPolynomial model, int samples) {
    for (int i = thread_index(); i < samples; i += thread_count()) {
        float real = 0, imaginary = 0;
        for (int delay = 0; delay < 3; ++delay) {
            float2 x = in[max(i - delay, 0)];
            const float2* w = model.weight[delay];
            float power = x.x * x.x + x.y * x.y;
            float a = w[0].x + power * (w[1].x + power * w[2].x), b = w[0].y + power * (w[1].y + power * w[2].y);
            real += a * x.x - b * x.y;
            imaginary += a * x.y + b * x.x;
        }
        out[i] = make_short2(short(__float2int_rn(real * 8192)), short(__float2int_rn(imaginary * 8192)));
    }
}

}  // namespace

CASE(turbine_creep_relaxation) {
    constexpr int points = 230000;
    std::vector<float> rates = spread_between(points, -9.f, 5.f, 11);
    for (float& rate : rates) rate = std::exp(rate);
    Buffer<double> trial(6 * points, Noise{}), stress(6 * points);
    Buffer<float> fluidity(rates);
    relax_by_creep<<<blocks_for(points, 192), 192>>>(trial, fluidity, stress, points);
}

CASE(paris_law_crack_lives) {
    constexpr int cracks = 42000, periods = 130;
    Buffer<float> flaw(spread_between(cracks, 5e-4f, 3e-3f, 21)), stress(spread_between(cracks, 80.f, 220.f, 22));
    Buffer<float> exponent(spread_between(cracks, 2.8f, 3.3f, 23)), severity(spread_between(periods, 0.7f, 1.2f, 24));
    Buffer<int> life(cracks);
    Buffer<float> final_size(cracks);
    grow_cracks<<<blocks_for(cracks, 128), 128>>>(flaw, stress, exponent, severity, life, final_size, cracks, periods);
}

CASE(line_by_line_opacity) {
    constexpr int bins = 16000, layers = 8, count = 12000, bands = 13;
    std::vector<float> middle = spread_between(bands, 500.f, bins - 500.f, 31);
    std::vector<float> extent = spread_between(bands, 150.f, 500.f, 32), draw = spread_between(4 * count, 0, 1, 33);
    std::vector<float> centres(count), pressures(layers);
    for (int i = 0; i < count; ++i)
        centres[i] = i % 5 ? middle[i % bands] + extent[i % bands] * (draw[i] - draw[count + i]) : bins * draw[i];
    std::sort(centres.begin(), centres.end());
    std::vector<float4> catalogue(count);
    for (int i = 0; i < count; ++i)
        catalogue[i] = make_float4(centres[i], draw[2 * count + i], 1 + 3 * draw[3 * count + i], -0.1f);
    auto first_from = [&](int bin) {
        return int(std::lower_bound(centres.begin(), centres.end(), float(bin)) - centres.begin());
    };
    std::vector<int2> ranges(bins);
    for (int bin = 0; bin < bins; ++bin) ranges[bin] = make_int2(first_from(bin - 45), first_from(bin + 45));
    for (int layer = 0; layer < layers; ++layer) pressures[layer] = 1 - 0.11f * layer;
    Buffer<float4> lines(catalogue);
    Buffer<int2> reach(ranges);
    Buffer<float> pressure(pressures), opacity(bins * layers);
    sum_absorption<<<dim3(blocks_for(bins, 160), layers), 160>>>(lines, reach, pressure, opacity, bins);
}

CASE(ctc_utterance_losses) {
    constexpr int utterances = 1500, alphabet = 29;
    std::vector<int> counts = random_integers(utterances, 13, 41), pauses = random_integers(utterances, 30, 42);
    std::vector<int> text = random_integers(utterances * 15, alphabet - 1, 43), starts(utterances + 1, 0);
    for (int& symbol : text) ++symbol;
    for (int i = 0; i < utterances; ++i) {
        counts[i] += 3;
        starts[i + 1] = starts[i] + 5 * counts[i] + pauses[i];
    }
    Buffer<float> costs(size_t(starts.back()) * alphabet, Noise{}), loss(utterances);
    Buffer<int> first_frame(starts), labels(text), label_counts(counts);
    ctc_forward<<<blocks_for(utterances * 32, 96), 96>>>(costs, first_frame, labels, label_counts, loss, utterances,
                                                         alphabet);
}

CASE(matching_pursuit_frames) {
    constexpr int count = 2600;
    std::vector<float> shapes(32 * pursuit_atoms), samples = spread_between(count * 32, -0.02f, 0.02f, 51);
    for (int atom = 0; atom < pursuit_atoms; ++atom) {
        float energy = 0;
        for (int s = 0; s < 32; ++s) {
            float value = std::cos(3.14159265f * (s + 0.5f) * atom / pursuit_atoms);
            shapes[s * pursuit_atoms + atom] = value;
            energy += value * value;
        }
        for (int s = 0; s < 32; ++s) shapes[s * pursuit_atoms + atom] /= std::sqrt(energy);
    }
    std::mt19937 next(52);
    for (int frame = 0; frame < count; ++frame)
        for (int tones = next() % 16; tones > 0; --tones) {
            int atom = next() % pursuit_atoms;
            float gain = float(next() % 2001) / 1000 - 1;
            for (int s = 0; s < 32; ++s) samples[frame * 32 + s] += gain * shapes[s * pursuit_atoms + atom];
        }
    Buffer<float> frames(samples), dictionary(shapes), gains(count * pursuit_picks);
    Buffer<int> atoms(count * pursuit_picks), used(count);
    pursue_atoms<<<blocks_for(count * 32), 256>>>(frames, dictionary, atoms, gains, used, count, 0.02f);
}

CASE(convective_cloud_tops) {
    constexpr int columns = 240 * 140, levels = 48;
    std::vector<float> ground = spread_between(columns, 294.f, 300.f, 61), air(columns * levels), pressures(levels);
    std::vector<float> lapse = spread_between(columns, 1.6f, 2.2f, 62);
    for (int level = 0; level < levels; ++level) {
        pressures[level] = 1e5f * std::exp(-0.0375f * level);
        for (int c = 0; c < columns; ++c) air[level * columns + c] = std::max(ground[c] - lapse[c] * level, 215.f);
    }
    Buffer<float> temperature(air), humidity(spread_between(columns, 0.007f, 0.016f, 63)), pressure(pressures);
    Buffer<float> condensed(columns);
    Buffer<short> top(columns);
    lift_parcels<<<blocks_for(columns, 64), 64>>>(temperature, humidity, pressure, top, condensed, columns, levels);
}

CASE(gaussian_mixture_39_cepstra) {
    constexpr int frames = 30000, dimensions = 39, components = 12;
    Buffer<float> features(frames * dimensions, Noise{}), model(2 * components * dimensions, Noise{});
    Buffer<float> log_weights(spread_between(components, -4.f, -2.f, 71)), score(frames);
    score_mixture<<<blocks_for(frames, 128), 128>>>(features, model.as<float2>(), log_weights, score, frames,
                                                    dimensions, components);
}

CASE(sonar_cfar_211_cells) {
    constexpr int pings = 12000, cells = 211;
    std::vector<uint16_t> returns(pings * cells);
    std::mt19937 next(81);
    for (uint16_t& value : returns) {
        uint32_t bits = next();
        value = uint16_t(200 + (bits & 511) + (bits >> 25 ? 0 : 4000));
    }
    Buffer<uint16_t> power(returns);
    Buffer<int2> found(pings);
    detect_echoes<<<blocks_for(pings, 96), 96>>>(power, found, pings, cells);
}

CASE(laminate_failure_21_plies) {
    constexpr int panels = 16000, plies = 21, loads = 7;
    const double half_root = std::sqrt(0.5);
    const double cosines[] = {1, half_root, half_root, 0}, sines[] = {0, half_root, -half_root, 1};
    std::vector<int> angles = random_integers(panels * plies, 4, 91);
    std::vector<LaminatePly> stacks(panels * plies);
    for (int i = 0; i < panels * plies; ++i)
        stacks[i] = {cosines[angles[i]], sines[angles[i]], 0.125 * (i % plies - plies / 2)};
    Buffer<LaminatePly> layups(stacks);
    Buffer<double> strains(loads * 6 * panels, Noise{}), worst(loads * panels);
    check_laminates<<<blocks_for(panels, 64), 64>>>(layups, strains, worst, panels, plies, loads);
}

CASE(chromosome_contact_matrix) {
    constexpr unsigned count = 900000, bins = 2490, bin_size = 100000, length = bins * bin_size;
    std::vector<uint2> reads(count);
    std::vector<uint8_t> scores(count);
    std::mt19937 next(101);
    for (unsigned i = 0; i < count; ++i) {
        unsigned position = next() % length, distance = next() % length, bits = next();
        reads[i] = make_uint2(position, (position + (distance >> (bits % 10))) % length);
        scores[i] = uint8_t((bits >> 8) % 61);
    }
    Buffer<uint2> pairs(reads);
    Buffer<uint8_t> quality(scores);
    Buffer<unsigned> contacts(bins * bins, Zeros{});
    count_contacts<<<500, 512>>>(pairs, quality, contacts, count, bin_size, bins);
}

CASE(shallow_water_flood_step) {
    constexpr int width = 1200, height = 900;
    Buffer<float> now(3 * width * height, Noise{}), next(3 * width * height);
    dim3 grid(blocks_for(width, flood_tile_width), blocks_for(height, flood_tile_height));
    advance_flood<<<grid, dim3(flood_tile_width, flood_tile_height)>>>(now, next, width, height, 0.05f);
}

CASE(sinkhorn_row_potentials) {
    constexpr int rows = 2200, columns = 3600;
    Buffer<float> cost(rows * columns, Noise{}), row_potential(rows);
    Buffer<float> column_potential(spread_between(columns, 0.2f, 0.6f, 121));
    sinkhorn_rows<<<rows, 320>>>(cost, column_potential, row_potential, columns, 10.f);
}

CASE(amplifier_predistortion) {
    constexpr int samples = 3072000;
    const MemoryPolynomial model = {{{{1.f, 0.f}, {0.04f, 0.02f}, {-0.003f, 0.001f}},
                                     {{-0.05f, 0.01f}, {0.008f, -0.004f}, {0.001f, 0.001f}},
                                     {{0.01f, -0.01f}, {-0.002f, 0.001f}, {0.0005f, -0.0002f}}}};
    Buffer<float> in(2 * samples, Noise{});
    Buffer<short2> out(samples);
    predistort<<<1000, 256>>>(in.as<float2>(), out, model, samples);
}
