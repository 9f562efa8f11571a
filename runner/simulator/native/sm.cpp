#include "sm.hpp"

namespace engine {
namespace {

constexpr unsigned kCodeLineBytes = 128, kConstantLineBytes = 64;  // as in program.py
constexpr Cycle kOperandBufferCycles = 2;  // how far the register banks may fall behind before issue stops
constexpr unsigned kWholeBlock = ~0u;

}  // namespace

Sm::Sm(const Parameters& arch, const Topology& topology, const Allocations& allocations, const Kernel& kernel,
       unsigned id)
    : kernel_(kernel),
      program_(kernel.program),
      id_(id),
      queue_limit_(arch.count("l1.queue")),
      branch_latency_(arch.cycles("sm.branch_latency")),
      barrier_latency_(arch.cycles("sm.barrier_latency")),
      cluster_latency_(arch.cycles("sm.cluster_latency")),
      operand_latency_(arch.cycles("pipelines.load_store.latency")),
      fp32_interval_(arch.cycles("pipelines.fp32.interval")),
      warp_interval_(arch.real("launch.warp_interval")),
      barrier_interval_(arch.real("sm.barrier_interval")),
      sub_cores_(arch.count("sm.sub_cores"), SubCore(arch)),
      memory_(arch, topology, allocations, id, *this),
      instructions_(arch, "instruction_cache", kCodeLineBytes, kernel.cold),
      constants_(arch, "constant_cache", kConstantLineBytes, kernel.cold) {}

// Apart from the constructor, so that the large tables are made in parallel, by the thread that uses them.
void Sm::prepare() {
    blocks_.resize(kernel_.blocks_per_sm);
    warps_.resize(blocks_.size() * kernel_.warps_per_block);
    slots_.resize(warps_.size() * program_.slots);
    for (std::size_t index = 0; index < warps_.size(); ++index) {
        Warp& warp = warps_[index];
        warp.index = static_cast<std::uint16_t>(index);
        warp.block = static_cast<std::uint16_t>(index / kernel_.warps_per_block);
        warp.sub_core = static_cast<std::uint8_t>(index % sub_cores_.size());
        warp.place = static_cast<std::uint8_t>(index / sub_cores_.size());
        warp.slots = slots_.data() + index * program_.slots;
    }
    memory_.prepare(kernel_.l1_bytes, static_cast<unsigned>(warps_.size()));
    instructions_.prepare(program_.code_lines);
    if (program_.code_lines) instructions_.preload(0);
    constants_.prepare(program_.constant_lines);
}

void Sm::run(Cycle end, Worker& worker) {
    worker_ = &worker;
    memory_.begin_window(end, worker.statistics);
    Cycle next = next_event();
    try {
        for (; next < end; next = next_event(), ++worker.steps) {
            now_ = std::max(now_, next);  // with run-ahead, news can come late
            for (; !launches_.empty() && launches_.front().start <= now_; launches_.pop())
                start_block(launches_.front());
            while (!signals_.empty() && signals_.top().time <= now_) receive_signal();
            if (memory_.link().next_arrival() <= now_) memory_.receive(now_);
            for (unsigned core = 0; core < sub_cores_.size(); ++core)
                if (sub_cores_[core].next_issue <= now_) schedule(core);
            if (memory_.next_step() <= now_) memory_.advance(now_);
        }
    } catch (const InputError& error) {
        const std::string warp = reading_.second == kWholeBlock ? "" : ", warp " + std::to_string(reading_.second);
        throw InputError("block " + std::to_string(reading_.first) + warp + " is corrupt: " + error.what());
    }
    memory_.link().post(end, worker.requests);
    worker.next_event = std::min({worker.next_event, next, memory_.link().next_departure()});
}

inline Cycle Sm::next_event() {
    Cycle next = std::min(memory_.next_step(), memory_.link().next_arrival());
    for (const SubCore& core : sub_cores_) next = std::min(next, core.next_issue);
    if (!launches_.empty()) next = std::min(next, launches_.front().start);
    if (!signals_.empty()) next = std::min(next, signals_.top().time);
    return next;
}

void Sm::start_block(const BlockLaunch& launch) {
    if (blocks_.empty()) prepare();
    const auto vacant = std::find_if(blocks_.begin(), blocks_.end(), [](const Block& b) { return !b.resident; });
    Block& block = *vacant;
    std::vector<std::uint8_t> bytes = std::move(block.bytes);
    const std::uint8_t* first = launch.chunk->data() + launch.offset;
    bytes.assign(first, first + launch.size);  // a copy, so that a long block does not pin its whole chunk
    block = Block{};
    block.bytes = std::move(bytes);
    block.resident = true;
    block.number = launch.number;
    block.first_warp = static_cast<unsigned>(vacant - blocks_.begin()) * kernel_.warps_per_block;
    block.running = block.unretired = kernel_.warps_per_block;
    block.cluster_blocks = launch.cluster_blocks;
    block.cluster_sms = launch.cluster_sms;
    if (!resident_blocks_++) active_until_ = std::max(active_until_, now_);

    reading_ = {block.number, kWholeBlock};
    BlockReader reader(block.bytes, kernel_.warps_per_block);
    for_each_warp(block, [&](Warp& warp) {
        warp.stream = reader.next_warp();
        warp.start = warp.end = warp.counted_until = warp_starts_.reserve(now_, warp_interval_);
        warp.earliest = {warp.start, kStallFetch};
        warp.code_line = ~std::uint32_t{0};
        warp.cluster_generation = 0;
        warp.state = Warp::State::AwaitsResult;
        warp.groups.clear();
        std::fill_n(warp.slots, program_.slots, Dependency{});
        sub_cores_[warp.sub_core].scheduler.on_start(warp.place);
    });
    for_each_warp(block, [&](Warp& warp) {
        fetch_next(warp);
        resume(warp);
    });
}

// Issues one instruction if any can go, and works out when to look again.
inline void Sm::schedule(unsigned sub_core) {
    SubCore& core = sub_cores_[sub_core];
    const unsigned favourite = core.scheduler.favourite();
    std::uint64_t eligible = 0;
    Cycle later = kNever;
    if (core.ready_warps >> favourite & 1 && core.issue_time(favourite) <= now_) {
        eligible = std::uint64_t{1} << favourite;
        if (core.ready_warps != eligible) later = now_;
    } else {
        for (std::uint64_t rest = core.ready_warps; rest; rest &= rest - 1) {
            const Cycle time = core.issue_time(lowest_bit(rest));
            eligible |= time <= now_ ? rest & -rest : 0;
            later = std::min(later, time <= now_ ? kNever : time);
        }
        if (eligible & (eligible - 1)) later = now_;
    }
    core.next_issue = std::max(later, now_ + 1);
    if (!eligible) return;
    const unsigned place = core.scheduler.pick(eligible);
    core.slot_free = now_ + 1;
    core.ready_warps &= ~(std::uint64_t{1} << place);
    issue(core, warps_[place * sub_cores_.size() + sub_core]);
}

inline void Sm::issue(SubCore& core, Warp& warp) {
    const Instruction& instruction = *warp.next;
    Statistics& statistics = worker_->statistics;
    ++statistics.executions[static_cast<std::size_t>(&instruction - program_.instructions.data())];
    statistics.counters.thread_instructions += warp.stream.active_lanes();
    statistics.counters.stalls[warp.reason] += core.ready_at[warp.place] - warp.counted_until;
    statistics.counters.stalls[kStallBusy] += now_ - core.ready_at[warp.place];
    warp.counted_until = now_ + 1;
    warp.earliest = {now_ + instruction.stall, kStallDependency};
    warp.state = Warp::State::AwaitsResult;

    if (instruction.action == Action::Compute)
        compute(core, warp, instruction);
    else if (warp.stream.mask() || instruction.unit == Unit::LoadStore)  // which takes even an empty one
        execute(core, warp, instruction);
    fetch_next(warp);
    if (instruction.action == Action::Branch && warp.next && warp.next != &instruction + 1)
        warp.earliest.include({now_ + instruction.stall + branch_latency_, kStallFetch});
    if (warp.state == Warp::State::AwaitsResult)
        resume(warp);
    else
        begin_wait(warp);
}

inline void Sm::compute(SubCore& core, Warp& warp, const Instruction& instruction) {
    Cycle& busy_until = core.unit_busy[static_cast<std::size_t>(instruction.unit)];
    const Cycle start = instruction.decoupled ? std::max(now_, busy_until) : now_;
    busy_until = start + instruction.interval;
    core.free_at(instruction.unit) = instruction.decoupled ? start : busy_until;
    if (instruction.unit == Unit::IntegerMultiply)
        core.free_at(Unit::Fp32) = std::max(core.free_at(Unit::Fp32), now_) + fp32_interval_;
    for (unsigned bank = 0; bank < core.bank_free.size(); ++bank) {
        core.bank_free[bank] = std::max(core.bank_free[bank], now_) + instruction.bank_reads[bank];
        core.slot_free = std::max(core.slot_free, core.bank_free[bank] - kOperandBufferCycles);
    }
    core.next_issue = std::max(core.next_issue, core.slot_free);
    produce(warp, instruction, start + instruction.latency);
}

// For an instruction whose time is known when it issues.
inline void Sm::produce(Warp& warp, const Instruction& instruction, Cycle time) {
    for (const unsigned slot : instruction.writes) warp.slots[slot].hold_until({time, kStallDependency});
    for (const unsigned slot : instruction.reads)
        warp.slots[slot].hold_until({std::min(time, now_ + operand_latency_), kStallDependency});
    if (instruction.closes_group) {
        CompletionGroups& groups = warp.group_queue(instruction.group_queue);
        groups.end_work(groups.begin_work(), time);
        groups.commit(now_);
    }
}

void Sm::execute(SubCore& core, Warp& warp, const Instruction& instruction) {
    reading_ = {blocks_[warp.block].number, warp.index % kernel_.warps_per_block};
    switch (instruction.action) {
        case Action::Compute:
        case Action::Branch: break;
        case Action::Barrier:
        case Action::WarpgroupArrive:
        case Action::BarrierArrive: arrive_at_barrier(warp, instruction); break;
        case Action::MemoryBarrier:
            produce(warp, instruction, now_ + instruction.latency);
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
        default: begin_operation(core, warp, instruction);
    }
}

// The warp goes on at once. The unit takes another instruction as soon as it begins this one.
void Sm::multiply_in_warpgroup(SubCore& core, Warp& warp, const Instruction& instruction) {
    const Cycle start = core.warpgroup_unit.reserve(now_, instruction.interval);
    core.free_at(Unit::Tensor) = start;
    CompletionGroups& groups = warp.group_queue(instruction.group_queue);
    groups.end_work(groups.begin_work(), start + instruction.interval + instruction.latency);
    if (instruction.closes_group) groups.commit(now_);
    for (const unsigned slot : instruction.reads)
        warp.slots[slot].hold_until({start + instruction.interval, kStallDependency});
}

void Sm::begin_operation(SubCore& core, Warp& warp, const Instruction& instruction) {
    MemoryOperation operation;
    operation.instruction = &instruction;
    operation.warp = warp.index;
    operation.fences = instruction.action == Action::Fence && warp.stream.mask();
    ++warp.operations;
    if (instruction.action == Action::BulkCopy) {
        operation.bulk = warp.stream.read_bulk_copy(boxes_);
        if (operation.bulk.barrier == BulkCopyRecord::kNoBarrier)
            operation.group = warp.group_queue(instruction.group_queue).begin_work();
        produce(warp, instruction, now_ + operand_latency_);
        return memory_.issue_bulk(now_, operation, boxes_);
    }

    if (instruction.group_queue < kGroupQueues) {
        operation.group = warp.group_queue(instruction.group_queue).begin_work();
        if (instruction.closes_group) warp.group_queue(instruction.group_queue).commit(now_);
    }
    for (const unsigned slot : instruction.writes) warp.slots[slot].hold();
    for (const unsigned slot : instruction.reads) warp.slots[slot].hold();
    if (operation.fences) warp.state = Warp::State::AtFence;
    warp.copies_issued += instruction.action == Action::AsyncCopy;
    core.load_store_free = now_ + instruction.interval;
    core.free_at(Unit::LoadStore) = ++core.queued_operations < queue_limit_ ? core.load_store_free : kNever;

    Access access, destination;
    const Record record = warp.stream.mask() ? instruction.record : Record::None;
    const bool has_destination = record == Record::AsyncCopy;
    const bool has_access = has_destination || record == Record::Access;
    if (has_access) warp.stream.read_access(instruction, access);
    if (has_destination) warp.stream.read_access(instruction, destination);
    memory_.issue(now_, operation, has_access ? &access : nullptr, has_destination ? &destination : nullptr);
}

inline void Sm::fetch_next(Warp& warp) {
    try {
        warp.next = warp.stream.advance(program_);
    } catch (const InputError&) {
        reading_ = {blocks_[warp.block].number, warp.index % kernel_.warps_per_block};
        throw;
    }
}

// Tells the sub-core when the warp's next instruction can issue, if that is known yet.
void Sm::resume(Warp& warp) {
    for (; warp.next; fetch_next(warp)) {
        const Instruction& instruction = *warp.next;
        Dependency ready = warp.earliest;
        if (instruction.code_line != warp.code_line && !instruction.skipped) {
            warp.code_line = instruction.code_line;
            ready.include({instructions_.fetch(now_, warp.code_line), kStallFetch});
            warp.earliest = ready;
        }
        for (const unsigned slot : instruction.waits) ready.include(warp.slots[slot]);
        if (!ready.known()) return;
        if (instruction.skipped) {
            warp.earliest = ready;
            continue;
        }
        if (instruction.constant_line != kNoConstant)
            ready.include({constants_.fetch(std::max(now_, ready.time()), instruction.constant_line), kStallFetch});

        SubCore& core = sub_cores_[warp.sub_core];
        warp.state = Warp::State::Ready;
        warp.reason = ready.reason();
        core.ready_at[warp.place] = ready.time();
        core.wanted_unit[warp.place] = instruction.unit;
        core.ready_warps |= std::uint64_t{1} << warp.place;
        return core.wake(core.issue_time(warp.place));
    }
    exit(warp);
}

void Sm::on_dequeued(const MemoryOperation& operation, Cycle time) {
    Warp& warp = warps_[operation.warp];
    SubCore& core = sub_cores_[warp.sub_core];
    if (core.queued_operations-- >= queue_limit_) {
        core.free_at(Unit::LoadStore) = std::max(core.load_store_free, time);
        core.wake(core.free_at(Unit::LoadStore));
    }
    for (const unsigned slot : operation.instruction->reads)
        warp.slots[slot].resolve({time + operand_latency_, kStallBusy});
    if (operation.replies && warp.state == Warp::State::AwaitsResult) resume(warp);
}

void Sm::on_completed(const MemoryOperation& operation) {
    Warp& warp = warps_[operation.warp];
    const Instruction& instruction = *operation.instruction;
    const bool bulk = instruction.action == Action::BulkCopy;
    if (!bulk)
        for (const unsigned slot : instruction.writes) warp.slots[slot].resolve({operation.done, operation.stall});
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

void Sm::retire_if_drained(Warp& warp) {
    if (warp.state != Warp::State::Exited || warp.operations) return;
    warp.state = Warp::State::Retired;
    Counters& counters = worker_->statistics.counters;
    counters.warp_cycles += warp.end - warp.start;
    Block& block = blocks_[warp.block];
    block.end = std::max({block.end, warp.end, now_});
    if (--block.unretired) return;
    block.resident = false;
    --resident_blocks_;
    counters.sm_active_cycles += std::max<Cycle>(0, block.end - active_until_);
    active_until_ = std::max(active_until_, block.end);
    worker_->vacancies.push_back({block.end, id_});
}

}  // namespace engine
