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
        unsigned oldest = 0;
        Stamp greatest_age = 0;
        for (unsigned way = 0; way < ways; ++way) {
            const Stamp age = clock_ - stamps[way];  // right even after the clock wraps
            oldest = age > greatest_age ? way : oldest;
            greatest_age = std::max(age, greatest_age);
        }
        return oldest;
    }

private:
    Policy policy_;
    Stamp clock_ = 0;
};

}  // namespace engine
