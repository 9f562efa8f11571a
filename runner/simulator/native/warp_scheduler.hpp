// Which of a sub-core's eligible warps issues. Warps are known by their place in the sub-core.
#pragma once

#include <array>

#include "common.hpp"

namespace engine {

constexpr unsigned kPlacesPerSubCore = 64;

class WarpScheduler {
public:
    enum class Policy { GreedyThenOldest, LooseRoundRobin };

    explicit WarpScheduler(const Parameters& arch) : policy_(arch.choice<Policy>("sm.scheduler", {"gto", "lrr"})) {}

    void on_start(unsigned place) { birth_[place] = ++births_; }

    // A warp that will be picked if it is eligible, whichever others are.
    unsigned favourite() const { return policy_ == Policy::GreedyThenOldest ? last_ : (last_ + 1) % kPlacesPerSubCore; }

    unsigned pick(std::uint64_t eligible) {
        return last_ = policy_ == Policy::GreedyThenOldest ? greedy_then_oldest(eligible) : next_in_turn(eligible);
    }

private:
    unsigned greedy_then_oldest(std::uint64_t eligible) const {
        if (eligible >> last_ & 1) return last_;
        unsigned oldest = lowest_bit(eligible);
        for (std::uint64_t rest = eligible & (eligible - 1); rest; rest &= rest - 1)
            oldest = birth_[lowest_bit(rest)] < birth_[oldest] ? lowest_bit(rest) : oldest;
        return oldest;
    }

    unsigned next_in_turn(std::uint64_t eligible) const {
        const std::uint64_t later = eligible & ~std::uint64_t{1} << last_;
        return lowest_bit(later ? later : eligible);
    }

    Policy policy_;
    unsigned last_ = 0;
    std::uint64_t births_ = 0;
    std::array<std::uint64_t, kPlacesPerSubCore> birth_{};
};

}  // namespace engine
