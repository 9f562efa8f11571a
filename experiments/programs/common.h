// What the sample programs share. Build one with: nvcc -arch=native vector_add.cu -o vector_add
#pragma once
#include <cuda_runtime.h>

#include <cstdio>
#include <cstdlib>
#include <vector>

inline void check(cudaError_t status) {
    if (status == cudaSuccess) return;
    std::fprintf(stderr, "CUDA error: %s\n", cudaGetErrorString(status));
    std::exit(1);
}

inline int argument(int argc, char** argv, int position, int fallback) {
    const int value = position < argc ? std::atoi(argv[position]) : fallback;
    if (value > 0) return value;
    std::fprintf(stderr, "argument %d must be a positive number, not %s\n", position, argv[position]);
    std::exit(2);
}

inline int blocks_for(int threads, int block) { return (threads + block - 1) / block; }

// Prints the verdict and returns the exit status.
inline int report(const char* program, bool right) {
    std::printf("%s: %s\n", program, right ? "right" : "WRONG");
    return right ? 0 : 1;
}

template <typename T>
class DeviceArray {
public:
    explicit DeviceArray(size_t length) : length_(length) { check(cudaMalloc(&data_, length * sizeof(T))); }

    explicit DeviceArray(const std::vector<T>& values) : DeviceArray(values.size()) {
        check(cudaMemcpy(data_, values.data(), length_ * sizeof(T), cudaMemcpyHostToDevice));
    }

    DeviceArray(const DeviceArray&) = delete;
    ~DeviceArray() { cudaFree(data_); }

    operator T*() const { return data_; }

    std::vector<T> to_host() const {
        check(cudaGetLastError());
        std::vector<T> values(length_);
        check(cudaMemcpy(values.data(), data_, length_ * sizeof(T), cudaMemcpyDeviceToHost));
        return values;
    }

private:
    T* data_ = nullptr;
    size_t length_;
};
