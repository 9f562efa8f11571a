// Greedy, then oldest block: the warp that issued last goes on while it can. Within a block, a warp that
// yields, as the compiler marks it, lets the others go first.
// It is a header so that the SM can inline it, as it is Hopper's.
#pragma once

#include "../warp_scheduler.hpp"

namespace engine {

class GreedyThenOldestBlock final : public WarpScheduler {
public:
    using WarpScheduler::WarpScheduler;

    unsigned pick(std::uint64_t eligible, unsigned last, const SubCoreWarps& warps) override {
        const unsigned rank =
            choose_rank(eligible, warps.rank_of(last), warps.block_of(lowest_bit(eligible)), yielded_);
        yielded_ |= std::uint64_t{warps.next_instruction(warps.place_of(rank)).yields} << rank;
        return warps.place_of(rank);
    }

    // `block` has the ranks of the oldest eligible warp's block, and `yielded` those that let others go first.
    static unsigned choose_rank(std::uint64_t eligible, unsigned last, std::uint64_t block, std::uint64_t& yielded) {
        const std::uint64_t greedy = eligible & std::uint64_t{1} << last, waiting = eligible & block & ~yielded;
        const std::uint64_t wanted = first_with_bits(greedy, waiting);
        yielded &= ~(block & all_bits_if(!wanted));
        return lowest_bit(first_with_bits(wanted, eligible));
    }

private:
    std::uint64_t yielded_ = 0;
};

inline const Registration<GreedyThenOldestBlock> gtob("gtob");

}  // namespace engine
