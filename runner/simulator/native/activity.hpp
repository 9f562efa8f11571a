// For how many cycles each kind of unit has been busy since the kernel began.
#pragma once

#include "common.hpp"

namespace engine {

struct Busy {
    double total = 0, most = 0;  // over the units of a kind, and of the busiest one

    void add(double cycles) { total += cycles, most = std::max(most, cycles); }
};

// runner/simulator/utilisation.py knows these names, and how many units each stands for. "dram" is in bytes.
using Activity = std::map<std::string_view, Busy>;

// The activity at cycles from a kernel's launch. However long it runs, a few hundred samples are kept.
class ActivityLog {
public:
    using Samples = std::vector<std::pair<Cycle, Activity>>;

    bool is_due(Cycle cycle) const { return samples_.empty() || cycle >= samples_.back().first + interval_; }

    void add(Cycle cycle, Activity activity) {
        samples_.emplace_back(cycle, std::move(activity));
        if (samples_.size() < kMostSamples) return;
        for (std::size_t index = 0; index < kMostSamples / 2; ++index) samples_[index] = samples_[2 * index + 1];
        samples_.resize(kMostSamples / 2);
        interval_ = std::max(2 * interval_, cycle / static_cast<Cycle>(kMostSamples / 2));
    }

    // The last sample is the kernel's end.
    Samples finish(Cycle end, Activity activity) {
        while (!samples_.empty() && samples_.back().first >= end) samples_.pop_back();
        samples_.emplace_back(end, std::move(activity));
        return std::move(samples_);
    }

private:
    static constexpr std::size_t kMostSamples = 256;

    Samples samples_;
    Cycle interval_ = 1;
};

}  // namespace engine
