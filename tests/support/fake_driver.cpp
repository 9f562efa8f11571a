// A test double of libcuda.so.1: device queries and VMM, backed by host memory. Its timings mean nothing.
// FAKE_GPUS, FAKE_NAME, FAKE_NO_VMM, FAKE_INIT_STATUS and FAKE_DROP_WRITES shape it. FAKE_LEDGER names a file
// that gets the number of live reservations, handles and mappings at each cuCtxSynchronize.
#include <dlfcn.h>
#include <sys/mman.h>

#include <atomic>
#include <cstdint>
#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <string>

namespace {
constexpr int kInvalidValue = 1, kOutOfMemory = 2, kNotInitialized = 3, kNoDevice = 100, kNotFound = 500;
constexpr size_t kMemory = size_t{1} << 30, kMinimum = 64 << 10, kRecommended = 2 << 20;
std::atomic<long> reservations, handles, mappings;
std::atomic<size_t> used;
bool initialized;

int setting(const char* name, int otherwise) { return getenv(name) ? atoi(getenv(name)) : otherwise; }
}  // namespace

extern "C" {
int cuInit(unsigned) {
  initialized = true;
  return setting("FAKE_GPUS", 1) ? setting("FAKE_INIT_STATUS", 0) : kNoDevice;
}
int cuGetErrorName(int status, const char** name) {
  *name = status == kNoDevice ? "CUDA_ERROR_NO_DEVICE" : "CUDA_ERROR_SYSTEM_DRIVER_MISMATCH";
  return 0;
}
int cuDriverGetVersion(int* version) { return *version = 13000, 0; }
int cuDeviceGetCount(int* count) { return *count = setting("FAKE_GPUS", 1), initialized ? 0 : kNotInitialized; }
int cuDeviceGet(int* device, int ordinal) { return *device = ordinal, 0; }
int cuDeviceGetName(char* name, int length, int) {
  return snprintf(name, length, "%s", getenv("FAKE_NAME") ? getenv("FAKE_NAME") : "Fake GPU"), 0;
}
int cuDeviceGetUuid_v2(char* uuid, int device) { return memset(uuid, device + 1, 16), 0; }
int cuDeviceTotalMem_v2(size_t* bytes, int) { return *bytes = kMemory, 0; }
int cuDeviceGetAttribute(int* value, int attribute, int) {
  return *value = attribute == 102 ? !setting("FAKE_NO_VMM", 0) : 1, 0;
}
int cuDevicePrimaryCtxRetain(void** context, int) { return *context = &initialized, 0; }
int cuCtxSetCurrent(void*) { return 0; }
int cuCtxPushCurrent(void*) { return 0; }
int cuCtxPopCurrent(void**) { return 0; }
int cuCtxSynchronize() {
  if (FILE* ledger = getenv("FAKE_LEDGER") ? fopen(getenv("FAKE_LEDGER"), "w") : nullptr) {
    fprintf(ledger, "%ld %ld %ld", reservations.load(), handles.load(), mappings.load());
    fclose(ledger);
  }
  return 0;
}

int cuMemGetAllocationGranularity(size_t* bytes, void*, int kind) { return *bytes = kind ? kRecommended : kMinimum, 0; }
int cuMemAddressReserve(void** address, size_t size, size_t, void*, uint64_t) {
  *address = mmap(nullptr, size, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
  return *address == MAP_FAILED ? kOutOfMemory : (++reservations, 0);
}
int cuMemAddressFree(void* address, size_t size) { return --reservations, munmap(address, size); }
int cuMemCreate(size_t* handle, size_t size, void*, uint64_t) {
  if (size % kMinimum) return kInvalidValue;
  if ((used += size) > kMemory) return used -= size, kOutOfMemory;
  return *handle = size, ++handles, 0;
}
int cuMemRelease(size_t handle) { return used -= handle, --handles, 0; }
int cuMemMap(void*, size_t size, size_t, size_t handle, uint64_t) { return size == handle ? (++mappings, 0) : kInvalidValue; }
int cuMemSetAccess(void* address, size_t size, void*, size_t) { return mprotect(address, size, PROT_READ | PROT_WRITE); }
int cuMemUnmap(void* address, size_t size) { return --mappings, mprotect(address, size, PROT_NONE); }
int cuMemcpyHtoD(void* to, void* from, size_t size) { return memcpy(to, from, setting("FAKE_DROP_WRITES", 0) ? 0 : size), 0; }
int cuMemcpyDtoH(void* to, void* from, size_t size) { return memcpy(to, from, size), 0; }

int cuGetProcAddress_v2(const char* name, void** function, int, uint64_t, int* found) {
  static void* self = dlopen("libcuda.so.1", RTLD_NOLOAD | RTLD_LAZY);
  *function = dlsym(self, name);
  if (!*function) *function = dlsym(self, (std::string(name) + "_v2").c_str());
  if (found) *found = *function ? 0 : 1;
  return *function ? 0 : kNotFound;
}
}
