// The order in which a cache's lines were last used, as a stamp for each.
#pragma once

#include "host.hpp"

namespace engine {

class Recency {
public:
    using Stamp = std::uint32_t;

    Stamp now() { return ++clock_; }
    Stamp next() const { return clock_ + 1; }
    Stamp long_ago() const { return clock_ - kLongAgo; }

    bool is_long_ago(Stamp stamp) const { return clock_ - stamp >= kLongAgo; }
    bool is_recent(Stamp stamp) const { return clock_ - stamp < kRecent; }
    bool is_older(Stamp stamp, Stamp other) const { return clock_ - stamp > clock_ - other; }

    // Ages are right even after the clock wraps. Of equal ones, the first is taken.
    unsigned oldest(const Stamp* stamps, unsigned ways) const {
        if (ways == Sixteen::kSize) return first_largest_difference(clock_, stamps);
        std::uint64_t oldest = 0;  // the age, and then the way
        for (unsigned way = 0; way < ways; ++way)
            oldest = std::max(oldest, std::uint64_t{clock_ - stamps[way]} << 32 | ~way);
        return ~static_cast<unsigned>(oldest);
    }

private:
    static constexpr Stamp kLongAgo = Stamp{1} << 31, kRecent = 256;

    Stamp clock_ = 0;
};

}  // namespace engine
