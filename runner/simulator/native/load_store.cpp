#include "load_store.hpp"

namespace engine {
namespace {

constexpr unsigned kLinesWorthALookUp = 16;  // the host loads so many in order in the time of one at random
constexpr std::size_t kLinesOfAWindow = 32;  // of one queue, where there are few

}  // namespace

LoadStoreUnit::LoadStoreUnit(const Parameters& arch, const Topology& topology, const Allocations& allocations,
                             unsigned sm, MemoryClient& client, HugePages& pages)
    : client_(client),
      number_of_(topology.l1_number),
      allocations_(allocations),
      sm_(sm),
      miss_queue_(arch.count("l1.miss_queue")),
      copy_queue_(arch.count("copy_engine.miss_queue")),
      shared_atomic_interval_(arch.count("shared.atomic_interval")),
      generic_interval_(arch.count("shared.generic_interval")),
      narrow_store_cycles_(arch.count("l1.narrow_store_cycles")),
      store_cycles_(arch.count("l1.store_cycles")),
      l1_latency_(arch.cycles("l1.latency")),
      register_cycles_(arch.cycles("l1.register_cycles")),
      late_load_burst_(arch.cycles("l1.late_load_burst")),
      overlap_cycles_(arch.cycles("l1.overlap_cycles")),
      busy_line_cycles_(arch.cycles("l1.busy_line_cycles")),
      shared_latency_(arch.cycles("shared.latency")),
      cluster_latency_(arch.cycles("sm.cluster_latency")),
      fence_latency_(arch.cycles("sm.fence_latency")),
      copy_latency_(arch.cycles("copy_engine.latency")),
      l2_round_trip_(2 * arch.cycles("interconnect.latency") + arch.cycles("l2.latency")),
      copy_byte_cycles_(1 / arch.real("copy_engine.bytes_per_cycle")),
      late_load_interval_(arch.real("l1.late_load_interval")),
      tagged_bytes_(arch.flag("l1.pooled_lines") ? arch.count("l1.size") : 0),
      cache_global_(arch.flag("l1.cache_global")),
      ordered_misses_(arch.flag("l1.ordered_misses")),
      drops_busy_lines_(arch.flag("l1.drops_busy_lines")),
      write_policy_(arch.choice<WritePolicy>("l1.write_policy", {"allocate", "no_allocate", "evict"})),
      tag_banks_(arch),
      link_(arch, topology, &pages),
      merger_(arch),
      cache_(arch, "l1"),
      prefetcher_(arch.names.at("l1.prefetcher") == "none" ? nullptr
                                                           : Registry<Prefetcher>::make(arch, "l1.prefetcher")),
      operations_(&pages),
      misses_(&pages),
      waiters_(&pages),
      waiting_room_(arch, &pages),
      warps_(&pages),
      queues_(&pages),
      copies_(&pages),
      boxes_(&pages),
      first_copy_latency_(arch.cycles("copy_engine.first_latency")) {
    queues_.reserve(arch.count("sm.sub_cores"));
    while (queues_.size() < queues_.capacity()) queues_.emplace_back(pages);
}

void LoadStoreUnit::prepare(unsigned l1_bytes, unsigned warps, HugePages& pages) {
    cache_.reset(std::max(l1_bytes, tagged_bytes_), pages);
    pool_ = LinePool(std::min<std::size_t>(l1_bytes / kLineBytes, cache_.lines()), cache_.sets());
    warps_.resize(warps);
    // The data of a miss needs a line to land in.
    miss_queue_ = static_cast<unsigned>(std::min<std::size_t>(miss_queue_, pool_.lines()));
}

void LoadStoreUnit::begin_window(Cycle end, Worker& worker) {
    statistics_ = &worker.statistics;
    coalescer_ = &worker.coalescer;
    coalesced_ = &worker.coalesced;
    const Fifo<Reply>& replies = link_.arriving();
    for (std::size_t index = 0; index < replies.size() && replies[index].arrives < end; ++index)
        prefetch(&misses_[replies[index].id]);
}

void LoadStoreUnit::prefetch_state() {
    for (const Queue& queue : queues_) prefetch(queue.operations), prefetch(queue.lines);
    prefetch(copies_), prefetch(boxes_);
    prefetch(warps_);
    merger_.prefetch_state();
    if (std::exchange(look_ups_, 0) * kLinesWorthALookUp > cache_.lines()) {
        cache_.prefetch_all();
        prefetch(misses_.items());
    } else {
        for (const Queue& queue : queues_)
            for (std::size_t index = 0; index < std::min(queue.lines.size(), kLinesOfAWindow); ++index)
                cache_.prefetch_small_set(queue.lines[index].set);
    }
    prefetch(misses_.free_ids());
    prefetch(operations_);
    prefetch(waiters_), waiting_room_.prefetch_state();
}

void LoadStoreUnit::add_activity(Cycle now, Activity& activity) const {
    activity["l1"].add(backlog_.busy_until(now));
    activity["copy_engine"].add(copy_engine_.busy_until(now));
    link_.add_activity(now, activity);
}

void LoadStoreUnit::take_counts(NamedCounts& totals) {
    cache_.policy().take_counts("l1", totals);
    if (prefetcher_) prefetcher_->take_counts("l1", totals);
}

void LoadStoreUnit::issue(Cycle now, const Access* access, const Access* destination) {
    MemoryOperation& operation = operations_[newest_];
    const Instruction& instruction = *operation.instruction;
    operation.latency = instruction.latency;
    if (operation.fences) operation.done = now + fence_latency_;
    if (!access || !access->lanes)
        operation.stall = instruction.on_chip ? kStallSharedMemory : kStallMemory;
    else if (access->space == Space::Global || access->space == Space::Local || access->space == Space::Texture)
        plan_global(operation, *access);
    else
        plan_on_chip(operation, *access);
    if (instruction.action == Action::Load && instruction.width > 4 && access) {
        const unsigned registers = divide_up(instruction.width * count_bits(instruction.address_lanes), 4 * kLanes);
        operation.latency += std::max<Cycle>(0, (registers - 1) * register_cycles_ - (cycles_of(operation) - 1));
    }
    if (destination && destination->lanes)
        operation.wavefronts = std::max(operation.wavefronts, shared_wavefronts(instruction, *destination));
    if (const Cycle idle = now - pipeline_free_; !busy_queues_ && idle > 0)
        merger_.pass(idle), idle_banks_ -= std::min(idle_banks_, idle);
    pipeline_free_ = std::max(pipeline_free_, now);
    backlog_.reserve(now, cycles_of(operation));
    queues_[operation.queue].operations.push(newest_);
    if (!busy_queues_) turn_ = operation.queue;
    busy_queues_ |= 1u << operation.queue;
    next_step_ = std::min(next_step_, std::max(now, pipeline_ready()));
}

[[gnu::always_inline]] inline Cycle LoadStoreUnit::pipeline_ready() const {
    if (!busy_queues_) return kNever;
    const Cycle looks_up = can_look_up() ? std::max(pipeline_free_, link_.accepts_at()) : kNever;
    if (looks_up == pipeline_free_) return looks_up;  // as usual, so the host need not find the head
    return operations_[queues_[turn_].operations.front()].parts ? looks_up : pipeline_free_;
}

Cycle LoadStoreUnit::copy_engine_ready() const {
    return copies_.empty() || !can_copy() ? kNever : std::max(copy_engine_.free_at(), link_.accepts_at());
}

void LoadStoreUnit::advance(Cycle now) {
    if (copy_engine_ready() <= now) step_copy_engine(now);
    if (pipeline_ready() <= now) step_pipeline(now);
    next_step_ = std::max(now, std::min(pipeline_ready(), copy_engine_ready()));
}

// One cycle of the operation at the head: a few tags are looked up, while the banks move its data.
void LoadStoreUnit::step_pipeline(Cycle now) {
    Queue& queue = queues_[turn_];
    const std::uint32_t id = queue.operations.front();
    MemoryOperation& operation = operations_[id];
    if (!head_started_) head_began_ = now;
    head_started_ = true;
    pipeline_free_ = now + 1;
    if (operation.parts) operation.kind == RequestKind::Read ? read_lines(now, id, queue) : write_lines(now, id, queue);
    if (operation.parts) return;

    if (operation.fences) {
        const WarpState& warp = warps_[operation.warp];
        if (warp.last_write != kNone && misses_[warp.last_write].line == warp.written_line)
            wait_for(warp.last_write, id);
    }
    pipeline_free_ = std::max(pipeline_free_, head_began_ + operation.tag_cycles);
    Cycle through = pipeline_free_ - 1;
    operation.missed |= operation.replies > 0;
    if (operation.missed && ordered_misses_) {  // it takes the banks when its data is there
        const unsigned counted = cycles_of(operation);
        if (operation.fetches)
            operation.wavefronts = std::max<unsigned>(operation.wavefronts, operation.late_wavefronts);
        backlog_.reserve(now, cycles_of(operation) - counted);
        await_data(id);
    } else {
        through = use_banks(now, operation);
    }
    head_started_ = false;
    merger_.pass(cycles_of(operation));
    queue.operations.pop();
    queue.lines.pop(std::exchange(head_lines_, 0) * !operation.is_repeated);
    queue.last_served = id;
    busy_queues_ ^= unsigned{queue.operations.empty()} << turn_;
    const unsigned later = busy_queues_ & ~1u << turn_;
    turn_ = lowest_bit((later ? later : busy_queues_) | 1u << kMostSubCores);
    operation.done = std::max(operation.done, through + operation.latency);
    operation.queued = false;
    if (operation.missed) operation.ticket = waiting_room_.enter(operation.tag_cycles);
    client_.on_dequeued(operation, through);
    complete_if_done(now, id);
}

// For an operation whose data is there. Returns its last cycle.
// A queue lies between the tags and the banks, so one that needs more of the banks fills the gaps of those that need
// more of the tags. Shared memory needs no tags.
Cycle LoadStoreUnit::use_banks(Cycle now, const MemoryOperation& operation) {
    const bool is_shared = operation.stall == kStallSharedMemory;
    const Cycle beyond_tags = Cycle{operation.wavefronts} - (is_shared ? 0 : operation.tag_cycles);
    const Cycle hidden = std::clamp<Cycle>(beyond_tags, 0, idle_banks_), cycles = operation.wavefronts - hidden;
    idle_banks_ = std::clamp<Cycle>(idle_banks_ - beyond_tags, 0, overlap_cycles_);
    backlog_.reserve(now, static_cast<double>(-hidden));
    banks_free_ = std::max(banks_free_, head_began_) + cycles;
    // A hit takes turns with the loads whose data has come, and shared memory goes before them.
    const Cycle longest_wait = is_shared ? 0 : late_load_burst_;
    pipeline_free_ = std::max(pipeline_free_ - is_shared, std::min(banks_free_, head_began_ + longest_wait + cycles));
    return pipeline_free_ - 1 + hidden;
}

void LoadStoreUnit::await_data(std::uint32_t operation) {
    WarpState& warp = warps_[operations_[operation].warp];
    (warp.first_missed == kNone ? warp.first_missed : operations_[warp.last_missed].next_missed) = operation;
    operations_[warp.last_missed = operation].next_missed = kNone;
}

std::uint32_t LoadStoreUnit::send(Cycle now, const MemoryOperation& operation, const LineAccess& access) {
    const std::uint32_t miss = misses_.take();
    Request& request = link_.send(now, access, operation.kind);
    request.allocation = owner_of(access.line, queues_[operation.queue]);
    request.pc = operation.instruction->pc;
    request.sm = static_cast<std::uint16_t>(sm_);
    request.id = static_cast<std::uint16_t>(miss);
    request.floating_point = operation.instruction->floating_point, request.fp64 = operation.instruction->fp64;
    misses_[miss].line = access.line;
    misses_[miss].reply_sectors = static_cast<std::uint8_t>(reply_sectors_of(access, operation.kind));
    return miss;
}

[[gnu::always_inline]] inline void LoadStoreUnit::wait_for(std::uint32_t miss, std::uint32_t operation) {
    Waiter& first = misses_[miss].waiter;
    if (first.operation != kNone) {
        const std::uint32_t second = waiters_.take();
        waiters_[second] = first;
        first.next = second;
    }
    first.operation = operation;
    ++operations_[operation].replies;
}

void LoadStoreUnit::receive(Cycle now) {
    while (link_.next_arrival() <= now) {
        const Reply reply = link_.take();
        const Miss miss = std::exchange(misses_[reply.id], Miss{});
        misses_.release(reply.id);
        copied_lines_ -= miss.in_copy_queue;
        const Cycle received = miss.reply_sectors ? link_.receive(reply, miss.reply_sectors) : reply.arrives;
        last_reply_ = std::max(last_reply_, received);
        for (Waiter waiter = miss.waiter; waiter.operation != kNone;) {
            MemoryOperation& operation = operations_[waiter.operation];
            operation.done = std::max(operation.done, received + cycles_of(operation) - 1 + operation.latency);
            --operation.replies;
            complete_if_done(now, waiter.operation);
            if (waiter.next == kNone) break;
            waiters_.release(waiter.next);
            waiter = waiters_[waiter.next];
        }
    }
    next_step_ = std::max(now, std::min(pipeline_ready(), copy_engine_ready()));
}

void LoadStoreUnit::complete_in_turn(Cycle now, std::uint32_t operation) {
    if (!(operations_[operation].missed && ordered_misses_)) return complete(operation);
    // A warp's loads complete in order, but do not wait for another warp's.
    for (std::uint32_t& first = warps_[operations_[operation].warp].first_missed;
         first != kNone && !operations_[first].replies;) {
        MemoryOperation& oldest = operations_[first];
        if (oldest.repeats) oldest.done = std::max(oldest.done, last_reply_ + cycles_of(oldest) - 1 + oldest.latency);
        banks_free_ = std::max(banks_free_, now) + oldest.wavefronts;
        late_loads_.reserve(now, std::max<double>(late_load_interval_, oldest.wavefronts));
        oldest.done = std::max(oldest.done, std::max(banks_free_, late_loads_.free_at()) - 1 + oldest.latency);
        complete(std::exchange(first, oldest.next_missed));
    }
}

void LoadStoreUnit::complete(std::uint32_t operation) {
    if (operations_[operation].missed) waiting_room_.leave(operations_[operation].ticket);
    client_.on_completed(operations_[operation]);
    operations_.release(operation);
}

}  // namespace engine
