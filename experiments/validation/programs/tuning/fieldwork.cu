// Thirteen kernels from science, engineering, imaging, signals and machine learning, written without seeing the model.
#include "../harness.cuh"

#include <cmath>

namespace {

// Follows a perturbed tokamak field line until it reaches the wall, or gives up on it as confined.
__global__ void trace_field_lines(const float2* starts, float* lengths, int count, int most_steps) {
    int line = thread_index();
    if (line >= count) return;
    const float step = 0.3f;
    float flux = starts[line].x, theta = starts[line].y, phi = 0, length = 0;
    for (int taken = 0; taken < most_steps && flux < 1; taken++) {
        flux += step * (0.02f * __sinf(3 * theta - phi) + 0.015f * __sinf(5 * theta - 2 * phi));
        float turn = step / (1 + 3 * flux * flux);
        theta += turn;
        phi += step;
        float around = (3 + flux * __cosf(theta)) * step, across = flux * turn;
        length += sqrtf(around * around + across * across);
    }
    lengths[line] = length;
}

// Moves each pixel's window to the mean of its similar neighbours until it stops, and keeps the grey level there.
__global__ void shift_to_grey_modes(const uint8_t* image, uint8_t* modes, int width, int height, int range) {
    int column = blockIdx.x * blockDim.x + threadIdx.x, row = blockIdx.y * blockDim.y + threadIdx.y;
    if (column >= width || row >= height) return;
    int x = column, y = row, grey = image[row * width + column];
    for (int round = 0; round < 12; round++) {
        x = min(max(x, 3), width - 4);
        y = min(max(y, 3), height - 4);
        int members = 0, sum_x = 0, sum_y = 0, sum_grey = 0;
        for (int dy = -3; dy <= 3; dy++)
            for (int dx = -3; dx <= 3; dx++) {
                int value = image[(y + dy) * width + x + dx];
                if (abs(value - grey) > range) continue;
                members++;
                sum_x += dx;
                sum_y += dy;
                sum_grey += value;
            }
        if (members == 0) break;
        float share = 1.0f / members;
        int move_x = __float2int_rn(sum_x * share), move_y = __float2int_rn(sum_y * share);
        int mean = __float2int_rn(sum_grey * share);
        if (move_x == 0 && move_y == 0 && mean == grey) break;
        x += move_x;
        y += move_y;
        grey = mean;
    }
    modes[row * width + column] = uint8_t(grey);
}

constexpr int PITCH_WINDOW = 256, LONGEST_PERIOD = 200, PITCH_FRAME = PITCH_WINDOW + LONGEST_PERIOD;

// YIN: a warp tries ever longer lags on its frame until the normalised difference dips below the threshold.
__global__ void find_pitch_periods(const int16_t* audio, int* periods, int frames, float threshold) {
    int frame = thread_index() / 32, lane = threadIdx.x % 32;
    if (frame >= frames) return;
    const int16_t* samples = audio + frame * PITCH_FRAME + lane;
    float window[PITCH_WINDOW / 32], running = 0;
    for (int k = 0; k < PITCH_WINDOW / 32; k++) window[k] = samples[32 * k];
    int period = 0;
    for (int lag = 1; lag <= LONGEST_PERIOD && period == 0; lag++) {
        float difference = 0;
        for (int k = 0; k < PITCH_WINDOW / 32; k++) {
            float gap = window[k] - samples[32 * k + lag];
            difference += gap * gap;
        }
        difference = warp_sum(difference);
        running += difference;
        if (difference * lag < threshold * running) period = lag;
    }
    if (lane == 0) periods[frame] = period;
}

constexpr int MINERALS = 6;
struct Gram {
    double at[MINERALS][MINERALS];
};

// Non-negative lasso by coordinate descent: each pixel's mineral abundances, swept until they settle.
__global__ void unmix_minerals(const double* projections, double* abundances, Gram gram, int pixels, double penalty) {
    int pixel = thread_index();
    if (pixel >= pixels) return;
    double slope[MINERALS], amount[MINERALS] = {};
    for (int m = 0; m < MINERALS; m++) slope[m] = projections[m * pixels + pixel] - penalty;
    for (int sweep = 0; sweep < 80; sweep++) {
        double moved = 0;
        for (int m = 0; m < MINERALS; m++) {
            double change = slope[m] > -amount[m] ? slope[m] : -amount[m];
            amount[m] += change;
            moved += fabs(change);
            for (int other = 0; other < MINERALS; other++) slope[other] -= gram.at[m][other] * change;
        }
        if (moved < 1e-8) break;
    }
    for (int m = 0; m < MINERALS; m++) abundances[m * pixels + pixel] = amount[m];
}

constexpr int VOLUME_SIDE = 192;

// Rotates each detected photon by its frame's orientation and spreads it over eight fixed-point voxels.
__global__ void merge_diffraction_photons(const int* hits, const float4* orientations, unsigned long long* volume,
                                          int count, int per_frame) {
    int photon = thread_index();
    if (photon >= count) return;
    float u = hits[photon] % 128 - 63.5f, v = hits[photon] / 128 - 63.5f, w = (u * u + v * v) / 512;
    float4 q = orientations[photon / per_frame];
    float tx = 2 * (q.y * w - q.z * v), ty = 2 * (q.z * u - q.x * w), tz = 2 * (q.x * v - q.y * u);
    // The longest vector is 91.2 voxels, so every corner lies inside the volume.
    float x = VOLUME_SIDE / 2 + u + q.w * tx + q.y * tz - q.z * ty;
    float y = VOLUME_SIDE / 2 + v + q.w * ty + q.z * tx - q.x * tz;
    float z = VOLUME_SIDE / 2 + w + q.w * tz + q.x * ty - q.y * tx;
    int ix = int(x), iy = int(y), iz = int(z);
    for (int corner = 0; corner < 8; corner++) {
        int cx = ix + corner % 2, cy = iy + corner / 2 % 2, cz = iz + corner / 4;
        float weight = (1 - fabsf(x - cx)) * (1 - fabsf(y - cy)) * (1 - fabsf(z - cz));
        atomicAdd(&volume[(cz * VOLUME_SIDE + cy) * VOLUME_SIDE + cx], __float2ull_rn(weight * 16777216));
    }
}

struct alignas(8) CameraEvent {
    uint16_t x, y;
    uint32_t time_and_polarity;
};

// Undoes the camera's motion for each event, then sums polarities by time slice and keeps each pixel's latest time.
__global__ void accumulate_camera_events(const CameraEvent* events, int* slices, unsigned* latest, int count,
                                         int width, int height, float2 flow) {
    for (int i = thread_index(); i < count; i += thread_count()) {
        CameraEvent event = events[i];
        unsigned time = event.time_and_polarity >> 1;
        int x = __float2int_rn(event.x - flow.x * time), y = __float2int_rn(event.y - flow.y * time);
        if (x < 0 || x >= width || y < 0 || y >= height) continue;
        atomicAdd(&slices[(time / 4096 * height + y) * width + x], event.time_and_polarity & 1 ? 1 : -1);
        atomicMax(&latest[y * width + x], time);
    }
}

// Wilke's mixing rule: a cell's viscosity from its species' mole fractions and inverse square-root viscosities.
__global__ void mix_gas_viscosities(const double* fractions, const double* inverse_roots, const double2* pairs,
                                    double* mixture, int cells, int species) {
    int cell = thread_index();
    if (cell >= cells) return;
    const double *fraction = fractions + cell * species, *inverse = inverse_roots + cell * species;
    double total = 0;
    for (int i = 0; i < species; i++) {
        double own = 1 / inverse[i], weight = 0;
        for (int j = 0; j < species; j++) {
            double2 pair = pairs[i * species + j];
            double term = 1 + own * inverse[j] * pair.x;
            weight += fraction[j] * term * term * pair.y;
        }
        total += fraction[i] * own * own / weight;
    }
    mixture[cell] = total;
}

// Kurtosis and crest factor of each window of a bearing's vibration, in two passes over the window.
__global__ void grade_bearing_windows(const int16_t* vibration, float2* grades, int windows, int length) {
    int window = thread_index();
    if (window >= windows) return;
    const int16_t* samples = vibration + window * length;
    int sum = 0;
    for (int i = 0; i < length; i++) sum += samples[i];
    float mean = float(sum) / length, second = 1e-6f, fourth = 0, peak = 0;
    for (int i = 0; i < length; i++) {
        float offset = samples[i] - mean, square = offset * offset;
        second += square;
        fourth += square * square;
        peak = fmaxf(peak, square);
    }
    grades[window] = make_float2(length * fourth / (second * second), sqrtf(peak * length / second));
}

// Tells neutrons from gammas by the share of a scintillator pulse's charge that comes well after its peak.
__global__ void measure_pulse_tails(const uint8_t* traces, float* tail_shares, int pulses, int length) {
    int pulse = thread_index();
    if (pulse >= pulses) return;
    const uint8_t* trace = traces + pulse * length;
    int baseline = (trace[0] + trace[1] + trace[2] + trace[3]) / 4, highest = 0;
    for (int i = 4; i < length; i++) highest = max(highest, trace[i] << 8 | i);
    int tail_start = (highest & 255) + 5, charge = 1, tail = 0;
    for (int i = 4; i < length; i++) {
        int above = max(trace[i] - baseline, 0);
        charge += above;
        if (i >= tail_start) tail += above;
    }
    tail_shares[pulse] = float(tail + 1) / charge;
}

constexpr int HOG_BINS = 31;

// Scores a linear detector at every position of a map of 31-bin gradient histograms.
__global__ void score_hog_windows(const float* cells, const float* weights, float* scores, int width, int height,
                                  int side) {
    int x = blockIdx.x * blockDim.x + threadIdx.x, y = blockIdx.y * blockDim.y + threadIdx.y;
    if (x + side > width || y + side > height) return;
    float score = 0;
    for (int dy = 0; dy < side; dy++)
        for (int dx = 0; dx < side; dx++) {
            const float* cell = cells + ((y + dy) * width + x + dx) * HOG_BINS;
            const float* weight = weights + (dy * side + dx) * HOG_BINS;
            for (int bin = 0; bin < HOG_BINS; bin++) score += cell[bin] * weight[bin];
        }
    scores[y * width + x] = score;
}

// Combines the complex images of an MRI scanner's coils, each weighted by its conjugate sensitivity.
__global__ void combine_mri_coils(const float2* images, const float2* sensitivities, float2* combined, int voxels,
                                  int coils) {
    int voxel = thread_index();
    if (voxel >= voxels) return;
    float real = 0, imaginary = 0, power = 1e-6f;
    for (int coil = 0; coil < coils; coil++) {
        float2 value = images[coil * voxels + voxel], gain = sensitivities[coil * voxels + voxel];
        real += gain.x * value.x + gain.y * value.y;
        imaginary += gain.x * value.y - gain.y * value.x;
        power += gain.x * gain.x + gain.y * gain.y;
    }
    combined[voxel] = make_float2(real / power, imaginary / power);
}

// One Cahn-Hilliard step on a periodic grid whose side is a power of two, in 32 x 32 tiles of 256 threads.
__global__ void separate_alloy_phases(const float* before, float* after, int side, float stiffness, float step) {
    __shared__ float phase[36][36], potential[34][34];
    int left = blockIdx.x * 32, top = blockIdx.y * 32;
    for (unsigned i = threadIdx.x; i < 36 * 36; i += 256) {
        int y = i / 36, x = i % 36;
        phase[y][x] = before[((top + y - 2) & (side - 1)) * side + ((left + x - 2) & (side - 1))];
    }
    __syncthreads();
    for (unsigned i = threadIdx.x; i < 34 * 34; i += 256) {
        int y = i / 34 + 1, x = i % 34 + 1;
        float c = phase[y][x], around = phase[y - 1][x] + phase[y + 1][x] + phase[y][x - 1] + phase[y][x + 1];
        potential[y - 1][x - 1] = c * c * c - c - stiffness * (around - 4 * c);
    }
    __syncthreads();
    for (int pass = 0; pass < 4; pass++) {
        int y = threadIdx.x / 32 + 8 * pass + 1, x = threadIdx.x % 32 + 1;
        float around = potential[y - 1][x] + potential[y + 1][x] + potential[y][x - 1] + potential[y][x + 1];
        after[(top + y - 1) * side + left + x - 1] = phase[y + 1][x + 1] + step * (around - 4 * potential[y][x]);
    }
}

// Each block's share of a soft Dice loss: the overlap of prediction and mask, and their total. Needs 1024 threads.
__global__ void __launch_bounds__(1024) sum_dice_terms(const float4* logits, const uchar4* labels, float2* partial,
                                                       int quads) {
    __shared__ float2 of_warp[32];
    float overlap = 0, total = 0;
    for (int i = thread_index(); i < quads; i += thread_count()) {
        float4 four = logits[i];
        uchar4 marks = labels[i];
        float logit[4] = {four.x, four.y, four.z, four.w};
        int mark[4] = {marks.x, marks.y, marks.z, marks.w};
        for (int k = 0; k < 4; k++) {
            float belief = __fdividef(1, 1 + __expf(-logit[k])), truth = mark[k] >= 128;
            overlap += belief * truth;
            total += belief + truth;
        }
    }
    overlap = warp_sum(overlap);
    total = warp_sum(total);
    if (threadIdx.x % 32 == 0) of_warp[threadIdx.x / 32] = make_float2(overlap, total);
    __syncthreads();
    if (threadIdx.x >= 32) return;
    overlap = warp_sum(of_warp[threadIdx.x].x);
    total = warp_sum(of_warp[threadIdx.x].y);
    if (threadIdx.x == 0) partial[blockIdx.x] = make_float2(overlap, total);
}

}  // namespace

