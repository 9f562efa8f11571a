// Computes, along a warp's path, the registers on which its branches and unhooked addresses depend.
#pragma once
#include <array>
#include <numeric>
#include <set>
#include <unordered_map>
#include <vector>

#include "arithmetic.h"
#include "bank.h"
#include "local_memory.h"
#include "program.h"

namespace tracer {

// These mirror runner/tracer/values/.
struct Step {
    uint32_t op, target, a, b, c, detail;
};
struct ScriptLine {
    uint32_t first_step, steps;
    uint32_t guard, test;  // slots, with kNegated
    uint32_t is_any;       // all lanes branch if one does
};
struct Literal {
    uint64_t slot, value;
};
struct Script {
    const ScriptLine* lines;
    const Step* steps;
    const Literal* literals;
    uint64_t literal_count, slot_count;
};
enum FixedSlot : uint32_t { kZero, kUnknownSlot, kLaneId, kThreadId, kBlockId = 6, kClusterRank = 9, kOutputs };
constexpr uint32_t kNegated = 1U << 31;

// Where a warp is in its launch.
struct Place {
    std::array<uint32_t, 3> block_size, block;
    uint32_t rank, warp;

    uint32_t lanes() const {
        return kAllLanes >> (32 - std::min(32U, block_size[0] * block_size[1] * block_size[2] - 32 * warp));
    }
};

// A value in each lane.
struct Slot {
    std::array<uint64_t, 32> lanes{};
    uint32_t known = 0;
    uint32_t rough = 0;    // the lanes whose value went through an approximation
    bool is_same = false;  // in all lanes, so that one computation will do
};

// Which lanes pass an instruction's predicates.
struct Outcome {
    uint32_t holds, known, rough;
};

class Evaluator {
public:
    Evaluator(const Script& script, const Program& program, const Bank& bank, const Bank& variables)
        : script_(script),
          program_(program),
          bank_(bank),
          variables_(variables),
          slots_(script.slot_count),
          next_work_(program.size() + 1) {
        fill(kZero, 0);
        std::for_each_n(script.literals, script.literal_count, [&](Literal one) { fill(one.slot, one.value); });
        std::vector<uint32_t> all(program.size());
        std::iota(all.begin(), all.end(), 0);
        registers_ = written_by(all);
        next_work_.back() = program.size();
        for (uint32_t index = program.size(); index--;)
            next_work_[index] = script.lines[index].steps ? index : next_work_[index + 1];
    }

    void start(const Place& place) {
        const auto& [block_size, block, rank, warp] = place;
        forget_all(kAllLanes);
        local_.forget();
        fill(kClusterRank, rank);
        for (uint32_t axis = 0; axis < 3; ++axis) fill(kBlockId + axis, block[axis]);
        for (uint32_t lane = 0; lane < 32; ++lane) {
            slots_[kLaneId].lanes[lane] = lane;
            for (uint32_t axis = 0, thread = 32 * warp + lane; axis < 3; thread /= block_size[axis++])
                slots_[kThreadId + axis].lanes[lane] = thread % block_size[axis];
        }
        for (uint32_t slot = kLaneId; slot < kBlockId; ++slot) slots_[slot].known = kAllLanes;
    }

    Outcome outcome(uint32_t index, uint32_t lanes) const {
        const ScriptLine& line = script_.lines[index];
        const Outcome a = truth(line.guard), b = truth(line.test);
        const uint32_t known = (a.known & b.known) | (a.known & ~a.holds) | (b.known & ~b.holds);
        const Outcome both{a.holds & b.holds & known & lanes, known & lanes, (a.rough | b.rough) & lanes};
        if (!line.is_any) return both;
        return {both.holds ? lanes : 0, both.holds || both.known == lanes ? lanes : 0, both.rough};
    }

    // If the lanes may not really be here, `is_sure` is false, and what they write is unknown.
    void run(uint32_t first, uint32_t count, uint32_t lanes, bool is_sure) {
        for (uint32_t index = next_work_[first]; index < first + count; index = next_work_[index + 1])
            run_line(index, lanes, is_sure ? outcome(index, lanes) : Outcome{}, nullptr);
    }

    // The event shows which lanes passed the guard.
    void run(const Event& event) {
        followed_store_ = false;
        run_line(event.node, event.lanes, {event.lanes, event.lanes, 0}, &event);
        if (event.kind() == kLocal && !followed_store_ && !(program_[event.node].flags & kOnlyReads)) local_.forget();
    }

    void forget_all(uint32_t lanes) {
        for (const uint32_t slot : registers_) slots_[slot].known &= ~lanes;
    }

