// The loop in which an SM's sub-cores choose warps and issue their instructions. Most of the host's time goes here.
#include "policies/gto.hpp"
#include "policies/gtob.hpp"
#include "sm.hpp"

namespace engine {

unsigned Sm::ask_scheduler(SubCore& core, std::uint64_t eligible) const {
    const SubCoreWarps warps(core.board, &warps_[core.index], cores_);
    const unsigned place = core.scheduler->pick(eligible, core.last->place, warps);
    if (std::size_t{place} * cores_ + core.index >= warps_.size() || !(eligible >> warps.rank_of(place) & 1))
        throw std::logic_error("the warp scheduler chose a warp that cannot issue");
    return warps.rank_of(place);
}

[[gnu::noinline]] void Sm::move_origin(Cycle now) {
    origin_ = now;
    for (SubCore& core : sub_cores_) core.board.move_origin(now);
}

[[gnu::noinline]] Cycle Sm::earliest_far_off() const {
    Cycle earliest = kNever;
    for (const SubCore& core : sub_cores_) earliest = std::min(earliest, core.board.earliest_far_off());
    return earliest;
}

// Issues instructions until something else is due. Within a cycle, all sub-cores choose before any issues.
// That takes several short loops, whose iterations the host overlaps as it cannot those of a long one.
template <bool kIsUsual>
[[gnu::noinline]] void Sm::issue_until(Cycle end) {
    constexpr unsigned kRows = kIsUsual ? 1 : IssueBoard::kAllRows;
    const unsigned cores = kIsUsual ? kUsualCores : cores_;
    SubCore* const sub_cores = sub_cores_.data();
    Statistics& statistics = worker_->statistics;
    end = std::max(now_ + 1, std::min({end, next_news_, memory_.link().next_arrival()}));
    for (;;) {
        if (__builtin_expect(now_ - origin_ > IssueBoard::kOldestOrigin, 0)) move_origin(now_);
        std::array<std::array<ByteLanes, kRows>, kIsUsual ? kUsualCores : kMostSubCores> offsets;
        ByteLanes first = IssueBoard::kAbsent;
        for (unsigned core = 0; core < cores; ++core)
            for (unsigned row = 0; row < kRows; ++row)
                first = smaller(first, offsets[core][row] = sub_cores[core].board.offsets(row));
        first = larger(first.least(), static_cast<unsigned>(now_ - origin_));
        const Cycle now = origin_ + first[0];
        if (first[0] > IssueBoard::kOldestOrigin || now >= end || (now > memory_.next_step() && now > now_)) {
            next_issue_ = __builtin_expect(first[0] == IssueBoard::kFar, 0)
                              ? earliest_far_off()
                              : now | kNever * (first[0] == IssueBoard::kAbsent);
            if (next_issue_ >= end || next_issue_ > memory_.next_step()) return;
            now_ = next_issue_;
            continue;
        }
        now_ = now;

        std::array<std::uint64_t, kIsUsual ? kUsualCores : kMostSubCores> eligible{};
        unsigned due = 0, chosen = 0;
        for (unsigned core = 0; core < cores; ++core) {
            for (unsigned row = 0; row < kRows; ++row)
                eligible[core] |= std::uint64_t{(offsets[core][row] <= first).bits()} << row * ByteLanes::kSize;
            due |= unsigned{eligible[core] != 0} << core;
        }
        std::array<Choice, kMostSubCores> choices;
        for (; due; due &= due - 1) {
            SubCore& core = sub_cores[lowest_bit(due)];
            Warp& warp = core.board.warp_of(choose(core, eligible[lowest_bit(due)]));
            choices[chosen++] = {&core, &warp}, core.last = &warp;
        }
        for (unsigned index = 0; index < chosen; ++index)
            issue<kIsUsual>(*choices[index].core, *choices[index].warp, now, statistics);
        steps_ += chosen;
        if (memory_.next_step() <= now) memory_.advance(now);  // `run` would, and then come back here
    }
}

void Sm::schedule(Cycle end) { is_usual_ ? issue_until<true>(end) : issue_until<false>(end); }

// Gives the rank of the warp that issues.
[[gnu::always_inline]] inline unsigned Sm::choose(SubCore& core, std::uint64_t eligible) const {
    const unsigned last = core.last->rank;
    if (__builtin_expect(is_gtob_, 1))
        return GreedyThenOldestBlock::choose_rank(eligible, last, core.board.block_of_oldest(eligible), core.yielded);
    return is_gto_ ? GreedyThenOldest::choose_rank(eligible, last) : ask_scheduler(core, eligible);
}

template <bool kIsUsual>
[[gnu::always_inline]] inline void Sm::issue(SubCore& core, Warp& warp, Cycle now, Statistics& statistics) {
    constexpr unsigned kRows = kIsUsual ? 1 : IssueBoard::kAllRows;
    const Instruction& instruction = *warp.next;
    count_stalls(core, warp, now, statistics.counters.stalls);
    if (__builtin_expect(kernel_.by_instruction, 0))
        count_stalls(core, warp, now, statistics.instructions[instruction.index].stalls);
    core.yielded |= std::uint64_t{instruction.yields} << warp.rank;
    warp.counted_until = now + 1;
    warp.earliest = {now + instruction.stall, kStallDependency};

    if (__builtin_expect(instruction.is_plain, 1)) {
        core.board.set_free(instruction.unit, now + instruction.interval);
        read_registers(core, instruction, now);
        fetch_next(warp);
    } else {
        issue_other(core, warp, now);
        if (warp.state != Warp::State::AwaitsResult)
            return core.board.set<kRows>(warp.rank, kNever, Unit::None), begin_wait(warp);
    }
    if (const Instruction* next = warp.next; __builtin_expect(next && next->is_plainly_ready, 1)) {
        fetch_code(warp, now);
        Dependency ready = warp.earliest;
        for (const Slot slot : next->waits) ready.include(warp.slots[slot]);
        if (__builtin_expect(ready.known(), 1)) {
            warp.earliest = ready, warp.state = Warp::State::Ready;
            return core.board.set<kRows>(warp.rank, ready.time(), next->unit);
        }
    }
    core.board.set<kRows>(warp.rank, kNever, Unit::None);
    warp.state = Warp::State::AwaitsResult;
    resume(warp);
}

[[gnu::noinline]] void Sm::issue_other(SubCore& core, Warp& warp, Cycle now) {
    const Instruction& instruction = *warp.next;
    warp.state = Warp::State::AwaitsResult;
    core.board.set_slot_free(now + 1);
    // The load/store unit takes even an instruction with no lanes.
    const bool has_lanes = warp.stream.mask();
    if (instruction.action == Action::Compute)
        compute(core, warp, instruction);
    else if (has_lanes || instruction.unit == Unit::LoadStore)
        execute(core, warp, instruction);
    if (late_results_ && has_lanes) write_late_result(core, instruction, now);
    if (instruction.awaits_barrier) await_barrier(warp);
    fetch_next(warp);
    if (instruction.action != Action::Branch || !warp.next) return;
    const bool jumps = warp.next != &instruction + 1;
    const bool is_taken = jumps || (has_lanes && instruction.diverges);  // if only by lanes that run later
    if (const Cycle latency = is_taken * branch_latency_ + instruction.joins * join_latencies_[jumps])
        warp.earliest.include({now + instruction.stall + latency, kStallFetch});
}

// The cycles since the warp last issued. While its pipeline was taken, other warps started on it once in
// each interval, and in those cycles this one was merely not selected.
[[gnu::always_inline]] inline void Sm::count_stalls(const SubCore& core, const Warp& warp, Cycle now,
                                                    std::array<std::uint64_t, kStallCount>& stalls) {
    const Instruction& instruction = *warp.next;
    const Cycle ready = warp.earliest.time();
    const Cycle taken = std::max(core.board.free_at(instruction.unit), ready) - ready;
    const Cycle held = taken - (taken * instruction.issue_share >> 16);
    stalls[warp.earliest.reason()] += ready - warp.counted_until;
    stalls[instruction.unit == Unit::LoadStore ? kStallLoadStore : kStallPipeline] += held;
    stalls[kStallNotSelected] += now - ready - held;
}

[[gnu::always_inline]] inline void Sm::read_registers(SubCore& core, const Instruction& instruction, Cycle now) const {
    const Cycle held = now + instruction.bank_hold;
    for (unsigned bank = 0; bank < core.bank_free.size(); ++bank)
        core.bank_free[bank] = std::max(std::max(core.bank_free[bank], now) + instruction.bank_reads[bank], held);
    core.board.set_slot_free(std::max(now + 1, std::max(core.bank_free[0], core.bank_free[1]) - operand_buffer_));
}

// A result that comes at its own time gets in the way of other instructions. It is charged here, at its issue.
// A load's takes the banks of its registers, and a special function's takes the issue slot every other time.
inline void Sm::write_late_result(SubCore& core, const Instruction& instruction, Cycle now) const {
    if (instruction.unit == Unit::LoadStore) read_registers(core, instruction, now);
    if (instruction.unit == Unit::Special && now % 2) core.board.delay_slot();
}

inline void Sm::compute(SubCore& core, Warp& warp, const Instruction& instruction) {
    Cycle& busy_until = core.unit_busy[static_cast<std::size_t>(instruction.unit)];
    const Cycle start = instruction.decoupled ? std::max(now_, busy_until) : now_;
    busy_until = start + instruction.interval;
    core.board.set_free(instruction.unit, instruction.decoupled ? start : busy_until);
    if (instruction.unit == Unit::IntegerMultiply)  // an integer product takes them too
        core.board.set_free(Unit::Fp32, std::max(core.board.free_at(Unit::Fp32), now_) + fp32_interval_);
    read_registers(core, instruction, now_);
    if (instruction.is_awaited) produce(warp, instruction, start + instruction.latency);
}

}  // namespace engine