CASE(field_line_connection_lengths) {
    const int lines = 20000;
    std::vector<int> angles = random_integers(lines, 6283, 11);
    std::vector<float2> points(lines);
    for (int i = 0; i < lines; i++) points[i] = make_float2(0.55f + 0.44f * i / lines, angles[i] * 0.001f);
    Buffer<float2> starts(points);
    Buffer<float> lengths(lines);
    trace_field_lines<<<blocks_for(lines, 32), 32>>>(starts, lengths, lines, 280);
}

CASE(mean_shift_grey_modes) {
    const int width = 352, height = 198;
    std::vector<int> grain = random_integers(width * height, 41, 12);
    std::vector<uint8_t> pixels(width * height);
    for (int y = 0; y < height; y++)
        for (int x = 0; x < width; x++)
            pixels[y * width + x] = uint8_t(108 + 90 * std::sin(x * 0.07) * std::cos(y * 0.09) + grain[y * width + x]);
    Buffer<uint8_t> image(pixels), modes(width * height);
    shift_to_grey_modes<<<dim3(blocks_for(width, 16), blocks_for(height, 8)), dim3(16, 8)>>>(image, modes, width,
                                                                                           height, 12);
}

CASE(yin_pitch_periods) {
    const int frames = 1400;
    std::vector<int> pitches = random_integers(frames, 170, 13), hiss = random_integers(frames * PITCH_FRAME, 2001, 14);
    std::vector<int16_t> samples(frames * PITCH_FRAME);
    for (int frame = 0; frame < frames; frame++) {
        int period = 24 + pitches[frame], loudness = frame % 7 ? 16000 : 0;
        for (int i = 0; i < PITCH_FRAME; i++) {
            int at = frame * PITCH_FRAME + i;
            samples[at] = int16_t(i % period * loudness / period - loudness / 2 + hiss[at] - 1000);
        }
    }
    Buffer<int16_t> audio(samples);
    Buffer<int> periods(frames);
    find_pitch_periods<<<blocks_for(frames * 32, 128), 128>>>(audio, periods, frames, 0.12f);
}

