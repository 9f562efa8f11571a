// Steers the branches that events leave open, so that each edge is taken as often as it was counted.
#pragma once
#include <vector>

#include "program.h"

namespace tracer {

// Every visit to a branch earns each edge its counted share of a use, and every use, steered or seen, spends
// one. So a loop that all warps run equally often gets exactly that trip count in each.
class Quotas {
public:
    Quotas(const Program& program, std::vector<uint64_t> counts, int64_t* credit, bool paces_loops)
        : paces_loops(paces_loops),
          program_(program),
          counts_(std::move(counts)),
          visits_(counts_.size()),
          uses_(program.edge_count()),
          credit_(credit),
          lane_credit_(program.edge_count()),
          other_credit_(program.edge_count()),
          other_lane_credit_(program.edge_count()) {}

    // Warps whose paths are computed run up large credits and debts, which only cancel over the whole grid. One that is
    // steered instead must not settle those, so it has an account of its own.
    void change_account() {
        std::swap_ranges(other_credit_.begin(), other_credit_.end(), credit_);
        lane_credit_.swap(other_lane_credit_);
    }

    // Far past its count, the counted run must have done other work, and steering might never end.
    bool can_steer(uint32_t branch) const { return !counts_.empty() && visits_[branch] < 2 * counts_[branch]; }

    void visited(uint32_t branch, uint32_t lanes) {
        if (counts_.empty()) return;
        ++visits_[branch];
        const Node& node = program_[branch];
        for (uint32_t edge = node.first_edge; edge < node.first_edge + node.edges; ++edge) {
            credit_[edge] = credit(edge);
            lane_credit_[edge] = lanes_owed(branch, edge, lanes);
        }
    }

    void spend(uint32_t branch, uint32_t edge, uint32_t lanes) {
        if (counts_.empty()) return;
        ++uses_[edge];
        credit_[edge] -= counts_[branch];
        lane_credit_[edge] -= count_lanes(lanes);
    }

    // The busiest edge rounds up and the others round down, which ends a loop after its rounds and not before.
    bool is_due(uint32_t branch, uint32_t edge, bool is_busiest) const {
        return credit(edge) >= (is_busiest ? 1 : static_cast<int64_t>(counts_[branch]));
    }

    // Whether this visit may take one more edge than the `used` it takes already.
    bool may_split(uint32_t branch, uint32_t used) const {
        int64_t total = 0;
        for (uint32_t edge = 0; edge < program_[branch].edges; ++edge)
            total += credit(program_[branch].first_edge + edge);
        return total > static_cast<int64_t>(used * counts_[branch]);
    }

    uint64_t count(uint32_t branch) const { return counts_[branch]; }
    bool is_used_up(uint32_t edge) const { return uses_[edge] >= program_.edge(edge).warps; }

    // These two include what the visit under way earns.
    int64_t credit(uint32_t edge) const { return credit_[edge] + program_.edge(edge).warps; }

    double lanes_owed(uint32_t branch, uint32_t edge, uint32_t lanes) const {
        const Node& node = program_[branch];
        double all_lanes = 0;
        for (uint32_t other = 0; other < node.edges; ++other) all_lanes += program_.edge(node.first_edge + other).lanes;
        return lane_credit_[edge] + (all_lanes ? count_lanes(lanes) * (program_.edge(edge).lanes / all_lanes) : 0);
    }

    // Whether an inner loop may end although its next event could still be its own.
    const bool paces_loops;

private:
    const Program& program_;
    const std::vector<uint64_t> counts_;
    std::vector<uint64_t> visits_, uses_;
    int64_t* const credit_;  // for each edge, in units of 1 / count. It is carried from one attempt to the next.
    std::vector<double> lane_credit_;
    std::vector<int64_t> other_credit_;
    std::vector<double> other_lane_credit_;
};

}  // namespace tracer
