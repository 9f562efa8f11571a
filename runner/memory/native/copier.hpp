// A copy and the wait for it in one call, because the same steps from Python cost as much as a small copy.
#pragma once

#include <array>
#include <cstddef>
#include <cstdint>

namespace memory {

struct Copier {
  using Calls = std::array<std::uintptr_t, 5>;  // the driver's functions, as operations.py lists them

  std::size_t itemsize;
  std::uintptr_t context = 0;  // none on the host
  std::uintptr_t stream = 0;
  Calls calls{};

  // Returns the driver's status.
  int copy(void* destination, const void* source, std::size_t size) const;
};

}  // namespace memory
