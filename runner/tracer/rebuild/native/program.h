// A kernel's control-flow graph, and where a lane can get in it without raising an event.
#pragma once
#include <algorithm>
#include <vector>

#include "event_file.h"

namespace tracer {

// These and Node mirror runner/tracer/sass/code.py.
enum Flow : uint32_t { kNext, kBranch, kCall, kReturn, kExitThread, kOpenRegion, kCloseRegion, kJoin };
enum NodeFlag : uint32_t {
    kGuarded = 1,        // it may raise no event although the warp passes it
    kNever = 2,          // its guard is always false
    kHooked = 4,         // it raises events
    kPolls = 8,          // it tests a barrier, or branches on such a test: timing decides, not data
    kExpectsBytes = 16,  // an arrival that also announces bytes
    kWaits = 32,         // it is part of a loop that only polls memory
    kComputed = 64,      // it has no hook, and its record is computed
    kSpills = 128,       // that record is an access to local memory
    kConverged = 256,    // the lanes pass it together, but its hook may fire for a few at a time
    kOnlyReads = 512,    // of local memory
    kPartitions = 1024,  // what follows runs once for each mask that its lanes name
    kRetries = 2048,     // it is part of the slow way round a shared-memory barrier that was not ready
};

struct Node {
    uint32_t flow, flags;
    uint32_t first_edge, edges;
    uint32_t meets;    // where all the paths from a branch meet again
    uint32_t barrier;  // the convergence barrier of BSSY and BSYNC
    uint32_t record;   // what the trace format stores for each execution
};

// The last edge of a guarded call, return or exit is for the lanes that pass it by.
struct Edge {
    uint64_t target;
    uint64_t warps, lanes;  // how often it was taken, if the launch was counted
};

constexpr uint32_t kNowhere = 0xFFFFFFFF;

class Program {
public:
    Program(std::vector<Node> nodes, std::vector<Edge> edges)
        : nodes_(std::move(nodes)),
          edges_(std::move(edges)),
          sources_(size()),
          stop_after_(size()),
          distances_(size()),
          comes_back_(size(), kUnknown) {
        std::vector<bool> stops(size());
        std::vector<uint32_t> region_ends;
        for (uint32_t index = 0; index < size(); ++index) {
            const Node& node = nodes_[index];
            stops[index] = stops[index] || node.flow != kNext || node.flags;
            if (node.meets < size()) stops[node.meets] = true;
            if (node.flow == kCloseRegion) region_ends.push_back(index);
            for_each_silent_successor(index, [&](uint32_t next) { sources_[next].push_back(index); });
        }
        for (uint32_t index = size(), stop = size(); index--;) stop_after_[index] = stop = stops[index] ? index : stop;
        to_region_end_ = distances_to(region_ends);
    }

    uint32_t size() const { return nodes_.size(); }
    const Node& operator[](uint32_t index) const { return nodes_[index]; }
    const Edge& edge(uint32_t number) const { return edges_[number]; }
    uint32_t edge_count() const { return edges_.size(); }

    // The first instruction from `index` on that is more than plain arithmetic.
    uint32_t next_stop(uint32_t index) const { return index < size() ? stop_after_[index] : size(); }

    bool always_raises(uint32_t index) const { return (nodes_[index].flags & (kHooked | kGuarded)) == kHooked; }
    bool branches_silently(uint32_t index) const {
        return nodes_[index].flow == kBranch && !(nodes_[index].flags & kHooked);
    }
    bool reaches_region_end(uint32_t index) const { return to_region_end_[index] != kNowhere; }

    // Instructions on the shortest path that raises no event before `target`; kNowhere if there is none.
    uint32_t distance(uint32_t from, uint32_t target) {
        if (distances_[target].empty()) {
            if ((cached_ += size()) > kMaxCachedDistances) {
                distances_.assign(size(), {});
                cached_ = 0;
            }
            distances_[target] = distances_to({target});
        }
        return distances_[target][from];
    }

    // Whether a lane can pass this instruction and return to it with no event in between.
    bool comes_back(uint32_t index) {
        if (comes_back_[index] == kUnknown) {
            comes_back_[index] = 0;
            for_each_silent_successor(index,
                                      [&](uint32_t next) { comes_back_[index] |= distance(next, index) != kNowhere; });
        }
        return comes_back_[index];
    }

    // The instructions that a lane may run after `index`, before it raises an event or gets to `end`.
    std::vector<uint32_t> silently_after(uint32_t index, uint32_t end) const {
        std::vector<bool> seen(size());
        std::vector<uint32_t> found;
        const auto add = [&](uint32_t next) {
            if (next != end && !seen[next]) seen[next] = true, found.push_back(next);
        };
        for_each_silent_successor(index, add);
        for (size_t head = 0; head < found.size(); ++head) for_each_silent_successor(found[head], add);
        return found;
    }

private:
    static constexpr uint8_t kUnknown = 2;
    static constexpr size_t kMaxCachedDistances = 32 << 20;

    template <typename Visit>
    void for_each_silent_successor(uint32_t index, Visit visit) const {
        const Node& node = nodes_[index];
        if (always_raises(index)) return;
        if (branches_silently(index)) {
            for (uint32_t number = 0; number < node.edges; ++number) visit(edges_[node.first_edge + number].target);
        } else if (index + 1 < size()) {
            visit(index + 1);
        }
    }

    std::vector<uint32_t> distances_to(std::vector<uint32_t> queue) const {
        std::vector<uint32_t> distances(size(), kNowhere);
        for (const uint32_t target : queue) distances[target] = 0;
        for (size_t head = 0; head < queue.size(); ++head) {
            for (const uint32_t source : sources_[queue[head]]) {
                if (distances[source] != kNowhere) continue;
                distances[source] = distances[queue[head]] + 1;
                queue.push_back(source);
            }
        }
        return distances;
    }

    std::vector<Node> nodes_;
    std::vector<Edge> edges_;
    std::vector<std::vector<uint32_t>> sources_;
    std::vector<uint32_t> stop_after_, to_region_end_;
    std::vector<std::vector<uint32_t>> distances_;
    size_t cached_ = 0;
    std::vector<uint8_t> comes_back_;
};

}  // namespace tracer
