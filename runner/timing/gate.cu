__device__ unsigned long long now() {
  unsigned long long nanoseconds;
  asm volatile("mov.u64 %0, %%globaltimer;" : "=l"(nanoseconds));
  return nanoseconds;
}

// In pinned host memory. gate.py has its twin.
struct Shared {
  unsigned long long is_open, patience_ns, gave_up, cycles, nanoseconds;
};

// Holds its stream until the host has queued what follows. A host that waits for the GPU meanwhile would
// never open it, hence the limit.
extern "C" __global__ void hold(volatile Shared* shared) {
  const auto deadline = now() + shared->patience_ns;
  while (!shared->is_open) {
    // The flag is read again, since this kernel may have been preempted for the whole time.
    if (now() > deadline) {
      shared->gave_up = !shared->is_open;
      return;
    }
  }
}

// Counts cycles from one tick of the global timer to a later one, so its resolution does not matter.
extern "C" __global__ void count_cycles(volatile Shared* shared) {
  unsigned long long start, end;
  for (const auto before = now(); (start = now()) == before;) {}
  const long long first = clock64();
  while ((end = now()) - start < 8000) {}
  const long long last = clock64();
  shared->cycles = last - first;
  shared->nanoseconds = end - start;
}