CASE(lasso_mineral_unmixing) {
    const int pixels = 45000;
    Gram gram;
    for (int a = 0; a < MINERALS; a++)
        for (int b = 0; b < MINERALS; b++) gram.at[a][b] = std::pow(0.8, std::abs(a - b));
    std::vector<int> draws = random_integers(pixels * MINERALS, 200, 15);
    std::vector<double> mixed(pixels * MINERALS);
    for (int pixel = 0; pixel < pixels; pixel++)
        for (int a = 0; a < MINERALS; a++)
            for (int b = 0; b < MINERALS; b++)
                mixed[a * pixels + pixel] += gram.at[a][b] * std::max(draws[pixel * MINERALS + b] - 130, 0) / 70;
    Buffer<double> projections(mixed), abundances(pixels * MINERALS);
    unmix_minerals<<<blocks_for(pixels, 64), 64>>>(projections, abundances, gram, pixels, 0.05);
}

CASE(diffraction_volume_merging) {
    const int frames = 740, per_frame = 100, photons = frames * per_frame;
    std::vector<int> parts = random_integers(frames * 4, 2000, 16);
    std::vector<float4> turns(frames);
    for (int i = 0; i < frames; i++) {
        float x = parts[4 * i] - 999.5f, y = parts[4 * i + 1] - 999.5f;
        float z = parts[4 * i + 2] - 999.5f, w = parts[4 * i + 3] - 999.5f;
        float length = std::sqrt(x * x + y * y + z * z + w * w);
        turns[i] = make_float4(x / length, y / length, z / length, w / length);
    }
    Buffer<int> hits(random_integers(photons, 128 * 128, 17));
    Buffer<float4> orientations(turns);
    Buffer<unsigned long long> volume(VOLUME_SIDE * VOLUME_SIDE * VOLUME_SIDE, Zeros{});
    merge_diffraction_photons<<<blocks_for(photons, 192), 192>>>(hits, orientations, volume, photons, per_frame);
}