    // The path from here to the next event, or to `end`, is not known. So neither is what it may write.
    void forget_after(uint32_t index, uint32_t end, uint32_t lanes) {
        const auto [found, is_new] = written_after_.try_emplace(index);
        if (is_new) found->second = written_by(program_.silently_after(index, end));
        for (const uint32_t slot : found->second) slots_[slot].known &= ~lanes;
    }

    const Slot& output(uint32_t number) const { return slots_[kOutputs + number]; }
    const Bank& bank() const { return bank_; }

private:
    template <typename Visit>
    void for_each_step(uint32_t index, Visit visit) const {
        std::for_each_n(script_.steps + script_.lines[index].first_step, script_.lines[index].steps, visit);
    }

    std::vector<uint32_t> written_by(const std::vector<uint32_t>& instructions) const {
        std::set<uint32_t> written;
        for (const uint32_t index : instructions)
            for_each_step(index, [&](const Step& step) {
                if (step.op == kStore) written.insert(step.target);
            });
        return {written.begin(), written.end()};
    }

    void fill(uint32_t number, uint64_t value) {
        Slot& slot = slots_[number];
        slot.lanes.fill(value);
        slot.known = kAllLanes;
        slot.rough = 0;
        slot.is_same = true;
    }

    static uint32_t lanes_set(const Slot& slot) {
        if (slot.is_same) return slot.lanes[0] ? kAllLanes : 0;
        uint32_t set = 0;
        for (uint32_t lane = 0; lane < 32; ++lane) set |= uint32_t{slot.lanes[lane] != 0} << lane;
        return set;
    }

    Outcome truth(uint32_t test) const {
        const Slot& slot = slots_[test & ~kNegated];
        return {test & kNegated ? ~lanes_set(slot) : lanes_set(slot), slot.known, slot.rough};
    }

    void run_line(uint32_t index, uint32_t lanes, Outcome guard, const Event* event) {
        if (guard.known == lanes && !guard.holds) return;
        for_each_step(index, [&](const Step& step) {
            if (step.op == kStore) return store(step, lanes, guard);
            if (step.op == kLoaded) return take_loaded(step, event);
            if (step.op == kToLocal || step.op == kFromLocal) return use_local(step, event);
            if (step.op == kConstant) return read_bank(step);
            if (step.op == kFromLane) return gather(step, guard.holds);
            if (step.op == kBallot) return vote(step, guard.holds, guard.known == lanes);
            if (step.op == kMatch) return match(step, guard.holds, guard.known == lanes);
            compute(step);
        });
    }

    void compute(const Step& step) {
        const Slot &a = slots_[step.a], &b = slots_[step.b], &c = slots_[step.c];
        Slot& result = slots_[step.target];
        result.known = a.known & b.known & c.known;
        result.rough = step.op == kRough ? kAllLanes : a.rough | b.rough | c.rough;
        if (result.known != kAllLanes) result.known |= settled(step.op, a, b, c);
        result.is_same = a.is_same && b.is_same && c.is_same;
        if (!result.known) return void(result.is_same = false);
        with_arithmetic(step.op, step.detail, [&](auto function) {
            if (result.is_same) return result.lanes.fill(function(a.lanes[0], b.lanes[0], c.lanes[0]));
#pragma GCC ivdep
            for (uint32_t lane = 0; lane < 32; ++lane)
                result.lanes[lane] = function(a.lanes[lane], b.lanes[lane], c.lanes[lane]);
        });
    }

    // The lanes in which the known operands alone give the result.
    static uint32_t settled(uint32_t op, const Slot& a, const Slot& b, const Slot& c) {
        if (op == kBoth) return (a.known & ~lanes_set(a)) | (b.known & ~lanes_set(b));
        if (op == kEither) return (a.known & lanes_set(a)) | (b.known & lanes_set(b));
        return op == kSelect ? a.known & ((lanes_set(a) & b.known) | (~lanes_set(a) & c.known)) : 0;
    }

    // A uniform register is the whole warp's, even if the guard holds for one lane.
    void store(const Step& step, uint32_t lanes, Outcome guard) {
        const Slot& value = slots_[step.a];
        Slot& target = slots_[step.target];
        const bool is_uniform = step.detail;
        const uint32_t written = is_uniform && guard.holds ? lanes : guard.holds;
        const uint32_t unsure = is_uniform && guard.known != lanes ? lanes : lanes & ~guard.known;
        // Lanes whose value is unknown anyway may take this one, which keeps the slot the same in all.
        if (!(target.known & ~written)) {
            for (uint32_t lane = 0; lane < 32; ++lane) target.lanes[lane] = static_cast<uint32_t>(value.lanes[lane]);
            target.is_same = value.is_same;
        } else {
            for (uint32_t rest = written; rest; rest &= rest - 1)
                target.lanes[first_lane(rest)] = static_cast<uint32_t>(value.lanes[first_lane(rest)]);
            target.is_same = target.is_same && !written;
        }
        target.known = ((target.known & ~written) | (value.known & written)) & ~unsure;
        target.rough = (target.rough & ~written) | (value.rough & written) | guard.rough;
    }

