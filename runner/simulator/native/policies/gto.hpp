// Greedy, then oldest: the warp that issued last goes on while it can.
// It is a header so that the SM can inline it, as it is the usual one.
#pragma once

#include "../warp_scheduler.hpp"

namespace engine {

class GreedyThenOldest final : public WarpScheduler {
public:
    using WarpScheduler::WarpScheduler;

    unsigned pick(std::uint64_t eligible, unsigned last, const SubCoreWarps& warps) override {
        return warps.place_of(choose_rank(eligible, warps.rank_of(last)));
    }

    static unsigned choose_rank(std::uint64_t eligible, unsigned last) {
        return lowest_bit(first_with_bits(eligible & std::uint64_t{1} << last, eligible));
    }
};

inline const Registration<GreedyThenOldest> gto("gto");

}  // namespace engine