CASE(event_camera_time_slices) {
    const int count = 295000, width = 1280, height = 720, slice_count = 15;
    std::vector<int> draws = random_integers(count, width * height * 2, 18);
    std::vector<CameraEvent> stream(count);
    for (int i = 0; i < count; i++) {
        int pixel = draws[i] / 2;
        uint32_t time = uint32_t(int64_t(i) * slice_count * 4096 / count);
        stream[i] = {uint16_t(pixel % width), uint16_t(pixel / width), time << 1 | uint32_t(draws[i] % 2)};
    }
    Buffer<CameraEvent> events(stream);
    Buffer<int> slices(slice_count * width * height, Zeros{});
    Buffer<unsigned> latest(width * height, Zeros{});
    accumulate_camera_events<<<120, 512>>>(events, slices, latest, count, width, height, make_float2(3e-4f, -1e-4f));
}

CASE(wilke_viscosity_13_species) {
    const int cells = 140000, species = 13;
    Buffer<double> fractions(cells * species, Noise{}), roots(cells * species, Noise{});
    Buffer<double> pairs(2 * species * species, Noise{}), mixture(cells);
    mix_gas_viscosities<<<blocks_for(cells, 160), 160>>>(fractions, roots, pairs.as<double2>(), mixture, cells,
                                                        species);
}