    void take_loaded(const Step& step, const Event* event) {
        const Event* values = event ? event->values : nullptr;
        Slot& result = slots_[step.target];
        if (!values || step.detail >= event->value_count) return void(result.known = 0);
        values += step.detail;
        fill(step.target, values->word(1));
        if (values->words() == 2) return;
        result.is_same = false;
        uint32_t word = 1;
        for (uint32_t rest = values->lanes; rest; rest &= rest - 1)
            result.lanes[first_lane(rest)] = values->word(word++);
    }

    // The step's detail is the bytes that it moves, and above them their offset.
    void use_local(const Step& step, const Event* event) {
        Slot& result = slots_[step.target];
        result = {};
        if (!event || event->kind() != kLocal) return;
        const Slot& stored = slots_[step.a];
        const Addresses offsets = offsets_of(*event);
        const uint32_t bytes = step.detail % 8;
        followed_store_ |= step.op == kToLocal;
        for (uint32_t rest = event->lanes, rank = 0; rest; rest &= rest - 1, ++rank) {
            const uint32_t lane = first_lane(rest), bit = 1U << lane;
            const uint64_t address = event->base + offsets[rank] + step.detail / 8;
            if (step.op == kToLocal) {
                const LocalMemory::Value value{static_cast<uint32_t>(stored.lanes[lane]), (stored.rough & bit) != 0};
                local_.store(lane, address, bytes, stored.known & bit ? std::optional(value) : std::nullopt);
            } else if (const auto value = local_.load(lane, address, bytes)) {
                result.lanes[lane] = value->bits, result.known |= bit, result.rough |= value->rough * bit;
            }
        }
    }

    void read_bank(const Step& step) {
        const Bank& bank = step.detail ? variables_ : bank_;
        const Slot& address = slots_[step.a];
        Slot& result = slots_[step.target];
        fill(step.target, bank.word(address.lanes[0]));
        result.is_same = address.is_same;
        result.rough = address.rough;
        result.known = address.known;
        if (address.is_same && address.lanes[0] < bank.size()) return;
        for (uint32_t lane = 0; lane < 32; ++lane) {
            result.lanes[lane] = bank.word(address.lanes[lane]);
            if (address.lanes[lane] >= bank.size()) result.known &= ~(1U << lane);
        }
    }

    void gather(const Step& step, uint32_t active) {
        const Slot &value = slots_[step.a], &source = slots_[step.b];
        Slot& result = slots_[step.target];
        result.known = result.rough = 0;
        result.is_same = value.is_same || source.is_same;
        for (uint32_t lane = 0; lane < 32; ++lane) {
            const uint32_t from = source.lanes[lane] % 32;
            result.lanes[lane] = value.lanes[from];
            result.known |= ((value.known & active) >> from & source.known >> lane & 1) << lane;
            result.rough |= ((value.rough >> from | source.rough >> lane) & 1) << lane;
        }
    }

    void vote(const Step& step, uint32_t active, bool active_is_known) {
        const Slot& votes = slots_[step.a];
        fill(step.target, lanes_set(votes) & active);
        if (!active_is_known || active & ~votes.known) slots_[step.target].known = 0;
        if (votes.rough & active) slots_[step.target].rough = kAllLanes;
    }

    void match(const Step& step, uint32_t active, bool active_is_known) {
        const Slot& values = slots_[step.a];
        Slot& result = slots_[step.target] = {};
        result.known = active_is_known && !(active & ~values.known) ? active : 0;
        result.rough = values.rough & active ? kAllLanes : 0;
        for (uint32_t lane = 0; lane < 32; ++lane)
            for (uint32_t other = 0; other < 32; ++other)
                result.lanes[lane] |= uint32_t{values.lanes[lane] == values.lanes[other]} << other & active;
    }

    const Script script_;
    const Program& program_;
    const Bank &bank_, &variables_;
    LocalMemory local_;
    bool followed_store_ = false;
    std::vector<Slot> slots_;
    std::vector<uint32_t> registers_;
    std::vector<uint32_t> next_work_;  // for each instruction, the first from there on that has steps
    std::unordered_map<uint32_t, std::vector<uint32_t>> written_after_;
};

}  // namespace tracer
