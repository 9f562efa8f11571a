// Steers the branches that events leave open, so that each edge is taken as often as it was counted.
#pragma once
#include <vector>

#include "program.h"

namespace tracer {

// Every visit to a branch earns each edge its counted share of a use, and every use, steered or seen, spends
// one. So a loop that all warps run equally often gets exactly that trip count in each.
class Quotas {
public:
    Quotas(const Program& program, std::vector<uint64_t> counts)
        : program_(program),
          counts_(std::move(counts)),
          visits_(counts_.size()),
          credit_(program.edge_count()),
          lane_credit_(program.edge_count()) {}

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
        credit_[edge] -= counts_[branch];
        lane_credit_[edge] -= count_lanes(lanes);
    }

    // The busiest edge rounds up and the others round down, which ends a loop after its rounds and not before.
    bool is_due(uint32_t branch, uint32_t edge, bool is_busiest) const {
        return credit(edge) >= (is_busiest ? 1 : static_cast<int64_t>(counts_[branch]));
    }

    // These two include what the visit under way earns.
    int64_t credit(uint32_t edge) const { return credit_[edge] + program_.edge(edge).warps; }

    double lanes_owed(uint32_t branch, uint32_t edge, uint32_t lanes) const {
        const Node& node = program_[branch];
        double all_lanes = 0;
        for (uint32_t other = 0; other < node.edges; ++other) all_lanes += program_.edge(node.first_edge + other).lanes;
        return lane_credit_[edge] + (all_lanes ? count_lanes(lanes) * (program_.edge(edge).lanes / all_lanes) : 0);
    }

private:
    const Program& program_;
    const std::vector<uint64_t> counts_;
    std::vector<uint64_t> visits_;
    std::vector<int64_t> credit_;  // in units of 1 / count
    std::vector<double> lane_credit_;
};

}  // namespace tracer
