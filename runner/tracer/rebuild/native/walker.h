// Replays one warp through the control-flow graph, from each of its events to the next.
#pragma once
#include <optional>
#include <vector>

#include "chooser.h"
#include "encoder.h"

namespace tracer {

struct Tally {
    uint64_t instructions[4];  // by Certainty
    uint64_t jumps;            // events that no path led to
    uint64_t mixed_depths;     // returns by lanes at different depths of calls
    uint64_t unplaced[2];      // constant loads or matches, and tensor-map stores whose addresses are unknown
    uint64_t refuted_warps;    // whose computed path disagreed with their events
};

// Lanes diverge at branches and reconverge at BSYNC, as on the hardware since Volta. Whatever is inferred on
// the way, each event is written once, in recorded order, with its recorded lanes. Lanes are moved only when their
// next event is due, but the hardware stays with one path. So what they run is written right after their last event.
class Walker {
public:
    // `evaluator` may be null.
    Walker(Program& program, Quotas quotas, Evaluator* evaluator)
        : run_edges(program.size() + 1),
          program_(program),
          evaluator_(evaluator),
          chooser_(program, std::move(quotas), upcoming_) {}

    // The events have the last word: if they refute what was computed, the warp is walked again without it.
    void walk(const std::vector<Event>& events, const Place& place, WarpEncoder& out) {
        out_ = &out;
        const Tally before = tally;
        try {
            trusts_values_ = evaluator_ != nullptr;
            attempt(events, place);
        } catch (const Refuted&) {
            tally = before;
            ++tally.refuted_warps;
            trusts_values_ = false;
            chooser_.change_account();
            attempt(events, place);
            chooser_.change_account();
        }
        for (const WarpEncoder::Run& run : out.runs) ++run_edges[run.first], --run_edges[run.first + run.count];
    }

    bool wants_counts() const { return chooser_.wants_counts; }

    Tally tally{};
    std::vector<uint64_t> run_edges;  // for each instruction, the runs that start there less those that end before

private:
    struct Refuted {};
    static constexpr uint64_t kMaxSilentBranches = 1 << 22;  // between two events

    // A call or a BSSY region that is still open. Frames form a tree, with frame 0 as its root.
    struct Frame {
        uint32_t parent = 0;
        uint32_t barrier = kNowhere;  // for a call
        uint32_t resumes = kNowhere;  // where a call returns to
    };

    // Lanes that run together. One without lanes is a free slot.
    struct Fragment {
        uint32_t node, lanes;
        uint32_t frame = 0;
        uint32_t awaits = 0;  // the region whose BSYNC it has just executed
        uint32_t unsure_until = kNowhere;
        uint32_t place = kNowhere;  // in the output, of its next run if that has no record
        Certainty certainty = kExact;
        bool arrived = false;  // it stands at the current event
    };

    void attempt(const std::vector<Event>& events, const Place& place) {
        out_->start(place.rank);
        if (evaluator_) evaluator_->start(place);
        frames_.assign(1, {});
        for (std::vector<uint32_t>& frames : calls_) frames.clear();
        fragments_.assign(1, {0, place.lanes()});
        for (upcoming_.start(events); !upcoming_.done(); upcoming_.advance()) {
            const Event& event = upcoming_.current();
            silent_branches_ = 0;
            for (size_t slot; (slot = next_to_move(event)) != kNowhere;) move(slot, kNowhere);
            raise(event);
        }
        out_->finish();
    }

    // Of the guard or the branch at which the fragment stands, if it is known for all its lanes.
    std::optional<Outcome> computed(const Fragment& fragment) const {
        if (!trusts_values_ || (program_[fragment.node].flags & (kGuarded | kPolls | kNever)) != kGuarded) return {};
        const Outcome outcome = evaluator_->outcome(fragment.node, fragment.lanes);
        return outcome.known == fragment.lanes ? std::optional(outcome) : std::nullopt;
    }

    // The same for an instruction with a hook, where the events cannot tell which round of a loop raises it.
    std::optional<Outcome> computed_round(const Fragment& fragment) {
        if (!trusts_values_ || !(program_[fragment.node].flags & kHooked)) return {};
        return program_.comes_back(fragment.node) ? computed(fragment) : std::nullopt;
    }

