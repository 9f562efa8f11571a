// Which line of a full set makes room.
#pragma once

#include "set_hash.hpp"

namespace engine {

class Replacement {
public:
    enum class Policy { Lru, Fifo, Random };
    using Stamp = std::uint32_t;

    Replacement(const Parameters& arch, const std::string& key)
        : policy_(arch.choice<Policy>(key, {"lru", "fifo", "random"})) {}

    void on_fill(Stamp& stamp) { stamp = ++clock_; }

    void on_hit(Stamp& stamp) {
        if (policy_ == Policy::Lru) stamp = ++clock_;
    }

    void demote(Stamp& stamp) const { stamp = clock_ - (Stamp{1} << 31); }

    bool is_demoted(Stamp stamp) const { return clock_ - stamp >= Stamp{1} << 31; }
    bool is_older(Stamp stamp, Stamp other) const { return clock_ - stamp > clock_ - other; }

    unsigned victim(const Stamp* stamps, unsigned ways) const {
        if (policy_ == Policy::Random) return scramble(clock_) % ways;
        std::uint64_t oldest = 0;  // the age, which is right even after the clock wraps, and then the way
        for (unsigned way = 0; way < ways; ++way)
            oldest = std::max(oldest, std::uint64_t{clock_ - stamps[way]} << 32 | ~way);
        return ~static_cast<unsigned>(oldest);
    }

private:
    Policy policy_;
    Stamp clock_ = 0;
};

}  // namespace engine
