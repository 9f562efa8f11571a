// Decides which way each lane goes at a branch, from the events that the lanes raise next.
#pragma once
#include <array>
#include <functional>
#include <utility>
#include <vector>

#include "program.h"
#include "quotas.h"

namespace tracer {

// A rough path was computed from approximate values.
enum Certainty : uint8_t { kExact, kRoughPath, kInferred, kGuessed };

// A warp's events in recorded order, with a cursor for the warp and one for each lane.
class Upcoming {
public:
    void start(const std::vector<Event>& events) {
        events_ = &events;
        position_ = 0;
        next_.fill(0);
    }

    bool done() const { return position_ == events_->size(); }
    const Event& current() const { return (*events_)[position_]; }
    void advance() { ++position_; }

    // The next event of the first of `lanes`; null if it has none.
    const Event* of_first(uint32_t lanes) {
        const uint32_t lane = first_lane(lanes);
        size_t& next = next_[lane];
        for (next = std::max(next, position_); next < events_->size(); ++next)
            if ((*events_)[next].lanes >> lane & 1) return &(*events_)[next];
        return nullptr;
    }

    // Whether other lanes raise an event at the same instruction before this one, or it is too far off to tell.
    bool queues(const Event& event) const {
        constexpr ptrdiff_t kFar = 256;
        return &event - &current() > kFar ||
               std::any_of(&current(), &event, [&](const Event& earlier) { return earlier.node == event.node; });
    }

    // The first event after the current one that has any of `lanes`.
    const Event* after_current(uint32_t lanes) const {
        for (size_t next = position_ + 1; next < events_->size(); ++next)
            if ((*events_)[next].lanes & lanes) return &(*events_)[next];
        return nullptr;
    }

private:
    const std::vector<Event>* events_ = nullptr;
    size_t position_ = 0;
    std::array<size_t, 32> next_{};
};

class Chooser {
public:
    Chooser(Program& program, Quotas quotas, Upcoming& upcoming)
        : program_(program), quotas_(std::move(quotas)), upcoming_(upcoming) {}

    // Fills `shares` with the lanes for each edge. A lane that can reach its next event by none gets none.
    // If other lanes wait at `region_end`, these should get there before they raise an event.
    Certainty choose(uint32_t branch, uint32_t lanes, uint32_t region_end, std::vector<uint32_t>& shares) {
        branch_ = branch;
        lanes_ = lanes;
        first_edge_ = program_[branch].first_edge;
        shares.assign(program_[branch].edges, 0);
        bool open = false;
        find_groups(lanes);
        free_.clear();
        current_is_inside_ = false;
        for (Group& group : groups_) {
            group.edges.clear();
            for (uint32_t edge = 0; edge < shares.size(); ++edge)
                if (program_.distance(target(edge), group.event->node) != kNowhere) group.edges.push_back(edge);
            if (group.event == &upcoming_.current() && groups_.count + group.edges.size() > 2)
                current_is_inside_ = std::any_of(group.edges.begin(), group.edges.end(), [&](uint32_t edge) {
                    return precedes_meeting(edge, group.event->node);
                });
            if (group.edges.size() > 1) {
                open = true;
                narrow(group, region_end);
            }
            if (group.edges.size() == 1) shares[group.edges[0]] |= group.lanes;
            if (group.edges.size() > 1) free_.push_back(&group);
        }
        const bool polls = program_[branch].flags & kPolls, steered = open && !polls && quotas_.can_steer(branch);
        wants_counts = wants_counts || (open && !polls);
        if (steered && !free_.empty()) steer(shares);
        for (Group* group : free_)
            if (group->lanes) shares[shortest_edge(*group, shares)] |= group->lanes;
        for (uint32_t edge = 0; edge < shares.size(); ++edge)
            if (shares[edge]) quotas_.spend(branch, first_edge_ + edge, shares[edge]);
        quotas_.visited(branch, lanes);
        return !open ? kExact : steered ? kInferred : kGuessed;
    }

    // For a guarded branch whose outcome was computed. False if that leaves a lane no way to its next event.
    bool follow(uint32_t branch, uint32_t lanes, uint32_t taken, std::vector<uint32_t>& shares) {
        first_edge_ = program_[branch].first_edge;
        shares = {taken, lanes & ~taken};
        find_groups(lanes);
        for (uint32_t edge = 0; edge < shares.size(); ++edge) {
            for (const Group& group : groups_)
                if (group.lanes & shares[edge] && program_.distance(target(edge), group.event->node) == kNowhere)
                    return false;
            if (shares[edge]) quotas_.spend(branch, first_edge_ + edge, shares[edge]);
        }
        quotas_.visited(branch, lanes);
        return true;
    }

    // At a guarded exit, call or return in a loop with no other event: is this the round in which it happens?
    bool leaves_now(uint32_t index) const {
        const Node& node = program_[index];
        if (!quotas_.can_steer(index)) return true;
        const uint32_t leave = node.first_edge, stay = leave + node.edges - 1;
        const bool stay_is_busiest = program_.edge(stay).warps >= program_.edge(leave).warps;
        return quotas_.is_due(index, leave, !stay_is_busiest) || !quotas_.is_due(index, stay, stay_is_busiest);
    }