    static bool is_sure(const Fragment& fragment) {
        return fragment.certainty < kInferred || fragment.node == fragment.unsure_until;
    }

    // What happens between here and `until` is not known.
    void lose_track(Fragment& fragment, Certainty certainty, uint32_t until) {
        if (trusts_values_) evaluator_->forget_after(fragment.node, until, fragment.lanes);
        doubt(fragment, certainty, until);
    }

    size_t next_to_move(const Event& event) const {
        size_t best = kNowhere;
        for (size_t slot = 0; slot < fragments_.size(); ++slot) {
            const Fragment& fragment = fragments_[slot];
            if (!(fragment.lanes & event.lanes) || fragment.arrived) continue;
            // Lanes that wait for a region to end show that the others must leave it too.
            if (fragment.awaits && (best == kNowhere || fragment.awaits > fragments_[best].awaits)) best = slot;
            if (best == kNowhere || (!fragments_[best].awaits && fragment.node < fragments_[best].node)) best = slot;
        }
        return best;
    }

    size_t add(const Fragment& fragment) {
        size_t slot = 0;
        while (slot < fragments_.size() && fragments_[slot].lanes) ++slot;
        if (slot == fragments_.size()) fragments_.emplace_back();
        fragments_[slot] = fragment;
        return slot;
    }

    // Returns the slot of a new fragment that takes over `lanes`. References to fragments do not survive this.
    size_t split(size_t slot, uint32_t lanes) {
        if (lanes == fragments_[slot].lanes) return slot;
        fragments_[slot].place = kNowhere;
        Fragment part = fragments_[slot];
        part.lanes = lanes;
        fragments_[slot].lanes &= ~lanes;
        return add(part);
    }

    template <typename Predicate>
    void absorb(Fragment& into, Predicate belongs) {
        for (Fragment& other : fragments_) {
            if (&other == &into || !other.lanes || !belongs(other)) continue;
            into.lanes |= std::exchange(other.lanes, 0);
            into.place = kNowhere;
            doubt(into, other.certainty, other.unsure_until);
        }
    }

    static void doubt(Fragment& fragment, Certainty certainty, uint32_t until) {
        if (fragment.certainty < std::min(certainty, kInferred)) fragment.unsure_until = until;
        fragment.certainty = std::max(fragment.certainty, certainty);
    }

    // Tracing makes many more waits fail at first, so of a retry only the test that succeeds is kept.
    void execute(Fragment& fragment, uint32_t count, uint32_t lanes, bool raises = false) {
        if (raises || !(program_[fragment.node].flags & kRetries)) {
            fragment.place = out_->execute({fragment.node, count, lanes}, fragment.place);
            tally.instructions[fragment.certainty] += count;
        }
        if (fragment.node == fragment.unsure_until) fragment.certainty = kExact;
        fragment.node += count;
    }

    // After a WARPSYNC or a barrier, lanes go on together. Returns whether some have instead been split off,
    // as before a vote or a reduction for which they name different masks.
    bool regroup(size_t slot) {
        Fragment& fragment = fragments_[slot];
        if (!fragment.node || program_[fragment.node - 1].flow != kJoin) return false;
        uint32_t group = kAllLanes;
        if (const uint32_t lane = first_lane(fragment.lanes); program_[fragment.node - 1].flags & kPartitions)
            if (trusts_values_ && evaluator_->output(0).known >> lane & 1)
                group = evaluator_->output(0).lanes[lane] | 1U << lane;
        if (fragment.lanes & ~group) return split(slot, fragment.lanes & ~group), true;
        absorb(fragment, [&](const Fragment& other) {
            return other.node == fragment.node && !other.awaits && !(other.lanes & ~group);
        });
        return false;
    }

