// Ordinary kernels: shared-memory tiles, a stencil, a reduction and elementwise maths.
#include "../harness.cuh"

namespace {

constexpr int corner_tile_width = 32, corner_tile_height = 32, corner_block_height = 8;

// Takes the image's gradients, and sums their products over 3 by 3 windows.
__global__ void harris_response(const float2* gradients, float* response, int width, int height) {
    constexpr int padded_width = corner_tile_width + 2, padded_height = corner_tile_height + 2;
    constexpr int rows_per_thread = corner_tile_height / corner_block_height;
    __shared__ float2 tile[padded_height][padded_width];
    int left = blockIdx.x * corner_tile_width, top = blockIdx.y * corner_tile_height;
    for (int i = threadIdx.y * corner_tile_width + threadIdx.x; i < padded_width * padded_height;
         i += corner_tile_width * corner_block_height) {
        int row = i / padded_width, column = i % padded_width;
        int x = min(max(left + column - 1, 0), width - 1), y = min(max(top + row - 1, 0), height - 1);
        tile[row][column] = gradients[y * width + x];
    }
    __syncthreads();
    for (int i = 0; i < rows_per_thread; ++i) {
        int row = threadIdx.y * rows_per_thread + i, x = left + threadIdx.x, y = top + row;
        float xx = 0, xy = 0, yy = 0;
        for (int down = 0; down < 3; ++down)
            for (int across = 0; across < 3; ++across) {
                float2 gradient = tile[row + down][threadIdx.x + across];
                xx += gradient.x * gradient.x;
                xy += gradient.x * gradient.y;
                yy += gradient.y * gradient.y;
            }
        if (x < width && y < height) response[y * width + x] = xx * yy - xy * xy - 0.04f * (xx + yy) * (xx + yy);
    }
}

// Each cell holds the soil's water and the plants' biomass. Water also runs downhill, to the left.
__global__ void grow_vegetation(const double2* now, const float* rainfall, double2* next, int width, int height) {
    int x = blockIdx.x * blockDim.x + threadIdx.x, y = blockIdx.y * blockDim.y + threadIdx.y;
    if (x >= width || y >= height) return;
    int at = y * width + x;
    double2 cell = now[at], west = now[x > 0 ? at - 1 : at], east = now[x + 1 < width ? at + 1 : at];
    double2 north = now[y > 0 ? at - width : at], south = now[y + 1 < height ? at + width : at];
    double uptake = cell.x * cell.y * cell.y;
    double seepage = west.x + east.x + north.x + south.x - 4 * cell.x;
    double seeding = west.y + east.y + north.y + south.y - 4 * cell.y;
    double water_rate = rainfall[at] - cell.x - uptake + 18.25 * (east.x - cell.x) + 5 * seepage;
    next[at] = make_double2(cell.x + 0.002 * water_rate, cell.y + 0.002 * (uptake - 0.45 * cell.y + seeding));
}

// One block per machine: the energy its spindle drew, and the highest power it reached.
__global__ void summarise_spindle_loads(const float2* torques, const float2* speeds, float2* summaries, int pairs) {
    __shared__ float warp_energy[32], warp_peak[32];
    float energy = 0, peak = 0;
    for (int i = threadIdx.x; i < pairs; i += blockDim.x) {
        float2 torque = torques[blockIdx.x * pairs + i], speed = speeds[blockIdx.x * pairs + i];
        energy += torque.x * speed.x + torque.y * speed.y;
        peak = fmaxf(peak, fmaxf(torque.x * speed.x, torque.y * speed.y));
    }
    energy = warp_sum(energy);
    for (int distance = 16; distance; distance /= 2) peak = fmaxf(peak, __shfl_xor_sync(~0u, peak, distance));
    if (threadIdx.x % 32 == 0) {
        warp_energy[threadIdx.x / 32] = energy;
        warp_peak[threadIdx.x / 32] = peak;
    }
    __syncthreads();
    if (threadIdx.x != 0) return;
    for (int warp = 1; warp < blockDim.x / 32; ++warp) {
        energy += warp_energy[warp];
        peak = fmaxf(peak, warp_peak[warp]);
    }
    summaries[blockIdx.x] = make_float2(0.01f * energy, peak);
}

// The Penman-Monteith equation for reference grass, in millimetres a day. The weather comes as ratios to its normals.
__global__ void evapotranspiration(const float4* weather, const float* crop_factors, float* demand, int count) {
    int i = thread_index();
    if (i >= count) return;
    float4 ratios = weather[i];
    float celsius = 19 * ratios.x, humidity = 0.6f * ratios.y, wind = 2.2f * ratios.z, radiation = 13 * ratios.w;
    float inverse_shifted = __fdividef(1, celsius + 237.3f);
    float saturation = 0.6108f * expf(17.27f * celsius * inverse_shifted);
    float slope = 4098 * saturation * inverse_shifted * inverse_shifted;
    float drying = 0.066f * __fdividef(900, celsius + 273) * wind * saturation * (1 - humidity);
    demand[i] = crop_factors[i] * (0.408f * slope * radiation + drying) / (slope + 0.066f * (1 + 0.34f * wind));
}

constexpr int ambisonic_channels = 16, loudspeakers = 12, frames_per_block = 128;

// Turns interleaved ambisonic frames into one plane per loudspeaker.
__global__ void decode_ambisonics(const float4* interleaved, const float* decoder, float* planes, int frames) {
    constexpr int quads_per_frame = ambisonic_channels / 4;
    __shared__ float tile[frames_per_block][ambisonic_channels + 1];
    __shared__ __align__(16) float gains[loudspeakers * ambisonic_channels];
    for (int i = threadIdx.x; i < loudspeakers * ambisonic_channels; i += frames_per_block) gains[i] = decoder[i];
    int first_frame = blockIdx.x * frames_per_block;
    for (int part = 0; part < quads_per_frame; ++part) {
        int i = part * frames_per_block + threadIdx.x;
        float4 quad = interleaved[first_frame * quads_per_frame + i];
        float* staged = &tile[i / quads_per_frame][i % quads_per_frame * 4];
        staged[0] = quad.x, staged[1] = quad.y, staged[2] = quad.z, staged[3] = quad.w;
    }
    __syncthreads();
    for (int speaker = 0; speaker < loudspeakers; ++speaker) {
        float sample = 0;
        for (int channel = 0; channel < ambisonic_channels; ++channel)
            sample += gains[speaker * ambisonic_channels + channel] * tile[threadIdx.x][channel];
        planes[speaker * frames + first_frame + threadIdx.x] = sample;
    }
}

}  // namespace