    void count_leaving(uint32_t index, uint32_t leaving, uint32_t staying) {
        const Node& node = program_[index];
        if (!(node.flags & kGuarded)) return;
        if (leaving) quotas_.spend(index, node.first_edge, leaving);
        if (staying) quotas_.spend(index, node.first_edge + node.edges - 1, staying);
        quotas_.visited(index, leaving | staying);
    }

    bool can_steer(uint32_t index) const { return quotas_.can_steer(index); }

    void change_account() { quotas_.change_account(); }

    bool wants_counts = false;

private:
    // Lanes with the same next event, and the edges by which they can reach it.
    struct Group {
        const Event* event;
        uint32_t lanes, goal;
        std::vector<uint32_t> edges;
    };

    struct Groups {
        std::array<Group, 32> items;
        size_t count = 0;
        Group* begin() { return items.data(); }
        Group* end() { return items.data() + count; }
    };

    uint32_t target(uint32_t edge) const { return program_.edge(first_edge_ + edge).target; }
    uint64_t weight(uint32_t edge) const { return program_.edge(first_edge_ + edge).warps; }

    // The first group is the one with the earliest event.
    void find_groups(uint32_t lanes) {
        groups_.count = 0;
        while (lanes) {
            const bool leads = lanes & upcoming_.current().lanes;
            const Event* event = leads ? &upcoming_.current() : upcoming_.of_first(lanes);
            uint32_t members = leads ? lanes & event->lanes : lanes & -lanes;
            for (uint32_t rest = event && !leads ? lanes & event->lanes & ~members : 0; rest; rest &= rest - 1)
                if (upcoming_.of_first(rest) == event) members |= rest & -rest;
            lanes &= ~members;
            if (!event) continue;
            Group& group = groups_.items[groups_.count++];
            group.event = event;
            group.lanes = members;
            if (event < groups_.items[0].event) std::swap(group, groups_.items[0]);
        }
    }

    template <typename Predicate>
    static bool prefer(Group& group, Predicate good) {
        std::vector<uint32_t>& edges = group.edges;
        if (std::none_of(edges.begin(), edges.end(), good)) return false;
        edges.erase(std::remove_if(edges.begin(), edges.end(), std::not_fn(good)), edges.end());
        return true;
    }

    // Uses the order of the events to rule out edges that would raise a group's event too early.
    void narrow(Group& group, uint32_t region_end) {
        const auto reaches_end = [&](uint32_t edge) { return program_.distance(target(edge), region_end) != kNowhere; };
        group.goal = group.event->node;
        if (region_end != kNowhere && program_.distance(region_end, group.goal) != kNowhere &&
            prefer(group, reaches_end)) {
            group.goal = region_end;
            return;
        }
        // An event inside this branch could also belong to a later round of a loop around it.
        const auto is_direct = [&](uint32_t edge) { return precedes_meeting(edge, group.event->node); };
        if (&group == groups_.begin()) {
            const bool postpones = current_is_inside_ && round_ends(group);
            current_is_inside_ = current_is_inside_ && !postpones;
            postpones ? prefer(group, std::not_fn(is_direct)) : prefer(group, is_direct);
            return;
        }
        const bool is_on_the_way =
            current_is_inside_ && precedes_meeting_from(group.event->node, upcoming_.current().node);
        if (is_on_the_way || upcoming_.queues(*group.event)) {
            // Its event must wait for a later visit, so the nearest way back here is best.
            if (current_is_inside_ && prefer(group, [&](uint32_t edge) { return precedes_meeting(edge, branch_); }))
                return;
            prefer(group, [&](uint32_t edge) { return program_.distance(target(edge), branch_) != kNowhere; });
            if (!current_is_inside_) prefer(group, std::not_fn(is_direct));
        } else {
            current_is_inside_ ? prefer(group, is_direct) : prefer(group, std::not_fn(is_direct));
        }
    }

    // Whether an inner loop has had its rounds, so that its next event is better left to the outer loop's next.
    bool round_ends(const Group& group) {
        if (!quotas_.paces_loops || group.edges.size() != 2 || target(0) > branch_ || !quotas_.can_steer(branch_))
            return false;
        if (quotas_.is_due(branch_, first_edge_, weight(0) >= weight(1))) return false;
        if (weight(0) + weight(1) != quotas_.count(branch_)) return false;  // Where warps split, rounds vary.
        // The way around must not use an edge more often than it was counted.
        for (uint32_t node = target(1), left; (left = program_.distance(node, group.event->node)) != 0;) {
            if (!program_.branches_silently(node)) {
                ++node;
                continue;
            }
            uint32_t edge = program_[node].first_edge;
            while (program_.distance(program_.edge(edge).target, group.event->node) != left - 1) ++edge;
            if (quotas_.is_used_up(edge)) return false;
            node = program_.edge(edge).target;
        }
        return true;
    }

