// Which of a sub-core's eligible warps issues.
#pragma once

#include "issue_board.hpp"

namespace engine {

class WarpScheduler {
public:
    enum class Policy { GreedyThenOldest, LooseRoundRobin };

    explicit WarpScheduler(const Parameters& arch) : policy_(arch.choice<Policy>("sm.scheduler", {"gto", "lrr"})) {}

    // From the ranks of the eligible warps, gives the place of one.
    unsigned pick(std::uint64_t eligible, const IssueBoard& board) {
        return last_ = policy_ == Policy::GreedyThenOldest ? greedy_then_oldest(eligible, board)
                                                           : next_in_turn(eligible, board);
    }

private:
    unsigned greedy_then_oldest(std::uint64_t eligible, const IssueBoard& board) const {
        const std::uint64_t same = eligible & std::uint64_t{1} << board.rank_of(last_);
        return board.place_of(lowest_bit(eligible & (same | -std::uint64_t{!same})));  // a branch would be mispredicted
    }

    unsigned next_in_turn(std::uint64_t eligible, const IssueBoard& board) const {
        std::uint64_t places = 0;
        for (; eligible; eligible &= eligible - 1) places |= std::uint64_t{1} << board.place_of(lowest_bit(eligible));
        const std::uint64_t later = places & ~std::uint64_t{1} << last_;
        return lowest_bit(later ? later : places);
    }

    Policy policy_;
    unsigned last_ = 0;
};

}  // namespace engine
