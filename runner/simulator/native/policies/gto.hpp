// Greedy, then oldest: the warp that issued last goes on while it can.
// It is a header so that the SM can inline it, as it is the usual one.
#pragma once

#include "../warp_scheduler.hpp"

namespace engine {

class GreedyThenOldest final : public WarpScheduler {
public:
    using WarpScheduler::WarpScheduler;

    unsigned pick(std::uint64_t eligible, unsigned last, const SubCoreWarps& warps) override {
        return choose(eligible, last, warps);
    }

    static unsigned choose(std::uint64_t eligible, unsigned last, const SubCoreWarps& warps) {
        const std::uint64_t same = eligible & std::uint64_t{1} << warps.rank_of(last);
        return warps.place_of(lowest_bit(eligible & (same | -std::uint64_t{!same})));  // a branch would be mispredicted
    }
};

inline const Registration<GreedyThenOldest> gto("gto");

}  // namespace engine
