// A streaming multiprocessor, for the length of one kernel. issue.cpp issues instructions and sm.cpp executes them,
// residency.cpp starts and ends blocks, and synchronisation.cpp holds what makes warps wait for each other.
#pragma once

#include "block.hpp"
#include "constant_unit.hpp"
#include "issue_board.hpp"
#include "load_store.hpp"
#include "vacancies.hpp"
#include "warp_scheduler.hpp"

namespace engine {

class alignas(64) Sm final : MemoryClient {
public:
    Sm(const Parameters& arch, const Topology& topology, const Allocations& allocations, const Kernel& kernel,
       unsigned id, HugePages& pages);

    void launch(BlockLaunch block);
    void deliver(const Reply& reply) { memory_.link().deliver(reply); }
    void deliver(const Signal& signal);

    // Simulates every cycle before `end` in which something happens.
    void run(Cycle end, Worker& worker);

    Cycle last_reply() const { return memory_.last_reply(); }
    void add_activity(Cycle now, Activity& activity) const {
        memory_.add_activity(now, activity), constants_.add_activity(now, activity);
    }
    void take_counts(NamedCounts& totals);
    void leave_out_unissued(Statistics& total) const;  // a run of instructions counts when it begins

    // What the warps of one stuck block wait for; empty if no block is resident.
    std::string describe_deadlock() const;

private:
    static constexpr unsigned kUsualCores = 4;

    struct SubCore {
        explicit SubCore(const Parameters& arch) : scheduler(Registry<WarpScheduler>::make(arch, "sm.scheduler")) {}

        IssueBoard board;
        std::uint64_t yielded = 0;  // for the inlined scheduler
        std::array<Cycle, 2> bank_free{};
        unsigned queued_operations = 0;
        Cycle load_store_free = 0;  // when that unit would take another instruction, were its queue not full
        Port warpgroup_unit;
        std::array<Cycle, static_cast<std::size_t>(Unit::Count)> unit_busy{};  // with the instructions that it has
        std::unique_ptr<WarpScheduler> scheduler;
        const Warp* last = nullptr;  // to issue
        unsigned index = 0;
    };

    // The warp that a sub-core issues from in this cycle.
    struct Choice {
        SubCore* core;
        Warp* warp;
    };

    Cycle next_event();
    void prefetch_state();
    void take_news();
    void start_block(const BlockLaunch& launch);
    void schedule(Cycle end);
    template <bool kIsUsual>
    void issue_until(Cycle end);
    unsigned ask_scheduler(SubCore& core, std::uint64_t eligible) const;
    void wake(Cycle time) { next_issue_ = std::min(next_issue_, std::max(time, now_)); }
    void move_origin(Cycle now);
    Cycle earliest_far_off() const;
    unsigned choose(SubCore& core, std::uint64_t eligible) const;
    template <bool kIsUsual>
    void issue(SubCore& core, Warp& warp, Cycle now, Statistics& statistics);
    void issue_other(SubCore& core, Warp& warp, Cycle now);
    static void count_stalls(const SubCore& core, const Warp& warp, Cycle now,
                             std::array<std::uint64_t, kStallCount>& stalls);
    void read_registers(SubCore& core, const Instruction& instruction, Cycle now) const;
    void compute(SubCore& core, Warp& warp, const Instruction& instruction);
    void execute(SubCore& core, Warp& warp, const Instruction& instruction);
    void produce(Warp& warp, const Instruction& instruction, Cycle time, Stall reason = kStallDependency);
    void use_constant_unit(SubCore& core, Warp& warp, const Instruction& instruction);
    void begin_operation(SubCore& core, Warp& warp, const Instruction& instruction);
    void multiply_in_warpgroup(SubCore& core, Warp& warp, const Instruction& instruction);
    void count_run(Statistics& statistics, const WarpStream& stream, const Instruction* first, int times) const;
    void fetch_next(Warp& warp);
    void resume(Warp& warp);
    Dependency operands_ready(const Warp& warp) const;
    void fetch_code(Warp& warp, Cycle now);
    void retire_if_drained(Warp& warp);
    void on_dequeued(const MemoryOperation& operation, Cycle time) override;
    void on_completed(const MemoryOperation& operation) override;

    void begin_wait(Warp& warp);
    void release(Warp& warp, Cycle time, Stall reason);
    void exit(Warp& warp);
    void arrive_at_barrier(Warp& warp, const Instruction& instruction);
    void write_late_result(SubCore& core, const Instruction& instruction, Cycle now) const;
    void await_barrier(Warp& warp);
    void update_barrier(Block& block, unsigned id);
    void update_groups(Warp& warp);
    void use_memory_barrier(Warp& warp, const MemoryBarrierRecord& record);
    void land_copy(Warp& warp, const MemoryOperation& operation);
    void update_memory_barrier(Block& block, std::uint32_t address);
    void announce_cluster_progress(Block& block);
    void update_cluster_barrier(Block& block, Cycle time);
    void send_signal(Block& block, Signal signal, std::uint32_t ranks, Cycle time);
    void apply(Block& block, const Signal& signal);
    void receive_signal();
    std::string describe_wait(const Warp& warp) const;

