// Works out what the hooks do not say about shared-memory barriers: arrival counts, bytes and phase numbers.
#pragma once
#include <algorithm>
#include <map>
#include <unordered_map>
#include <unordered_set>
#include <utility>
#include <vector>

#include "copies.h"
#include "program.h"

namespace tracer {

// As the trace format numbers them.
enum BarrierAction : uint8_t { kNothing, kInitialise, kArrive, kArriveAndDrop, kArriveAfterCopies, kWait };

struct BarrierRecord {
    uint8_t action, unused;
    uint16_t targets;
    uint32_t address, count, bytes;
};

// PTX demands that someone sees a phase complete before anyone arrives for the next. So in recorded order,
// the waits that see the parity flip cut a barrier's arrivals and copies into phases.
class Phases {
public:
    void clear() {
        steps_.clear();
        records_.clear();
    }

    void add(const Event& event, const Node& node, uint32_t rank) {
        if (event.kind() == kMemoryBarrier || event.kind() == kBulkCopy || event.kind() == kTensorCopy)
            steps_.push_back({event, rank, (node.flags & kExpectsBytes) != 0});
    }

    // Call once all the events of a cluster have been added.
    void resolve() {
        std::sort(steps_.begin(), steps_.end(),
                  [](const Step& a, const Step& b) { return a.event.base < b.event.base; });
        // A producer's first wait passes at once, but it can come after other blocks' first arrivals, and then seems
        // to end a phase. So a barrier whose phases come out odd is read that way too, and the better reading kept.
        waited_early_.clear();
        const Oddities before = cut_into_phases();
        if (before.empty()) return;
        for (const auto& entry : before) waited_early_.insert(entry.first);
        Oddities after = cut_into_phases();
        for (const auto& [barrier, count] : before)
            if (after[barrier] >= count) waited_early_.erase(barrier);
        cut_into_phases();
    }

    const BarrierRecord& record_of(const Event& event) const { return records_.at(event.base); }

private:
    static constexpr uint32_t kUnseen = 2;

    // By a barrier's initialisation: its waits that do not fit phases of equal arrivals.
    using Oddities = std::unordered_map<const BarrierRecord*, uint32_t>;

    struct Step {
        Event event;
        uint32_t rank;
        bool expects_bytes;
    };

    struct Barrier {
        BarrierRecord* initialised = nullptr;
        BarrierRecord* announces = nullptr;  // the arrival that tells this phase's bytes
        uint32_t phases = 0, dropped = 0, parity = kUnseen;
        uint32_t arrivals = 0, bytes = 0;  // in the phase under way
    };

    Oddities cut_into_phases() {
        barriers_.clear();
        for (const Step& step : steps_) step.event.kind() == kMemoryBarrier ? operate(step) : credit(step);
        for (auto& entry : barriers_) end_phase(entry.second);
        return std::exchange(oddities_, {});
    }

    static BarrierAction action_of(uint32_t hook_action) {
        constexpr BarrierAction kActions[] = {kNothing, kInitialise,    kArrive, kArriveAndDrop,
                                              kArrive,  kArriveAndDrop, kWait};
        if (hook_action == kCopyArrival) return kArriveAfterCopies;
        return hook_action < std::size(kActions) ? kActions[hook_action] : kNothing;
    }

    template <typename Visit>
    void for_each_barrier(uint32_t ranks, uint32_t address, Visit visit) {
        for (; ranks; ranks &= ranks - 1) visit(barriers_[first_lane(ranks) << kRankShift | address]);
    }

    static void end_phase(Barrier& barrier) {
        if (barrier.initialised && barrier.phases == 0) barrier.initialised->count = std::max(barrier.arrivals, 1U);
        if (barrier.announces) barrier.announces->bytes = barrier.bytes;
        barrier = {barrier.initialised, nullptr, barrier.phases + 1, barrier.dropped, barrier.parity};
    }

    void operate(const Step& step) {
        const Event& event = step.event;
        const uint64_t summary = event.word(0);
        BarrierRecord& record = records_[event.base];
        record = {action_of(summary & 0xFF), 0, 0, offset_of(event.word(1)), 0, 0};
        uint32_t ranks = 0, arrivals = 0;
        for (uint32_t word = 1; word < event.words(); ++word) {
            ranks |= 1U << rank_of(event.word(word));
            arrivals += event.word(word) >> kBarrierAddressBits;
        }
        // Only on Hopper and later does a hook give the arrivals, which are one for each lane before.
        if (record.action == kArriveAfterCopies) arrivals = step.expects_bytes ? 0 : count_lanes(event.lanes);
        if (record.action != kArriveAfterCopies && !arrivals && !step.expects_bytes)
            arrivals = count_lanes(event.lanes);
        if (ranks != 1U << step.rank) record.targets = ranks;
        for_each_barrier(ranks, record.address, [&](Barrier& barrier) {
            if (record.action == kInitialise) {
                end_phase(barrier);
                barrier = {&record};
            } else if (record.action == kWait) {
                record.count = phases_seen(barrier, summary >> kParityShift & 1);
            } else if (record.action != kNothing) {
                barrier.arrivals += record.count = arrivals / count_lanes(ranks);
                if (record.action == kArriveAndDrop) barrier.dropped += record.count;
                if (record.action != kArriveAfterCopies && (step.expects_bytes || !barrier.announces))
                    barrier.announces = &record;
            }
        });
    }

    uint32_t phases_seen(Barrier& barrier, uint32_t parity) {
        // cuBLAS starts some barriers in an odd phase, so the first wait only shows where the parity stands.
        const bool flipped = barrier.parity == kUnseen ? barrier.arrivals && !waited_early_.count(barrier.initialised)
                                                       : parity != barrier.parity;
        // A flip without enough arrivals behind it is a slow warp's report of the phase before.
        const uint32_t needed =
            barrier.phases && barrier.initialised ? barrier.initialised->count - barrier.dropped : 1;
        if (flipped && barrier.phases && barrier.initialised && !barrier.dropped && barrier.arrivals != needed)
            ++oddities_[barrier.initialised];
        if (flipped && barrier.arrivals < needed) return barrier.phases ? barrier.phases - 1 : 0;
        if (flipped) end_phase(barrier);
        barrier.parity = parity;
        return barrier.phases;
    }

    void credit(const Step& step) {
        const BulkCopy copy = describe_copy(step.event, step.rank);
        if (copy.head.barrier == kNoBarrier) return;
        for_each_barrier(copy.head.targets ? copy.head.targets : 1U << step.rank, copy.head.barrier,
                         [&](Barrier& barrier) { barrier.bytes += copy.head.bytes; });
    }

    std::vector<Step> steps_;
    std::map<uint32_t, Barrier> barriers_;
    std::unordered_map<uint64_t, BarrierRecord> records_;
    std::unordered_set<const BarrierRecord*> waited_early_;
    Oddities oddities_;
};

}  // namespace tracer
