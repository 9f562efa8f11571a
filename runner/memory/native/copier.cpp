#include "copier.hpp"

#include <cstring>

namespace memory {
namespace {

constexpr int kRelaxedCapture = 2;

template <class... Arguments>
int call(std::uintptr_t function, Arguments... arguments) {
  return reinterpret_cast<int (*)(Arguments...)>(function)(arguments...);
}

}  // namespace

int Copier::copy(void* destination, const void* source, std::size_t size) const {
  if (!size || destination == source) return 0;
  if (!context) {
    std::memmove(destination, source, size);
    return 0;
  }
  const auto [push_context, pop_context, exchange_capture_mode, copy_async, synchronize] = calls;
  if (int status = call(push_context, context)) return status;
  int mode = kRelaxedCapture;  // or the wait would destroy a capture on another stream
  call(exchange_capture_mode, &mode);
  int status = call(copy_async, destination, source, size, stream);
  if (!status) status = call(synchronize, stream);
  call(exchange_capture_mode, &mode);
  std::uintptr_t popped;
  call(pop_context, &popped);
  return status;
}

}  // namespace memory