CASE(bearing_kurtosis_117_samples) {
    const int windows = 110000, length = 117;
    Buffer<float> vibration(windows * length / 2, Noise{});
    Buffer<float2> grades(windows);
    grade_bearing_windows<<<blocks_for(windows, 96), 96>>>(vibration.as<int16_t>(), grades, windows, length);
}

CASE(scintillator_tails_45_bytes) {
    const int pulses = 600000, length = 45;
    Buffer<float> traces(pulses * length / 4, Noise{}), tail_shares(pulses);
    measure_pulse_tails<<<blocks_for(pulses, 384), 384>>>(traces.as<uint8_t>(), tail_shares, pulses, length);
}

CASE(hog_detector_31_bins) {
    const int width = 320, height = 180, side = 5;
    Buffer<float> cells(width * height * HOG_BINS, Noise{}), weights(side * side * HOG_BINS, Noise{});
    Buffer<float> scores(width * height);
    score_hog_windows<<<dim3(blocks_for(width, 32), blocks_for(height, 8)), dim3(32, 8)>>>(cells, weights, scores,
                                                                                         width, height, side);
}

CASE(mri_coil_combination) {
    const int voxels = 224 * 224 * 7, coils = 12;
    Buffer<float> images(2 * voxels * coils, Noise{}), sensitivities(2 * voxels * coils, Noise{});
    Buffer<float2> combined(voxels);
    combine_mri_coils<<<blocks_for(voxels, 640), 640>>>(images.as<float2>(), sensitivities.as<float2>(), combined,
                                                       voxels, coils);
}

CASE(cahn_hilliard_step) {
    const int side = 2048;
    Buffer<float> before(side * side, Noise{}), after(side * side);
    separate_alloy_phases<<<dim3(side / 32, side / 32), 256>>>(before, after, side, 0.5f, 0.01f);
}

CASE(soft_dice_loss) {
    const int quads = 224 * 224 * 224 / 4, blocks = 264;
    Buffer<float> logits(4 * quads, Noise{}), labels(quads, Noise{});
    Buffer<float2> partial(blocks);
    sum_dice_terms<<<blocks, 1024>>>(logits.as<float4>(), labels.as<uchar4>(), partial, quads);
}
