// Blind cases from image, audio and sensor processing.
#include "../harness.cuh"

namespace {

constexpr int BLOBS = 6;
__constant__ float4 blobs[BLOBS];  // centre and radius

// Sphere tracing of blended blobs over a floor; rays that graze a surface take the most steps.
__global__ void trace_depths(float* depths, int width, int height) {
    int x = blockIdx.x * blockDim.x + threadIdx.x, y = blockIdx.y * blockDim.y + threadIdx.y;
    if (x >= width || y >= height) return;
    float u = (x - 0.5f * width) / height, v = (0.35f * height - y) / height;
    float scale = rsqrtf(u * u + v * v + 1), depth = 0;
    for (int step = 0; step < 72 && depth < 20; ++step) {
        float3 point = {u * scale * depth, v * scale * depth, scale * depth};
        float distance = point.y + 1.5f;
        for (int b = 0; b < BLOBS; ++b) {
            float dx = point.x - blobs[b].x, dy = point.y - blobs[b].y, dz = point.z - blobs[b].z;
            float to_blob = sqrtf(dx * dx + dy * dy + dz * dz) - blobs[b].w;
            float overlap = fmaxf(0.4f - fabsf(distance - to_blob), 0);
            distance = fminf(distance, to_blob) - 0.625f * overlap * overlap;
        }
        if (distance < 0.002f * depth) break;
        depth += distance;
    }
    depths[y * width + x] = depth;
}

// How far each peak stands above its valleys: it looks both ways until a higher sample or the window's end.
__global__ void measure_prominences(const float* __restrict__ signal, float* __restrict__ prominences, int window,
                                    int count) {
    int i = thread_index();
    if (i >= count) return;
    float height = signal[i], left_valley = height, right_valley = height;
    if (i > 0 && i < count - 1 && signal[i - 1] < height && signal[i + 1] < height) {
        for (int j = i - 1; j >= max(i - window, 0) && signal[j] <= height; --j)
            left_valley = fminf(left_valley, signal[j]);
        for (int j = i + 1; j <= min(i + window, count - 1) && signal[j] <= height; ++j)
            right_valley = fminf(right_valley, signal[j]);
    }
    prominences[i] = height - fmaxf(left_valley, right_valley);
}

// Reads a stream of words from the lowest bit up.
struct BitReader {
    const uint32_t* next;
    uint64_t bits;
    int available;

