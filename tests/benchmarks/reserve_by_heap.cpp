// Why cuMemAddressReserve's time differs between programs: it calls calloc, whose cost depends on the heap.
// Times it on heaps with several histories, and again with its allocations served from a fixed pool. Needs a GPU.
//
//   nvcc -O2 -std=c++17 -Xlinker -export-dynamic tests/benchmarks/reserve_by_heap.cpp -lcuda && taskset -c 15 ./a.out
#include <alloca.h>
#include <cuda.h>

#include <algorithm>
#include <chrono>
#include <cstdio>
#include <cstring>
#include <random>
#include <thread>
#include <vector>

namespace {

enum Mode { kPlain, kLogged, kPooled };
constexpr size_t kSlots = 64, kSlotBytes = 2112;
thread_local Mode mode = kPlain;
alignas(64) char pool[kSlots][kSlotBytes];
size_t free_slots[kSlots], free_count;
struct Request {
  size_t bytes;
  bool zeroed;
} logged[kSlots];
size_t logged_count;

void* intercept(size_t bytes, bool zeroed) {
  if (mode == kLogged && logged_count < kSlots) logged[logged_count++] = {bytes, zeroed};
  if (mode != kPooled || bytes > kSlotBytes || !free_count) return nullptr;
  void* slot = pool[free_slots[--free_count]];
  return zeroed ? memset(slot, 0, bytes) : slot;
}

__attribute__((noinline)) double median_nanoseconds(Mode wanted) {
  using Clock = std::chrono::steady_clock;
  CUmemAllocationProp properties{};
  properties.type = CU_MEM_ALLOCATION_TYPE_PINNED;
  properties.location = {CU_MEM_LOCATION_TYPE_DEVICE, 0};
  CUmemAccessDesc access{properties.location, CU_MEM_ACCESS_FLAGS_PROT_READWRITE};
  size_t size = 2 << 20, granularity;
  double times[70];  // the first ten warm up
  for (int i = 0; i < 70; i++) {
    CUdeviceptr address;
    CUmemGenericAllocationHandle handle;
    cuMemGetAllocationGranularity(&granularity, &properties, CU_MEM_ALLOC_GRANULARITY_RECOMMENDED);
    mode = wanted == kLogged && i != 20 ? kPlain : wanted;
    const auto start = Clock::now();
    if (cuMemAddressReserve(&address, size, 0, 0, 0)) abort();
    const auto end = Clock::now();
    mode = kPlain;
    times[i] = std::chrono::duration<double, std::nano>(end - start).count();
    cuMemCreate(&handle, size, &properties, 0);
    cuMemMap(address, size, 0, handle, 0);
    cuMemSetAccess(address, size, &access, 1);
    cuMemUnmap(address, size);
    cuMemRelease(handle);
    cuMemAddressFree(address, size);
  }
  std::sort(times + 10, times + 70);
  return times[40];
}

struct Variant {
  int heap, stack_offset;
  std::vector<double> medians;
};

// In a new thread, after allocating some blocks and freeing every other one.
double turn(CUcontext context, const Variant& variant, Mode wanted) {
  double median;
  std::thread([&] {
    cuCtxSetCurrent(context);
    std::mt19937 random(variant.heap);
    void* blocks[2000];
    const int count = !variant.heap ? 0 : variant.heap < 3 ? 20 : variant.heap < 5 ? 200 : 2000;
    for (int i = 0; i < count; i++) blocks[i] = malloc(16 + random() % (variant.heap % 2 ? 500 : 4000));
    for (int i = 0; i < count; i += 2) free(blocks[i]);
    *static_cast<volatile char*>(alloca(variant.stack_offset + 16)) = 1;
    median = median_nanoseconds(wanted);
    for (int i = 1; i < count; i += 2) free(blocks[i]);
  }).join();
  return median;
}

}  // namespace

extern "C" {
void* __libc_malloc(size_t);
void* __libc_calloc(size_t, size_t);
void __libc_free(void*);

void* malloc(size_t bytes) {
  void* own = mode ? intercept(bytes, false) : nullptr;
  return own ? own : __libc_malloc(bytes);
}
void* calloc(size_t count, size_t bytes) {
  void* own = mode ? intercept(count * bytes, true) : nullptr;
  return own ? own : __libc_calloc(count, bytes);
}
void free(void* block) {
  const size_t offset = reinterpret_cast<size_t>(block) - reinterpret_cast<size_t>(pool);
  if (offset >= sizeof pool) return __libc_free(block);
  free_slots[free_count++] = offset / kSlotBytes;
}
}

int main() {
  for (; free_count < kSlots; free_count++) free_slots[free_count] = free_count;
  CUcontext context;
  if (cuInit(0) || cuDevicePrimaryCtxRetain(&context, 0)) return puts("This needs a GPU."), 1;
  turn(context, {}, kLogged);
  for (size_t i = 0; i < logged_count; i++) printf("%s(%zu)\n", logged[i].zeroed ? "calloc" : "malloc", logged[i].bytes);
  for (Mode wanted : {kPlain, kPooled}) {
    std::vector<Variant> variants;
    for (int heap = 0; heap < 7; heap++) variants.push_back({heap, 0});
    if (wanted == kPlain) {
      for (int offset : {1040, 2080, 3120}) variants.push_back({0, offset});
    }
    for (auto& variant : variants) variant.medians.reserve(32);
    for (int round = 0; round < 25; round++) {
      for (auto& variant : variants) variant.medians.push_back(turn(context, variant, wanted));
    }
    for (auto& [heap, offset, medians] : variants) {
      std::sort(medians.begin(), medians.end());
      printf("heap %d, stack +%d%s: %.0f ns\n", heap, offset, wanted ? ", pooled" : "", medians[12]);
    }
  }
}
