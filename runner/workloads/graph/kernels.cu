// The graph workload's kernels. Every parameter is 64 bits wide, as kernels.py expects.

using u64 = unsigned long long;

__device__ u64 first_index() { return u64(blockIdx.x) * blockDim.x + threadIdx.x; }
__device__ u64 stride() { return u64(gridDim.x) * blockDim.x; }

// All nodes share one destination, so each also leaves a receipt: the source that it read.
__device__ void copy_and_sign(const char* source, char* destination, u64 bytes, u64* receipt) {
  __builtin_assume(__isGlobal(source));  // a pointer from the table gets the same loads as a parameter
  const u64 vectors = bytes / sizeof(uint4);
  for (u64 i = first_index(); i < vectors; i += stride()) {
    reinterpret_cast<uint4*>(destination)[i] = reinterpret_cast<const uint4*>(source)[i];
  }
  const u64 tail = vectors * sizeof(uint4) + first_index();
  if (tail < bytes) destination[tail] = source[tail];
  if (first_index() == 0) *receipt = reinterpret_cast<u64>(source);
}

extern "C" __global__ void copy(const char* source, char* destination, u64 bytes, u64* receipt) {
  copy_and_sign(source, destination, bytes, receipt);
}

extern "C" __global__ void copy_indirect(const char* const* entry, char* destination, u64 bytes, u64* receipt) {
  copy_and_sign(*entry, destination, bytes, receipt);
}

extern "C" __global__ void square(const float* input, float* squares, u64 count) {
  for (u64 i = first_index(); i < count; i += stride()) squares[i] = input[i] * input[i];
}

extern "C" __global__ void negate(const float* squares, float* result, u64 count) {
  for (u64 i = first_index(); i < count; i += stride()) result[i] = -squares[i];
}

// tally[0] counts the comparisons, which shows that they ran, and tally[1] the elements that differed.
extern "C" __global__ void compare(const float* result, const float* expected, u64 count, u64* tally) {
  if (first_index() == 0) atomicAdd(&tally[0], 1);
  for (u64 i = first_index(); i < count; i += stride()) {
    if (result[i] != expected[i]) atomicAdd(&tally[1], 1);
  }
}

// The least work that still proves that a node ran.
extern "C" __global__ void count_run(u64* runs) {
  if (first_index() == 0) atomicAdd(runs, 1);
}