    // Moves a fragment past its next stop. Returns false if it cannot go on without raising an event.
    bool move(size_t slot, uint32_t region_end) {
        if (fragments_[slot].awaits) return reconverge(slot), true;
        if (regroup(slot)) return true;
        Fragment& fragment = fragments_[slot];
        const uint32_t index = program_.next_stop(fragment.node);
        if (index > fragment.node) {
            if (trusts_values_)
                evaluator_->run(fragment.node, index - fragment.node, fragment.lanes, is_sure(fragment));
            execute(fragment, index - fragment.node, fragment.lanes);
        }
        const Event& event = upcoming_.current();
        const bool leads = fragment.lanes & event.lanes;
        if (const auto round = index < program_.size() ? computed_round(fragment) : std::nullopt) {
            const uint32_t due = round->holds & event.lanes;
            if (due && index != event.node) throw Refuted();
            if (round->rough) doubt(fragment, kRoughPath, kNowhere);
            if (due == (fragment.lanes & event.lanes) && round->holds) return fragment.arrived = leads, false;
            // The event's lanes raise nothing here, and leave behind any others that do.
            return pass(fragments_[split(slot, fragment.lanes & ~round->holds)]), true;
        }
        if (leads && index == event.node && !can_wait(index, region_end) && !postpones(fragment))
            return fragment.arrived = true, false;
        if (index == program_.size() || program_.always_raises(index) || (!leads && must_raise(fragment, region_end))) {
            if (leads) jump(slot);
            return false;
        }
        if (program_.branches_silently(index)) return branch(slot, region_end);
        pass(fragment);
        return true;
    }

    // Whether lanes can pass an event by, reconverge at `region_end`, and come back for it.
    bool can_wait(uint32_t index, uint32_t region_end) {
        return region_end != kNowhere && program_.distance(index, region_end) != kNowhere &&
               program_.distance(region_end, index) != kNowhere;
    }

    // Whether a lane's next event is this guarded instruction, and there will be no second chance.
    bool must_raise(const Fragment& fragment, uint32_t region_end) {
        if (!(program_[fragment.node].flags & kHooked) || can_wait(fragment.node, region_end)) return false;
        for (uint32_t lanes = fragment.lanes; lanes; lanes &= lanes - 1)
            if (const Event* next = upcoming_.of_first(lanes); next && next->node == fragment.node) return true;
        return false;
    }

    static bool leaves(const Node& node) {
        return node.flow == kCall || node.flow == kReturn || node.flow == kExitThread;
    }

    // The event may belong to a later round of a loop that holds no other.
    bool postpones(Fragment& fragment) {
        const Node& node = program_[fragment.node];
        if (!leaves(node) || !program_.comes_back(fragment.node)) return false;
        if (chooser_.leaves_now(fragment.node)) return false;
        lose_track(fragment, kInferred, kNowhere);
        return true;
    }

    void pass(Fragment& fragment) {
        const Node& node = program_[fragment.node];
        if (leaves(node)) chooser_.count_leaving(fragment.node, 0, fragment.lanes);
        // Such as printf's, whose code is the driver's and has no hooks.
        if (node.flow == kCall && !(node.flags & kHooked)) doubt(fragment, kGuessed, fragment.node);
        if (node.flow == kOpenRegion) {
            if (const uint32_t stale = find_region(fragment.frame, node.barrier))
                fragment.frame = frames_[stale].parent;
            push(fragment, {0, node.barrier, kNowhere});
        }
        if (node.flow == kCloseRegion) fragment.awaits = find_region(fragment.frame, node.barrier);
        uint32_t lanes = node.flags & (kHooked | kNever) ? 0 : fragment.lanes;
        if (node.flags & kComputed && trusts_values_) {
            const Outcome guard = evaluator_->outcome(fragment.node, lanes);
            lanes &= guard.holds | ~guard.known;
        }
        // A failed poll raises no event, but it writes its predicate.
        if (trusts_values_ && (lanes || node.flags & kPolls))
            evaluator_->run(fragment.node, 1, fragment.lanes, is_sure(fragment));
        if (node.flags & kComputed) fragment.place = kNowhere;
        if (node.flags & kComputed && lanes && !out_->add_computed(fragment.node, node, lanes, *evaluator_))
            tally.unplaced[node.record == kBulkCopyRecord] += !(node.flags & kSpills);
        execute(fragment, 1, lanes);
    }

    void push(Fragment& fragment, Frame frame) {
        frame.parent = std::exchange(fragment.frame, frames_.size());
        frames_.push_back(frame);
    }