CASE(harris_corner_response) {
    const int width = 1600, height = 1100;
    Buffer<float> gradients(2 * width * height, Noise{}), response(width * height);
    const dim3 block(corner_tile_width, corner_block_height);
    const dim3 grid(blocks_for(width, corner_tile_width), blocks_for(height, corner_tile_height));
    harris_response<<<grid, block>>>(gradients.as<float2>(), response, width, height);
}

CASE(dryland_vegetation_step) {
    const int width = 1400, height = 1050;
    Buffer<double> now(2 * width * height, Noise{});
    Buffer<double2> next(width * height);
    Buffer<float> rainfall(width * height, Noise{});
    const dim3 block(64, 6), grid(blocks_for(width, block.x), blocks_for(height, block.y));
    grow_vegetation<<<grid, block>>>(now.as<double2>(), rainfall, next, width, height);
}

CASE(spindle_energy_summaries) {
    const int machines = 750, samples = 12000;
    Buffer<float> torques(machines * samples, Noise{}), speeds(machines * samples, Noise{});
    Buffer<float2> summaries(machines);
    summarise_spindle_loads<<<machines, 320>>>(torques.as<float2>(), speeds.as<float2>(), summaries, samples / 2);
}

CASE(irrigation_water_demand) {
    const int count = 1700000;
    Buffer<float> weather(4 * count, Noise{}), crop_factors(count, Noise{}), demand(count);
    evapotranspiration<<<blocks_for(count, 512), 512>>>(weather.as<float4>(), crop_factors, demand, count);
}

CASE(ambisonic_speaker_decoding) {
    const int blocks = 2625, frames = blocks * frames_per_block;
    Buffer<float> interleaved(frames * ambisonic_channels, Noise{}), planes(frames * loudspeakers);
    Buffer<float> decoder(loudspeakers * ambisonic_channels, Noise{});
    decode_ambisonics<<<blocks, frames_per_block>>>(interleaved.as<float4>(), decoder, planes, frames);
}
