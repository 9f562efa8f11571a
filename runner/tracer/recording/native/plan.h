// The launches to record, when an earlier run has shown which matter. runner/tracer/recording/plan.py writes them.
#pragma once
#include <sanitizer.h>

#include <algorithm>
#include <array>
#include <fstream>
#include <map>
#include <set>
#include <string>

#include "events.h"

namespace tracer {

// A launch is known by its kernel and shape, and by how many like it the region has had. So the program may
// launch other kernels than before, or in another order.
class Plan {
public:
    struct Pick {
        uint64_t id;
        uint32_t blocks;
    };

    explicit Plan(const std::string& path) : exists_(!path.empty()) {
        std::ifstream file(path);
        Pick pick;
        Key key;
        for (uint64_t occurrence; file >> pick.id >> occurrence >> pick.blocks;) {
            for (uint32_t& extent : key.second) file >> extent;
            std::getline(file.ignore(), key.first);
            kinds_[key].picks[occurrence] = pick;
            names_.insert(key.first + '\0');
        }
    }

    explicit operator bool() const { return exists_; }

    bool names_any_of(std::string_view cubin) const {
        return std::any_of(names_.begin(), names_.end(), [&](const std::string& name) {
            return ::memmem(cubin.data(), cubin.size(), name.data(), name.size());
        });
    }

    // Counts the launch. Null if it is not planned.
    const Pick* next(const Sanitizer_LaunchData& launch) {
        const auto kind = kinds_.find({launch.functionName,
                                       {launch.gridDim_x, launch.gridDim_y, launch.gridDim_z, launch.blockDim_x,
                                        launch.blockDim_y, launch.blockDim_z}});
        if (kind == kinds_.end()) return nullptr;
        const auto pick = kind->second.picks.find(kind->second.seen++);
        return pick == kind->second.picks.end() ? nullptr : &pick->second;
    }

private:
    using Key = std::pair<std::string, std::array<uint32_t, 6>>;

    struct Kind {
        uint64_t seen = 0;
        std::map<uint64_t, Pick> picks;
    };

    const bool exists_;
    std::map<Key, Kind> kinds_;
    std::set<std::string> names_;
};

inline uint64_t blocks_in(const Sample& sample) {
    return uint64_t{sample.clusters} * sample.cluster_x * sample.cluster_y * sample.cluster_z;
}

// At least `blocks`, in whole clusters.
inline Sample sample_of(const Sanitizer_LaunchData& launch, uint32_t blocks) {
    const auto extent = [](uint32_t value) { return static_cast<uint8_t>(std::max(value, 1U)); };
    Sample sample{1, extent(launch.clusterDim_x), extent(launch.clusterDim_y), extent(launch.clusterDim_z)};
    sample.clusters = (blocks + blocks_in(sample) - 1) / blocks_in(sample);
    return sample;
}

}  // namespace tracer
