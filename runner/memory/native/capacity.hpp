// The allocator learns its capacity only by asking these two questions. So the range of capacities that would
// have given the same answers is the range in which a replay goes the same way, which a search can skip.
#pragma once

#include <algorithm>
#include <cstdint>

namespace memory {

using Bytes = std::int64_t;

constexpr Bytes kUnlimited = Bytes{1} << 62;

class Capacity {
 public:
  explicit Capacity(Bytes bytes) : bytes_(bytes) {}

  bool holds(Bytes reserved) { return at_least(reserved); }

  bool share_holds(double share, Bytes reserved) {
    const auto part_of = [share](Bytes whole) { return static_cast<Bytes>(share * static_cast<double>(whole)); };
    const double estimate = static_cast<double>(reserved) / share;
    if (estimate >= 0x1p52) return at_least(kUnlimited);
    auto least = static_cast<Bytes>(estimate) + 2;
    while (least > 0 && part_of(least - 1) >= reserved) --least;
    return at_least(least);
  }

  Bytes same_from() const { return same_from_; }
  Bytes same_to() const { return same_to_; }

 private:
  bool at_least(Bytes needed) {
    if (needed <= bytes_) {
      same_from_ = std::max(same_from_, needed);
      return true;
    }
    same_to_ = std::min(same_to_, needed - 1);
    return false;
  }

  Bytes bytes_;
  Bytes same_from_ = 0;
  Bytes same_to_ = kUnlimited;
};

}  // namespace memory
