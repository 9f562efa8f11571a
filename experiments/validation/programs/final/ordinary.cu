// Everyday kernels, written the usual way.
#include "../harness.cuh"

#include <cuda_bf16.h>
#include <cuda_fp16.h>

#include <cmath>

namespace {

// Eight values make one 16-byte access.
struct alignas(16) EightBfloats {
    __nv_bfloat162 pairs[4];
};
struct alignas(16) EightHalves {
    __half2 pairs[4];
};

// A block per token. The sums stay in registers, so the row is read once.
__global__ void add_and_normalize(const EightBfloats* input, const EightBfloats* gains, EightBfloats* residual,
                                  EightBfloats* output) {
    __shared__ float warp_squares[32];
    int i = thread_index(), lane = threadIdx.x % 32, warps = blockDim.x / 32;
    EightBfloats added = input[i], carried = residual[i];
    float2 sums[4];
    float squares = 0;
    for (int k = 0; k < 4; ++k) {
        float2 a = __bfloat1622float2(added.pairs[k]), b = __bfloat1622float2(carried.pairs[k]);
        sums[k] = make_float2(a.x + b.x, a.y + b.y);
        squares += sums[k].x * sums[k].x + sums[k].y * sums[k].y;
        carried.pairs[k] = __floats2bfloat162_rn(sums[k].x, sums[k].y);
    }
    residual[i] = carried;
    squares = warp_sum(squares);
    if (lane == 0) warp_squares[threadIdx.x / 32] = squares;
    __syncthreads();
    float scale = rsqrtf(warp_sum(lane < warps ? warp_squares[lane] : 0.f) / (8 * blockDim.x) + 1e-6f);
    EightBfloats gain = gains[threadIdx.x], normalized;
    for (int k = 0; k < 4; ++k) {
        float2 g = __bfloat1622float2(gain.pairs[k]);
        normalized.pairs[k] = __floats2bfloat162_rn(sums[k].x * scale * g.x, sums[k].y * scale * g.y);
    }
    output[i] = normalized;
}

constexpr int GROUP_WORDS = 16;

// A warp per output. A word holds eight weights, and 128 weights share a scale.
__global__ void multiply_int4(const unsigned* __restrict__ weights, const __half* __restrict__ scales,
                              const EightHalves* __restrict__ input, int row_words, __half* __restrict__ output) {
    int row = thread_index() / 32, lane = threadIdx.x % 32;
    float sum = 0;
    for (int word = lane; word < row_words; word += 32) {
        unsigned at = row * row_words + word, packed = weights[at];
        EightHalves values = input[word];
        float partial = 0;
        for (int k = 0; k < 4; ++k, packed >>= 8) {
            float2 pair = __half22float2(values.pairs[k]);
            partial += (int(packed & 15) - 8) * pair.x;
            partial += (int(packed >> 4 & 15) - 8) * pair.y;
        }
        sum += partial * __half2float(scales[at / GROUP_WORDS]);
    }
    sum = warp_sum(sum);
    if (lane == 0) output[row] = __float2half(sum);
}

// Doubles each side. A thread goes through several planes, since they all need the same weights.
__global__ void upsample_planes(const float* __restrict__ input, int width, int height, int planes,
                                float* __restrict__ output) {
    int x = blockIdx.x * blockDim.x + threadIdx.x, y = blockIdx.y * blockDim.y + threadIdx.y;
    if (x >= 2 * width || y >= 2 * height) return;
    float from_x = fmaxf(0.5f * x - 0.25f, 0.f), from_y = fmaxf(0.5f * y - 0.25f, 0.f);
    int left = int(from_x), top = int(from_y), right = min(left + 1, width - 1), bottom = min(top + 1, height - 1);
    float across = from_x - left, down = from_y - top;
    for (int plane = blockIdx.z; plane < planes; plane += gridDim.z) {
        const float* source = input + plane * width * height;
        float upper = (1 - across) * source[top * width + left] + across * source[top * width + right];
        float lower = (1 - across) * source[bottom * width + left] + across * source[bottom * width + right];
        output[(plane * 2 * height + y) * 2 * width + x] = (1 - down) * upper + down * lower;
    }
}

constexpr int TOKENS = 512;

// A warp holds a whole row in registers. Scores of later tokens are masked, so they are never read.
__global__ void causal_softmax(const float* scores, float scale, float* probabilities) {
    int row = thread_index() / 32, lane = threadIdx.x % 32, token = row % TOKENS;
    float values[TOKENS / 32], highest = -INFINITY, total = 0;
    for (int k = 0; k < TOKENS / 32; ++k) {
        int column = 32 * k + lane;
        values[k] = column <= token ? scale * scores[row * TOKENS + column] : -INFINITY;
        highest = fmaxf(highest, values[k]);
    }
    for (int distance = 16; distance; distance /= 2) highest = fmaxf(highest, __shfl_xor_sync(~0u, highest, distance));
    for (float& value : values) {
        value = __expf(value - highest);
        total += value;
    }
    float share = 1 / warp_sum(total);
    for (int k = 0; k < TOKENS / 32; ++k) probabilities[row * TOKENS + 32 * k + lane] = values[k] * share;
}

}  // namespace

CASE(rms_norm_with_residual) {
    const int tokens = 1536, hidden = 5120;
    Buffer<__nv_bfloat16> input(tokens * hidden, Noise{}), residual(tokens * hidden, Noise{}), gains(hidden, Noise{});
    Buffer<EightBfloats> output(tokens * hidden / 8);
    add_and_normalize<<<tokens, hidden / 8>>>(input.as<EightBfloats>(), gains.as<EightBfloats>(),
                                              residual.as<EightBfloats>(), output);
}

CASE(int4_weight_projection) {
    const int outputs = 6144, inputs = 4096, row_words = inputs / 8;
    Buffer<int> weights(random_integers(outputs * row_words, ~0u, 41));
    Buffer<__half> scales(outputs * row_words / GROUP_WORDS, Noise{}), input(inputs, Noise{}), output(outputs);
    multiply_int4<<<outputs / 4, 128>>>(weights.as<unsigned>(), scales, input.as<EightHalves>(), row_words, output);
}

CASE(bilinear_feature_upsampling) {
    const int width = 120, height = 68, planes = 128;
    Buffer<float> input(planes * width * height, Noise{}), output(4 * planes * width * height);
    const dim3 grid(blocks_for(2 * width, 32), blocks_for(2 * height, 8), 16);
    upsample_planes<<<grid, dim3(32, 8)>>>(input, width, height, planes, output);
}

CASE(causal_attention_softmax) {
    const int heads = 24, rows = heads * TOKENS;
    Buffer<float> scores(rows * TOKENS, Noise{}), probabilities(rows * TOKENS);
    causal_softmax<<<rows / 8, 256>>>(scores, 0.125f, probabilities);
}
