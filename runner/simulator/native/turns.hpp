// When each of an SM's sub-cores can next issue.
#pragma once

#include "common.hpp"

namespace engine {

class Turns {
public:
    explicit Turns(unsigned cores) : cores_(cores) { turns_.fill(kNever); }

    Cycle next_time() const { return next_; }

    // A bit for each sub-core whose turn has come.
    unsigned due(Cycle now) const {
        const auto bit = [&](unsigned core) { return unsigned{turns_[core] <= now} << core; };
        unsigned cores = bit(0) | bit(1) | bit(2) | bit(3);
        for (unsigned core = 4; __builtin_expect(core < cores_, 0); ++core) cores |= bit(core);
        return cores;
    }

    void bring_forward(unsigned core, Cycle time) {
        turns_[core] = std::min(turns_[core], time);
        next_ = std::min(next_, turns_[core]);
    }

    // The sub-core cannot issue before that time. `update` must follow.
    void set(unsigned core, Cycle time) { turns_[core] = time; }

    void update() {
        next_ = std::min(std::min(turns_[0], turns_[1]), std::min(turns_[2], turns_[3]));
        for (unsigned core = 4; __builtin_expect(core < cores_, 0); ++core) next_ = std::min(next_, turns_[core]);
    }

private:
    unsigned cores_;
    Cycle next_ = kNever;
    std::array<Cycle, kMostSubCores> turns_;
};

}  // namespace engine