    __device__ uint32_t take(int count) {
        if (available < count) {
            bits |= uint64_t(*next++) << available;
            available += 32;
        }
        uint32_t value = uint32_t(bits) & ((1u << count) - 1);
        bits >>= count;
        available -= count;
        return value;
    }
};

// Decodes Rice-coded differences, one frame a thread; the unary part of a code has any length.
__global__ void decode_rice(const uint32_t* __restrict__ stream, const int* __restrict__ frame_starts,
                            short* __restrict__ samples, int low_bits, int frame_length, int frames) {
    int frame = thread_index();
    if (frame >= frames) return;
    BitReader reader{stream + frame_starts[frame], 0, 0};
    int sample = 0;
    for (int i = 0; i < frame_length; ++i) {
        uint32_t quotient = 0;
        while (reader.take(1)) ++quotient;
        uint32_t folded = quotient << low_bits | reader.take(low_bits);
        sample += int(folded >> 1) ^ -int(folded & 1);
        samples[i * frames + frame] = short(sample);
    }
}

constexpr int MAP_SIDE = 640, MAP_LEVELS = 64;
__constant__ float sensor_to_map[3][4];

// Moves lidar returns into map coordinates and sets their voxels' bits.
__global__ void mark_voxels(const float4* __restrict__ returns, unsigned* occupied, float least_intensity, int count) {
    int i = thread_index();
    if (i >= count) return;
    float4 point = returns[i];
    if (point.w < least_intensity) return;
    unsigned cell[3];  // a negative coordinate wraps round, and so fails the range test too
    for (int axis = 0; axis < 3; ++axis) {
        const float* row = sensor_to_map[axis];
        cell[axis] = __float2int_rd(row[0] * point.x + row[1] * point.y + row[2] * point.z + row[3]);
    }
    if (cell[0] >= MAP_SIDE || cell[1] >= MAP_SIDE || cell[2] >= MAP_LEVELS) return;
    atomicOr(&occupied[(cell[1] * MAP_SIDE + cell[0]) * (MAP_LEVELS / 32) + cell[2] / 32], 1u << cell[2] % 32);
}

constexpr int EYE_PHASES = 64, EYE_LEVELS = 96;

// An oscilloscope's eye diagram: counts samples by clock phase and voltage in shared memory, then merges.
__global__ void draw_eye_diagram(const float* __restrict__ voltages, unsigned* diagram, unsigned phase_step,
                                 int count) {
    __shared__ unsigned hits[EYE_LEVELS * EYE_PHASES];
    for (int bin = threadIdx.x; bin < EYE_LEVELS * EYE_PHASES; bin += blockDim.x) hits[bin] = 0;
    __syncthreads();
    for (int i = thread_index(); i < count; i += thread_count()) {
        unsigned phase = unsigned(i) * phase_step >> 26;  // the accumulator wraps once a period
        int level = min(max(int((voltages[i] - 0.4f) * 80), 0), EYE_LEVELS - 1);
        atomicAdd(&hits[level * EYE_PHASES + phase], 1u);
    }
    __syncthreads();
    for (int bin = threadIdx.x; bin < EYE_LEVELS * EYE_PHASES; bin += blockDim.x)
        if (hits[bin]) atomicAdd(&diagram[bin], hits[bin]);
}

// Resamples stereo sound by up / down; neighbouring outputs use different rows of the filter bank.
__global__ void resample_polyphase(const float2* __restrict__ input, const float* __restrict__ bank,
                                   float2* __restrict__ output, int up, int down, int taps, int count) {
    int i = thread_index();
    if (i >= count) return;
    const float2* window = input + i * down / up;
    const float* filter = bank + i * down % up * taps;
    float2 sum = {0, 0};
    for (int tap = 0; tap < taps; ++tap) {
        float2 sample = window[tap];
        sum.x += filter[tap] * sample.x;
        sum.y += filter[tap] * sample.y;
    }
    output[i] = sum;
}

// Bilinear demosaicing, one RGGB quad a thread, into 6-byte pixels; the raw frame has a one-pixel border.
__global__ void demosaic_quads(const uint16_t* __restrict__ raw, ushort3* __restrict__ rgb, int raw_pitch, int width,
                               int height) {
    int x = 2 * (blockIdx.x * blockDim.x + threadIdx.x), y = 2 * (blockIdx.y * blockDim.y + threadIdx.y);
    if (x >= width || y >= height) return;
    int p[4][4];
    for (int row = 0; row < 4; ++row)
        for (int column = 0; column < 4; ++column) p[row][column] = raw[(y + row) * raw_pitch + x + column];
    ushort3* out = rgb + y * width + x;
    out[0] = make_ushort3(p[1][1], (p[0][1] + p[2][1] + p[1][0] + p[1][2]) / 4,
                          (p[0][0] + p[0][2] + p[2][0] + p[2][2]) / 4);
    out[1] = make_ushort3((p[1][1] + p[1][3]) / 2, p[1][2], (p[0][2] + p[2][2]) / 2);
    out[width] = make_ushort3((p[1][1] + p[3][1]) / 2, p[2][1], (p[2][0] + p[2][2]) / 2);
    out[width + 1] = make_ushort3((p[1][1] + p[1][3] + p[3][1] + p[3][3]) / 4,
                                  (p[1][2] + p[3][2] + p[2][1] + p[2][3]) / 4, p[2][2]);
}

// Filters each trace forwards and then backwards, which cancels the phase shift; a thread walks a whole trace.
__global__ void filter_both_ways(const float* __restrict__ traces, float* __restrict__ filtered, float gain,
                                 float2 feedback, int length, int count) {
    int trace = thread_index();
    if (trace >= count) return;
    const float* in = traces + trace * length;
    float* out = filtered + trace * length;
    float last = in[0], before_last = last;
    auto advance = [&](float sample) {
        float value = gain * sample + feedback.x * last + feedback.y * before_last;
        before_last = last;
        return last = value;
    };
    for (int i = 0; i < length; ++i) out[i] = advance(in[i]);
    before_last = last;
    for (int i = length - 1; i >= 0; --i) out[i] = advance(out[i]);
}

constexpr int RADIUS = 3, TILE_WIDTH = 32, TILE_HEIGHT = 12;

// An edge-preserving 7 x 7 bilateral filter over a shared tile with clamped borders.
__global__ void filter_bilateral(const float* __restrict__ image, float* __restrict__ smoothed, float space_falloff,
                                 float range_falloff, int width, int height) {
    __shared__ float tile[TILE_HEIGHT + 2 * RADIUS][TILE_WIDTH + 2 * RADIUS];
    int left = blockIdx.x * TILE_WIDTH, top = blockIdx.y * TILE_HEIGHT;
    for (int row = threadIdx.y; row < TILE_HEIGHT + 2 * RADIUS; row += TILE_HEIGHT)
        for (int column = threadIdx.x; column < TILE_WIDTH + 2 * RADIUS; column += TILE_WIDTH) {
            int y = min(max(top + row - RADIUS, 0), height - 1), x = min(max(left + column - RADIUS, 0), width - 1);
            tile[row][column] = image[y * width + x];
        }
    __syncthreads();
    int x = left + threadIdx.x, y = top + threadIdx.y;
    if (x >= width || y >= height) return;
    float centre = tile[threadIdx.y + RADIUS][threadIdx.x + RADIUS], sum = 0, total_weight = 0;
    for (int dy = -RADIUS; dy <= RADIUS; ++dy)
        for (int dx = -RADIUS; dx <= RADIUS; ++dx) {
            float value = tile[threadIdx.y + RADIUS + dy][threadIdx.x + RADIUS + dx], difference = value - centre;
            float weight = __expf(-space_falloff * (dx * dx + dy * dy) - range_falloff * difference * difference);
            sum += weight * value;
            total_weight += weight;
        }
    smoothed[y * width + x] = sum / total_weight;
}

}  // namespace

