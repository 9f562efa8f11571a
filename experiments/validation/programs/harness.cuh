// What the validation cases share. A case is a small program: it allocates, copies its input, and launches.
#pragma once

#include <cuda_runtime.h>

#include <algorithm>
#include <cstdint>
#include <cstdio>
#include <cstdlib>
#include <map>
#include <random>
#include <string>
#include <vector>

constexpr size_t K = 1024, M = K * K;

inline void check(cudaError_t status) {
    if (status == cudaSuccess) return;
    std::fprintf(stderr, "CUDA failed: %s\n", cudaGetErrorString(status));
    std::exit(1);
}

inline std::map<std::string, void (*)()>& cases() {
    static std::map<std::string, void (*)()> registered;
    return registered;
}

#define CASE(name)                                                              \
    static void case_##name();                                                  \
    static const bool has_##name = cases().emplace(#name, case_##name).second; \
    static void case_##name()

// mt19937's output is the same everywhere, which the standard distributions' is not.
inline std::vector<int> random_integers(size_t count, uint32_t below, uint32_t seed = 1) {
    std::mt19937 next(seed);
    std::vector<int> values(count);
    for (int& value : values) value = int(next() % below);
    return values;
}

// Values from 0.5 to 1.5. Large inputs repeat these, so that making them takes no time.
template <typename T>
const std::vector<T>& noise() {
    static const std::vector<T> values = [] {
        std::mt19937 next(7);
        std::vector<T> made(4 * M / sizeof(T));
        for (T& value : made) value = T(0.5f + float(next() >> 8) / float(1 << 24));
        return made;
    }();
    return values;
}

struct Zeros {};
struct Noise {};

template <typename T>
class Buffer {
public:
    explicit Buffer(size_t count) { check(cudaMalloc(&data_, count * sizeof(T))); }
    Buffer(size_t count, Zeros) : Buffer(count) { check(cudaMemset(data_, 0, count * sizeof(T))); }
    Buffer(size_t count, Noise) : Buffer(count) {
        const std::vector<T>& values = noise<T>();
        for (size_t done = 0; done < count; done += values.size())
            upload(done, values.data(), std::min(values.size(), count - done));
    }
    explicit Buffer(const std::vector<T>& values) : Buffer(values.size()) {
        upload(0, values.data(), values.size());
    }
    Buffer(const Buffer&) = delete;
    ~Buffer() { check(cudaFree(data_)); }

    operator T*() const { return data_; }
    template <typename Other>
    Other* as() const { return reinterpret_cast<Other*>(data_); }

private:
    void upload(size_t offset, const T* values, size_t count) {
        check(cudaMemcpy(data_ + offset, values, count * sizeof(T), cudaMemcpyHostToDevice));
    }
    T* data_ = nullptr;
};

inline unsigned blocks_for(size_t threads, unsigned block = 256) { return unsigned((threads + block - 1) / block); }

__device__ inline int thread_index() { return blockIdx.x * blockDim.x + threadIdx.x; }
__device__ inline int thread_count() { return gridDim.x * blockDim.x; }

__device__ inline float warp_sum(float value) {
    for (int distance = 16; distance; distance /= 2) value += __shfl_xor_sync(~0u, value, distance);
    return value;
}