    template <class Visit>
    void for_each_written(Warp& warp, const Instruction& instruction, Visit visit) const {
        visit(warp.slots[instruction.write]);
        if (!instruction.has_more_slots) return;
        for (const Slot slot : program_.more_slots[instruction.index].writes) visit(warp.slots[slot]);
    }

    template <class Visit>
    void for_each_read(Warp& warp, const Instruction& instruction, Visit visit) const {
        visit(warp.slots[instruction.read]);
        if (!instruction.has_more_slots) return;
        for (const Slot slot : program_.more_slots[instruction.index].reads) visit(warp.slots[slot]);
    }

    template <class Visit>
    void for_each_warp(const Block& block, Visit visit) {
        for (std::uint32_t rest = block.unretired; rest; rest &= rest - 1) visit(warps_[block.warps[lowest_bit(rest)]]);
    }

    // All are chosen before any goes on, since a released warp may exit and so change the barrier.
    template <class Condition>
    void release_all(const Block& block, Cycle time, Condition waits) {
        std::uint32_t chosen = 0;
        for_each_warp(block, [&](Warp& warp) {
            if (!waits(warp)) return;
            warp.state = Warp::State::AwaitsResult;
            chosen |= 1u << warp.in_block;
        });
        for (; chosen; chosen &= chosen - 1) release(warps_[block.warps[lowest_bit(chosen)]], time, kStallBarrier);
    }

    const Kernel kernel_;
    const Program& program_;
    HugePages& pages_;
    const unsigned id_, cores_, queue_limit_;
    const Cycle branch_latency_, barrier_latency_, cluster_latency_, operand_latency_, store_data_latency_,
        operand_buffer_, fp32_interval_;
    const std::array<Cycle, 2> join_latencies_;  // for lanes that go on together, and for a switch to others
    const bool late_results_;
    const bool is_gto_, is_gtob_;
    const bool is_usual_;  // in its sub-cores and their warps, as recent GPUs are
    const double warp_interval_, retire_interval_;

    Cycle now_ = 0, next_news_ = kNever;      // a launch or a signal
    Cycle next_issue_ = kNever, origin_ = 0;  // no warp can issue before the first; the second is the boards'
    std::uint64_t steps_ = 0;                 // in the last window
    Worker* worker_ = nullptr;
    std::pmr::vector<SubCore> sub_cores_;
    std::pmr::vector<Warp> warps_;
    std::pmr::vector<Block> blocks_;
    Dependency* slots_ = nullptr;
    LoadStoreUnit memory_;
    FetchCache instructions_;
    ConstantUnit constants_;
    Vacancies vacancies_;
    Port warp_starts_, block_ends_;
    std::queue<BlockLaunch> launches_;
    EventQueue<Signal> signals_;
    std::uint64_t signals_sent_ = 0;
    Cycle active_until_ = 0;
    unsigned resident_blocks_ = 0;
    const Warp* reading_ = nullptr;  // for error messages: the warp, or else the block
    std::uint64_t starting_ = 0;
    std::vector<Box> boxes_;
};

// Only the two ends of a run are noted, which spares the host a count at each issue.
inline void Sm::count_run(Statistics& statistics, const WarpStream& stream, const Instruction* first, int times) const {
    const std::uint64_t warps = times, threads = warps * stream.active_lanes();
    Executions& start = statistics.executions[first - program_.instructions.data()];
    Executions& end = statistics.executions[stream.run_end() - program_.instructions.data()];
    start.warps += warps, start.threads += threads;
    end.warps -= warps, end.threads -= threads;
}

inline void Sm::fetch_next(Warp& warp) {
    try {
        warp.next = warp.stream.advance(
            program_, [&](const Instruction* first) { count_run(worker_->statistics, warp.stream, first, 1); });
    } catch (const InputError&) {
        reading_ = &warp;
        throw;
    }
}

[[gnu::always_inline]] inline void Sm::fetch_code(Warp& warp, Cycle now) {
    // Asking first whether the line is a new one would be a branch for the host to mispredict.
    const std::uint32_t line = warp.next->code_line, last_line = std::exchange(warp.code_line, line);
    if (__builtin_expect(!instructions_.has_at_hand(now, line), 0) && line != last_line)
        warp.earliest.include({instructions_.fetch(now, line), kStallFetch});
}

}  // namespace engine
