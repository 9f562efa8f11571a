// Which of a sub-core's eligible warps issues. Each sub-core has a policy object of its own.
#pragma once

#include "block.hpp"
#include "issue_board.hpp"
#include "policy.hpp"

namespace engine {

// A warp keeps its place on the sub-core for life. Its rank is its age: the oldest has rank 0.
class SubCoreWarps {
public:
    SubCoreWarps(const IssueBoard& board, const Warp* first, unsigned stride)
        : board_(board), first_(first), stride_(stride) {}

    unsigned place_of(unsigned rank) const { return board_.warp_of(rank).place; }
    unsigned rank_of(unsigned place) const { return first_[place * stride_].rank; }
    // Its ranks, from that one on.
    std::uint64_t block_of(unsigned rank) const { return board_.block_of_oldest(std::uint64_t{1} << rank); }
    const Instruction& next_instruction(unsigned place) const { return *first_[place * stride_].next; }

private:
    const IssueBoard& board_;
    const Warp* first_;
    unsigned stride_;
};

class WarpScheduler : public Policy {
public:
    using Kind = WarpScheduler;
    using Policy::Policy;

    // `eligible` has a bit for the rank of each warp that can issue, and `last` is the place of the one
    // that issued last. Returns the place of an eligible warp.
    virtual unsigned pick(std::uint64_t eligible, unsigned last, const SubCoreWarps& warps) = 0;
};

}  // namespace engine