    bool precedes_meeting(uint32_t edge, uint32_t goal) { return precedes_meeting_from(target(edge), goal); }

    // Whether a lane gets to `goal` before the paths from this branch meet again.
    bool precedes_meeting_from(uint32_t start, uint32_t goal) {
        const uint32_t meets = program_[branch_].meets, distance = program_.distance(start, goal);
        if (distance == kNowhere || meets == kNowhere) return distance != kNowhere;
        return distance < uint64_t{program_.distance(start, meets)} + program_.distance(meets, goal);
    }

    static bool allows(const Group& group, uint32_t edge) {
        return std::find(group.edges.begin(), group.edges.end(), edge) != group.edges.end();
    }

    // Places free lanes on the edges that are due, busiest first, and takes them off the list.
    void steer(std::vector<uint32_t>& shares) {
        order_.resize(shares.size());
        for (uint32_t edge = 0; edge < order_.size(); ++edge) order_[edge] = edge;
        std::sort(order_.begin(), order_.end(),
                  [&](uint32_t a, uint32_t b) { return weight(a) != weight(b) ? weight(a) > weight(b) : a < b; });
        const auto is_due = [&](uint32_t edge) {
            return quotas_.is_due(branch_, first_edge_ + edge, edge == order_[0]);
        };
        const auto wanted = [&](uint32_t edge) { return shares[edge] || is_due(edge); };
        const auto is_used = [&](uint32_t edge) { return shares[edge] != 0; };
        auto main = std::find_if(order_.begin(), order_.end(), wanted);
        uint32_t used = shares.size() - std::count(shares.begin(), shares.end(), 0U);
        if (main != order_.end() && !shares[*main]) {
            // Where events send the first group, the others follow, unless the counts show warps splitting here.
            if (used && free_[0] != groups_.begin() && !quotas_.may_split(branch_, used))
                main = std::find_if(main, order_.end(), is_used);
            else
                ++used;
        }
        for (auto edge = main; edge != order_.end(); ++edge) {
            if (edge == main || !(shares[*edge] || (is_due(*edge) && quotas_.may_split(branch_, used++)))) continue;
            shares[*edge] |= split_off(*edge, shares[*edge], shares[*main] != 0);
        }
        for (Group* group : free_) {
            uint32_t best = kNowhere;
            for (const uint32_t edge : order_) {
                if (!allows(*group, edge) || !(weight(edge) || shares[edge])) continue;
                if (main != order_.end() && edge == *main) {
                    best = edge;
                    break;
                }
                if (best == kNowhere || (!wanted(best) && (wanted(edge) || credit(edge) > credit(best)))) best = edge;
            }
            if (best != kNowhere) shares[best] |= std::exchange(group->lanes, 0);
        }
    }

    int64_t credit(uint32_t edge) const { return quotas_.credit(first_edge_ + edge); }

    // Some of the free lanes, for an edge that the counts say the warp also takes.
    uint32_t split_off(uint32_t edge, uint32_t placed, bool others_stay) {
        int available = others_stay ? 0 : -1;
        for (const Group* group : free_) available += count_lanes(group->lanes);
        if (!program_.reaches_region_end(target(edge))) {
            // These lanes would not meet the rest again before their event, so only that whole event may go.
            Group& first = *free_[0];
            const bool may_go = !placed && first.event == &upcoming_.current() && allows(first, edge) &&
                                static_cast<int>(count_lanes(first.lanes)) <= available;
            return may_go ? std::exchange(first.lanes, 0) : 0;
        }
        const double owed =
            std::clamp(quotas_.lanes_owed(branch_, first_edge_ + edge, lanes_), 1.0, 32.0) - count_lanes(placed);
        uint32_t taken = 0;
        int wanted = std::min<double>(available, owed + 0.5);
        for (auto group = free_.rbegin(); group != free_.rend(); ++group) {
            for (uint32_t& lanes = (*group)->lanes; lanes && wanted > 0 && allows(**group, edge); --wanted) {
                taken |= lanes & -lanes;
                lanes &= lanes - 1;
            }
        }
        return taken;
    }

    // The first group must get nearer to its goal, or the lanes might loop for ever. The others keep company.
    uint32_t shortest_edge(const Group& group, const std::vector<uint32_t>& shares) {
        const bool leads = &group == groups_.begin();
        const auto cost = [&](uint32_t edge) {
            return std::pair(!leads && !shares[edge], program_.distance(target(edge), group.goal));
        };
        return *std::min_element(group.edges.begin(), group.edges.end(),
                                 [&](uint32_t a, uint32_t b) { return cost(a) < cost(b); });
    }

    Program& program_;
    Quotas quotas_;
    Upcoming& upcoming_;
    uint32_t branch_ = 0, lanes_ = 0, first_edge_ = 0;
    bool current_is_inside_ = false;
    Groups groups_;
    std::vector<Group*> free_;
    std::vector<uint32_t> order_;
};

}  // namespace tracer