    uint32_t find_region(uint32_t frame, uint32_t barrier) const {
        while (frames_[frame].barrier != kNowhere && frames_[frame].barrier != barrier) frame = frames_[frame].parent;
        return frames_[frame].barrier == barrier ? frame : 0;
    }

    bool is_within(uint32_t frame, uint32_t region) const {
        while (frame > region) frame = frames_[frame].parent;
        return frame == region;
    }

    // Brings the region's other lanes to its end. Those that broke out of it, or exit, never get there.
    void reconverge(size_t slot) {
        const uint32_t region = fragments_[slot].awaits, end = fragments_[slot].node - 1;
        for (bool moved = true; std::exchange(moved, false);) {
            for (size_t other = 0; other < fragments_.size(); ++other) {
                const Fragment& fragment = fragments_[other];
                const bool runs = fragment.lanes && !fragment.arrived && (!fragment.awaits || fragment.awaits > region);
                if (runs && is_within(fragment.frame, region)) moved |= move(other, end);
            }
        }
        Fragment& fragment = fragments_[slot];
        absorb(fragment, [&](const Fragment& other) { return other.awaits == region && other.node == fragment.node; });
        fragment.frame = frames_[region].parent;
        fragment.awaits = 0;
    }

    bool branch(size_t slot, uint32_t region_end) {
        const uint32_t index = fragments_[slot].node, lanes = fragments_[slot].lanes;
        const Node& node = program_[index];
        const auto outcome = node.edges == 2 ? computed(fragments_[slot]) : std::nullopt;
        if (outcome &&
            (++silent_branches_ > kMaxSilentBranches || !chooser_.follow(index, lanes, outcome->holds, shares_)))
            throw Refuted();
        const Certainty certainty =
            outcome ? outcome->rough ? kRoughPath : kExact : chooser_.choose(index, lanes, region_end, shares_);
        uint32_t placed = 0;
        for (const uint32_t share : shares_) placed |= share;
        if (placed != lanes) {
            const size_t lost = split(slot, lanes & ~placed);
            if (fragments_[lost].lanes & upcoming_.current().lanes) jump(lost);
            if (!placed) return false;
        }
        if (fragments_[slot].node == fragments_[slot].unsure_until) fragments_[slot].certainty = kExact;
        if (certainty == kRoughPath) doubt(fragments_[slot], certainty, node.meets);
        if (certainty >= kInferred) lose_track(fragments_[slot], certainty, node.meets);
        // A guarded branch issues once, for the lanes that do not fall through. A jump table issues for each target.
        if (node.flags & kGuarded) execute(fragments_[slot], 1, placed & ~shares_.back());
        for (uint32_t edge = 0; edge < node.edges; ++edge) {
            if (!shares_[edge]) continue;
            Fragment& part = fragments_[split(slot, shares_[edge])];
            if (!(node.flags & kGuarded)) execute(part, 1, part.lanes);
            part.node = program_.edge(node.first_edge + edge).target;
        }
        return true;
    }

    // The graph has no path to the event, so its lanes are put there.
    void jump(size_t slot) {
        Fragment& fragment = fragments_[split(slot, fragments_[slot].lanes & upcoming_.current().lanes)];
        if (trusts_values_) evaluator_->forget_all(fragment.lanes);
        fragment.node = upcoming_.current().node;
        fragment.arrived = true;
        doubt(fragment, kGuessed, kNowhere);
        ++tally.jumps;
    }

    // Gathers the event's lanes in one fragment, with those that pass its guard by.
    size_t gather(const Event& event) {
        const bool guarded = program_[event.node].flags & kGuarded;
        size_t gathered = kNowhere;
        bool as_modelled = true;
        for (size_t slot = 0; slot < fragments_.size(); ++slot) {
            if (!fragments_[slot].lanes || !std::exchange(fragments_[slot].arrived, false)) continue;
            uint32_t left = fragments_[slot].lanes & ~event.lanes;
            if (guarded && left) left = lanes_due_here(left, event.node);
            if (left) split(slot, left);
            as_modelled = as_modelled && !left && gathered == kNowhere;
            if (gathered == kNowhere) gathered = slot;
            if (gathered != slot)
                absorb(fragments_[gathered], [&](const Fragment& f) { return &f == &fragments_[slot]; });
        }
        require(gathered != kNowhere, "a lane raises an event after its exit");
        if (!as_modelled) doubt(fragments_[gathered], kGuessed, kNowhere);
        return gathered;
    }