CASE(sphere_traced_blobs) {
    const int width = 320, height = 200;
    const float4 scene[BLOBS] = {{0, -0.5f, 5, 1},  {1.2f, 0.2f, 5.5f, 0.7f},   {-1.6f, -1, 4, 0.5f},
                                 {-3, 0, 8, 1.4f}, {2.2f, -1.1f, 3.8f, 0.4f}, {4, 0.5f, 10, 1.6f}};
    check(cudaMemcpyToSymbol(blobs, scene, sizeof(scene)));
    Buffer<float> depths(width * height);
    trace_depths<<<dim3(width / 8, height / 8), dim3(8, 8)>>>(depths, width, height);
}

CASE(peak_prominences) {
    const int count = 110000, window = 160;
    Buffer<float> signal(count, Noise{}), prominences(count);
    measure_prominences<<<blocks_for(count), 256>>>(signal, prominences, window, count);
}

CASE(rice_coded_audio) {
    const int frames = 14000, frame_length = 64, low_bits = 5;
    std::mt19937 next(21);
    std::vector<uint32_t> words;
    std::vector<int> starts(frames);
    for (int& start : starts) {
        start = int(words.size());
        uint64_t pending = 0;
        int used = 0;
        for (int i = 0; i < frame_length; ++i) {
            uint32_t draw = uint32_t(next());
            int quotient = __builtin_ctz(draw | 1u << 20);  // geometric, as Rice coding assumes
            uint64_t remainder = draw >> (32 - low_bits);
            pending |= (((1ull << quotient) - 1) | remainder << (quotient + 1)) << used;
            used += quotient + 1 + low_bits;
            if (used >= 32) {
                words.push_back(uint32_t(pending));
                pending >>= 32;
                used -= 32;
            }
        }
        words.push_back(uint32_t(pending));  // frames start on a word
    }
    Buffer<uint32_t> stream(words);
    Buffer<int> frame_starts(starts);
    Buffer<short> samples(frames * frame_length);
    decode_rice<<<blocks_for(frames, 128), 128>>>(stream, frame_starts, samples, low_bits, frame_length, frames);
}

CASE(lidar_voxel_occupancy) {
    const int count = 1200000;
    // A turn about the vertical and a scale, which leaves the cloud's corners outside the map.
    const float pose[3][4] = {{576, -168, 0, -88}, {168, 576, 0, -424}, {0, 0, 60, -28}};
    check(cudaMemcpyToSymbol(sensor_to_map, pose, sizeof(pose)));
    Buffer<float> returns(4 * count, Noise{});
    Buffer<unsigned> occupied(MAP_SIDE * MAP_SIDE * MAP_LEVELS / 32, Zeros{});
    mark_voxels<<<blocks_for(count, 320), 320>>>(returns.as<float4>(), occupied, 0.6f, count);
}

CASE(eye_diagram) {
    const int count = 6000000;
    Buffer<float> voltages(count, Noise{});
    Buffer<unsigned> diagram(EYE_LEVELS * EYE_PHASES, Zeros{});
    draw_eye_diagram<<<264, 768>>>(voltages, diagram, 0x1779b97fu, count);
}

CASE(polyphase_44k_to_48k) {
    const int up = 160, down = 147, taps = 27, count = 168000, input_count = count * down / up + taps;
    Buffer<float> input(2 * input_count, Noise{}), bank(up * taps, Noise{});
    Buffer<float2> output(count);
    resample_polyphase<<<blocks_for(count, 224), 224>>>(input.as<float2>(), bank, output, up, down, taps, count);
}

CASE(bayer_demosaic) {
    const int width = 2046, height = 1086, raw_pitch = width + 5;
    std::vector<int> counts = random_integers(raw_pitch * (height + 2), 4096, 22);
    Buffer<uint16_t> raw(std::vector<uint16_t>(counts.begin(), counts.end()));
    Buffer<ushort3> rgb(width * height);
    const dim3 block(16, 16), grid(blocks_for(width / 2, block.x), blocks_for(height / 2, block.y));
    demosaic_quads<<<grid, block>>>(raw, rgb, raw_pitch, width, height);
}

CASE(zero_phase_seismic_traces) {
    const int count = 6000, length = 151;
    Buffer<float> traces(count * length, Noise{}), filtered(count * length);
    filter_both_ways<<<blocks_for(count, 64), 64>>>(traces, filtered, 0.15f, make_float2(1.3f, -0.45f), length, count);
}

CASE(bilateral_denoise) {
    const int width = 900, height = 540;
    Buffer<float> image(width * height, Noise{}), smoothed(width * height);
    const dim3 block(TILE_WIDTH, TILE_HEIGHT), grid(blocks_for(width, TILE_WIDTH), blocks_for(height, TILE_HEIGHT));
    filter_bilateral<<<grid, block>>>(image, smoothed, 0.125f, 8, width, height);
}
