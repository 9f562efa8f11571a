// The L1 looks up one line a cycle in each of its tag banks, apart from the data banks and for a whole warp at once.
#pragma once

#include "interconnect.hpp"

namespace engine {

class TagBanks {
public:
    explicit TagBanks(const Parameters& arch)
        : count_(arch.count("l1.tags_per_cycle")),
          masks_{arch.count("l1.tag_hash_low") / kLineBytes, arch.count("l1.tag_hash_high") / kLineBytes} {}

    unsigned count() const { return count_; }

    unsigned cycles_for(const std::vector<LineAccess>& lines) const {
        std::array<std::uint16_t, kLanes> depth{};
        unsigned deepest = 0;
        for (const LineAccess& access : lines) deepest = std::max<unsigned>(deepest, ++depth[bank_of(access.line)]);
        return deepest;
    }

private:
    unsigned bank_of(Address line) const {
        const auto bits = static_cast<std::uint32_t>(line);
        const unsigned hash =
            (bits & ~3u) | __builtin_parity(bits & masks_[1]) << 1 | __builtin_parity(bits & masks_[0]);
        return count_ & (count_ - 1) ? hash % count_ : hash & (count_ - 1);
    }

    unsigned count_;
    std::array<std::uint32_t, 2> masks_;
};

}  // namespace engine