    // Those of `lanes` that must raise their own event at this instruction, and so cannot pass it by.
    uint32_t lanes_due_here(uint32_t lanes, uint32_t index) {
        uint32_t due = 0;
        for (; lanes; lanes &= lanes - 1)
            if (const Event* next = upcoming_.of_first(lanes); next && next->node == index) due |= lanes & -lanes;
        return due && !program_.comes_back(index) ? due : 0;
    }

    void raise(const Event& event) {
        const size_t slot = gather(event);
        const Node& node = program_[event.node];
        Fragment& fragment = fragments_[slot];
        // In a loop with no other event, which round raised this one is not known.
        const bool floats =
            node.flags & kGuarded && !(node.flags & kPolls) && program_.comes_back(event.node) && !computed(fragment);
        if (floats) {
            chooser_.wants_counts = true;
            lose_track(fragment, chooser_.can_steer(event.node) ? kInferred : kGuessed, kNowhere);
        }
        if (node.flags & kWaits) doubt(fragment, kGuessed, kNowhere);
        if (trusts_values_) evaluator_->run(event);
        fragment.place = kNowhere;
        execute(fragment, 1, event.lanes, true);
        out_->add_record(event, node);
        if (!floats) fragment.certainty = kExact;
        if (node.flow == kBranch) fragments_[split(slot, event.lanes)].node = program_.edge(node.first_edge).target;
        if (!leaves(node)) return;
        chooser_.count_leaving(event.node, event.lanes, fragment.lanes & ~event.lanes);
        const size_t leaving = split(slot, event.lanes);
        if (node.flow == kExitThread) fragments_[leaving].lanes = 0;
        if (node.flow == kCall) call(fragments_[leaving], node);
        if (node.flow == kReturn) return_from_call(leaving);
    }

    void call(Fragment& fragment, const Node& node) {
        const uint32_t targets = node.edges - (node.flags & kGuarded ? 1 : 0);
        const Event* next = upcoming_.after_current(fragment.lanes);
        for (uint32_t edge = 0; next && edge < targets; ++edge) {
            const uint32_t target = program_.edge(node.first_edge + edge).target;
            if (program_.distance(target, next->node) == kNowhere) continue;
            push(fragment, {0, kNowhere, std::exchange(fragment.node, target)});
            for (uint32_t rest = fragment.lanes; rest; rest &= rest - 1)
                calls_[first_lane(rest)].push_back(fragment.frame);
            return;
        }
        doubt(fragment, kGuessed, kNowhere);
    }

    // Lanes from different calls can meet in a function, as at a BSYNC in a recursion. Each goes back to its own.
    void return_from_call(size_t slot) {
        const auto innermost = [&](uint32_t lane) { return calls_[lane].empty() ? 0 : calls_[lane].back(); };
        const size_t depth = calls_[first_lane(fragments_[slot].lanes)].size();
        for (uint32_t left = fragments_[slot].lanes; left;) {
            tally.mixed_depths += calls_[first_lane(left)].size() != depth;
            const uint32_t frame = innermost(first_lane(left));
            uint32_t lanes = 0;
            for (uint32_t rest = left; rest; rest &= rest - 1) {
                if (innermost(first_lane(rest)) != frame) continue;
                lanes |= rest & -rest;
                if (frame) calls_[first_lane(rest)].pop_back();
            }
            Fragment& part = fragments_[split(slot, lanes)];
            part.node = frame ? frames_[frame].resumes : program_.size();
            part.frame = frames_[frame].parent;
            left &= ~lanes;
        }
    }

    Program& program_;
    Evaluator* const evaluator_;
    bool trusts_values_ = false;
    uint64_t silent_branches_ = 0;
    Upcoming upcoming_;
    Chooser chooser_;
    WarpEncoder* out_ = nullptr;
    std::vector<Frame> frames_;
    std::array<std::vector<uint32_t>, 32> calls_;  // the frames of each lane's open calls
    std::vector<Fragment> fragments_;
    std::vector<uint32_t> shares_;
};

}  // namespace tracer
