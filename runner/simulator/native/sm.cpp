#include "sm.hpp"

namespace engine {
namespace {

constexpr unsigned kStepsWorthPrefetching = 32, kSlotsWorthPrefetching = 8;

}  // namespace

Sm::Sm(const Parameters& arch, const Topology& topology, const Allocations& allocations, const Kernel& kernel,
       unsigned id, HugePages& pages)
    : kernel_(kernel),
      program_(kernel.program),
      pages_(pages),
      id_(id),
      cores_(arch.count("sm.sub_cores")),
      queue_limit_(arch.count("l1.queue")),
      branch_latency_(arch.cycles("sm.branch_latency")),
      barrier_latency_(arch.cycles("sm.barrier_latency")),
      cluster_latency_(arch.cycles("sm.cluster_latency")),
      operand_latency_(arch.cycles("pipelines.load_store.latency")),
      store_data_latency_(arch.cycles("l1.store_data_latency")),
      operand_buffer_(arch.cycles("sm.operand_buffer")),
      fp32_interval_(arch.cycles("pipelines.fp32.interval")),
      join_latencies_{arch.cycles("sm.join_latency"), arch.cycles("sm.switch_latency")},
      late_results_(arch.flag("sm.late_results")),
      is_gto_(arch.names.at("sm.scheduler") == "gto"),
      is_gtob_(arch.names.at("sm.scheduler") == "gtob"),
      is_usual_(cores_ == kUsualCores && kernel.warp_places <= cores_ * ByteLanes::kSize),
      warp_interval_(arch.real("launch.warp_interval")),
      retire_interval_(arch.real("launch.retire_cycles") * kernel.blocks_per_sm),
      sub_cores_(&pages),
      warps_(&pages),
      blocks_(&pages),
      memory_(arch, topology, allocations, id, *this, pages),
      instructions_(arch, "instruction_cache", kCodeLineBytes, kernel.cold),
      constants_(arch, kernel),
      vacancies_(kernel, cores_) {
    instructions_.set_far_miss(arch.cycles("instruction_cache.far_miss_latency"),
                               arch.count("instruction_cache.near_size") / kCodeLineBytes);
    sub_cores_.reserve(cores_);
    while (sub_cores_.size() < cores_) sub_cores_.emplace_back(arch);

    blocks_.reserve(kernel_.block_places);
    warps_.resize(kernel_.warp_places);
    slots_ = pages_.take<Dependency>(warps_.size() * program_.slots);
    for (std::size_t index = 0; index < warps_.size(); ++index) {
        Warp& warp = warps_[index];
        warp.index = static_cast<std::uint16_t>(index);
        warp.sub_core = static_cast<std::uint8_t>(index % sub_cores_.size());
        warp.place = static_cast<std::uint8_t>(index / sub_cores_.size());
        warp.slots = slots_ + index * program_.slots;
        sub_cores_[warp.sub_core].board.add_place(warp);
    }
    for (unsigned index = 0; index < cores_; ++index) {
        sub_cores_[index].index = index;
        sub_cores_[index].last = &warps_[index % warps_.size()];
    }
    memory_.prepare(kernel_.l1_bytes, static_cast<unsigned>(warps_.size()), pages_);
    instructions_.prepare(program_.code_lines);
    if (program_.code_lines) instructions_.preload(0);
}

void Sm::deliver(const Signal& signal) {
    signals_.push(signal);
    next_news_ = std::min(next_news_, signal.time);
}

void Sm::run(Cycle end, Worker& worker) {
    worker_ = &worker;
    memory_.begin_window(end, worker);
    if (std::exchange(steps_, 0) >= kStepsWorthPrefetching && !worker.has_few_sms) prefetch_state();
    Cycle next = next_event();
    try {
        for (; next < end; next = next_event(), ++steps_) {
            now_ = std::max(now_, next);  // with run-ahead, news can come late
            if (next_news_ <= now_) take_news();
            if (memory_.link().next_arrival() <= now_) memory_.receive(now_);
            if (next_issue_ <= now_) schedule(end);
            if (memory_.next_step() <= now_) memory_.advance(now_);
        }
    } catch (const InputError& error) {
        const std::string warp = reading_ ? ", warp " + std::to_string(reading_->in_block) : "";
        const std::uint64_t block = reading_ ? blocks_[reading_->block].number : starting_;
        throw InputError("block " + std::to_string(block) + warp + " is corrupt: " + error.what());
    }
    const unsigned posted = memory_.link().post(end, worker.outbox().requests);
    worker.outbox().outlook.include({std::min(next, memory_.link().next_departure()), steps_, posted});
}

void Sm::take_counts(NamedCounts& totals) {
    for (SubCore& core : sub_cores_) core.scheduler->take_counts("sm", totals);
    memory_.take_counts(totals);
}

void Sm::leave_out_unissued(Statistics& total) const {
    for (const Warp& warp : warps_)
        if (warp.next) count_run(total, warp.stream, warp.next, -1);
}

// All the other SMs have been through the host's cache since this one last ran.
void Sm::prefetch_state() {
    prefetch(sub_cores_);
    for (const Warp& warp : warps_) prefetch(reinterpret_cast<const char*>(&warp), Warp::kBusyBytes);
    prefetch(slots_, warps_.size() * std::min(program_.slots, kSlotsWorthPrefetching));
    memory_.prefetch_state();
    for (const Warp& warp : warps_) warp.stream.prefetch_next(), instructions_.prefetch_after(warp.code_line);
}

inline Cycle Sm::next_event() {
    return std::min(std::min(memory_.next_step(), memory_.link().next_arrival()), std::min(next_news_, next_issue_));
}

void Sm::take_news() {
    for (; !launches_.empty() && launches_.front().start <= now_; launches_.pop()) start_block(launches_.front());
    while (!signals_.empty() && signals_.top().time <= now_) receive_signal();
    next_news_ =
        std::min(launches_.empty() ? kNever : launches_.front().start, signals_.empty() ? kNever : signals_.top().time);
}

// For an instruction whose time is known when it issues.
inline void Sm::produce(Warp& warp, const Instruction& instruction, Cycle time, Stall reason) {
    for_each_written(warp, instruction, [&](Dependency& slot) { slot.hold_until({time, reason}); });
    for_each_read(warp, instruction,
                  [&](Dependency& slot) { slot.hold_until({std::min(time, now_ + operand_latency_), reason}); });
    if (instruction.closes_group) {
        CompletionGroups& groups = warp.group_queue(instruction.group_queue);
        groups.end_work(groups.begin_work(), time);
        groups.commit(now_);
    }
}

void Sm::execute(SubCore& core, Warp& warp, const Instruction& instruction) {
    reading_ = &warp;
    switch (instruction.action) {
        case Action::Compute: break;
        case Action::Branch:
            if (instruction.latency > 1)  // its target is in a register
                warp.earliest.include({constants_.find_target(now_) + instruction.latency, kStallFetch});
            break;
        case Action::Barrier:
        case Action::WarpgroupArrive:
        case Action::BarrierArrive: arrive_at_barrier(warp, instruction); break;
        case Action::MemoryBarrier:
            produce(warp, instruction, now_ + instruction.latency, kStallSharedMemory);
            use_memory_barrier(warp, warp.stream.read_memory_barrier());
            break;
        case Action::ClusterArrive:
            ++warp.cluster_generation;
            announce_cluster_progress(blocks_[warp.block]);
            break;
        case Action::ClusterWait: warp.state = Warp::State::AtClusterBarrier; break;
        case Action::CommitGroup: warp.group_queue(instruction.group_queue).commit(now_); break;
        case Action::WaitGroups:
            warp.state = Warp::State::AwaitsGroups;
            warp.wait_object = instruction.group_queue;
            warp.wait_count = instruction.immediates[1];
            break;
        case Action::WarpgroupMatrix: multiply_in_warpgroup(core, warp, instruction); break;
        case Action::AcrossLanes:
        case Action::ConstantLoad: use_constant_unit(core, warp, instruction); break;
        default: begin_operation(core, warp, instruction);
    }
}

// The warp goes on at once. The unit takes another instruction as soon as it begins this one.
void Sm::multiply_in_warpgroup(SubCore& core, Warp& warp, const Instruction& instruction) {
    const Cycle start = core.warpgroup_unit.reserve(now_, instruction.interval);
    core.board.set_free(Unit::Tensor, start);
    CompletionGroups& groups = warp.group_queue(instruction.group_queue);
    groups.end_work(groups.begin_work(), start + instruction.interval + instruction.latency);
    if (instruction.closes_group) groups.commit(now_);
    for_each_read(warp, instruction,
                  [&](Dependency& slot) { slot.hold_until({start + instruction.interval, kStallDependency}); });
}

void Sm::use_constant_unit(SubCore& core, Warp& warp, const Instruction& instruction) {
    Access access;
    const bool has_access = instruction.record == Record::Access;
    if (has_access) warp.stream.read_access(instruction, access);
    core.board.set_free(instruction.unit, now_ + instruction.interval);
    const Access* known = has_access ? &access : nullptr;
    const bool combines = instruction.action == Action::AcrossLanes;
    const Cycle done = combines ? constants_.combine_lanes(now_, instruction, known)
                                : constants_.load(now_, core.index, instruction, known);
    if (instruction.unit == Unit::Uniform) warp.earliest.include({done, kStallFetch});  // nothing else waits for it
    produce(warp, instruction, done + instruction.latency, combines ? kStallSharedMemory : kStallFetch);
}

void Sm::begin_operation(SubCore& core, Warp& warp, const Instruction& instruction) {
    MemoryOperation& operation = memory_.new_operation();
    operation.instruction = &instruction;
    operation.warp = warp.index, operation.queue = warp.sub_core;
    operation.fences = instruction.action == Action::Fence && warp.stream.mask();
    ++warp.operations;
    if (instruction.action == Action::BulkCopy) {
        operation.bulk = warp.stream.read_bulk_copy(boxes_);
        if (operation.bulk.barrier == BulkCopyRecord::kNoBarrier)
            operation.group = warp.group_queue(instruction.group_queue).begin_work();
        produce(warp, instruction, now_ + operand_latency_, kStallLoadStore);
        return memory_.issue_bulk(now_, boxes_);
    }

    if (instruction.group_queue < kGroupQueues) {
        operation.group = warp.group_queue(instruction.group_queue).begin_work();
        if (instruction.closes_group) warp.group_queue(instruction.group_queue).commit(now_);
    }
    for_each_written(warp, instruction, [&](Dependency& slot) { slot.hold(); });
    for_each_read(warp, instruction, [&](Dependency& slot) { slot.hold(); });
    if (operation.fences) warp.state = Warp::State::AtFence;
    if (instruction.action == Action::AsyncCopy) ++warp.copies_issued;
    core.load_store_free = now_ + instruction.interval;
    core.board.set_free(Unit::LoadStore, ++core.queued_operations < queue_limit_ ? core.load_store_free : kNever);

    Access access, destination;
    const Record record = warp.stream.mask() ? instruction.record : Record::None;
    const bool has_destination = record == Record::AsyncCopy;
    const bool has_access = has_destination || record == Record::Access;
    if (has_access) warp.stream.read_access(instruction, access);
    if (has_destination) warp.stream.read_access(instruction, destination);
    memory_.issue(now_, has_access ? &access : nullptr, has_destination ? &destination : nullptr);
}

void Sm::resume(Warp& warp) {
    for (; warp.next && warp.next->skipped; fetch_next(warp)) {
        const Dependency ready = operands_ready(warp);
        if (!ready.known()) return;
        warp.earliest = ready;
    }
    if (!warp.next) return exit(warp);
    const Instruction& instruction = *warp.next;
    fetch_code(warp, now_);
    Dependency ready = operands_ready(warp);
    if (!ready.known()) return;
    if (instruction.constant_line != kNoConstant && instruction.action != Action::ConstantLoad)
        ready.include({constants_.fetch(std::max(now_, ready.time()), instruction.constant_line), kStallFetch});
    warp.earliest = ready, warp.state = Warp::State::Ready;
    IssueBoard& board = sub_cores_[warp.sub_core].board;
    board.set(warp.rank, ready.time(), instruction.unit);
    wake(std::max(ready.time(), board.free_at(instruction.unit)));
}

inline Dependency Sm::operands_ready(const Warp& warp) const {
    Dependency ready = warp.earliest;
    for (const Slot slot : warp.next->waits) ready.include(warp.slots[slot]);
    if (warp.next->has_more_slots)
        for (const Slot slot : program_.more_slots[warp.next->index].waits) ready.include(warp.slots[slot]);
    return ready;
}

void Sm::on_dequeued(const MemoryOperation& operation, Cycle time) {
    Warp& warp = warps_[operation.warp];
    SubCore& core = sub_cores_[warp.sub_core];
    if (core.queued_operations-- >= queue_limit_) {
        core.board.set_free(Unit::LoadStore, std::max(core.load_store_free, time));
        wake(core.board.free_at(Unit::LoadStore));
    }
    const Cycle read = time + operand_latency_ + operation.sends_registers * store_data_latency_;
    for_each_read(warp, *operation.instruction, [&](Dependency& slot) { slot.resolve({read, kStallLoadStore}); });
    if (operation.missed && warp.state == Warp::State::AwaitsResult) resume(warp);
}

void Sm::on_completed(const MemoryOperation& operation) {
    Warp& warp = warps_[operation.warp];
    const Instruction& instruction = *operation.instruction;
    const bool bulk = instruction.action == Action::BulkCopy;
    if (!bulk)
        for_each_written(warp, instruction, [&](Dependency& slot) { slot.resolve({operation.done, operation.stall}); });
    if (bulk ? operation.bulk.barrier == BulkCopyRecord::kNoBarrier : instruction.group_queue < kGroupQueues)
        warp.group_queue(instruction.group_queue).end_work(operation.group, operation.done);
    if (bulk || instruction.action == Action::AsyncCopy) land_copy(warp, operation);
    warp.end = std::max(warp.end, operation.done);
    --warp.operations;

    if (warp.state == Warp::State::AwaitsResult)
        resume(warp);
    else if (warp.state == Warp::State::AwaitsGroups)
        update_groups(warp);
    else if (warp.state == Warp::State::AtFence && operation.fences)
        release(warp, operation.done, kStallMemory);
    else
        retire_if_drained(warp);
}

}  // namespace engine
