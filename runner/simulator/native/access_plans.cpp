// What a memory instruction will need of the load/store unit: which lines, and how many cycles of its tags and banks.
#include "load_store.hpp"

namespace engine {
namespace {

RequestKind kind_of(Action action) {
    switch (action) {
        case Action::Store: return RequestKind::Write;
        case Action::Atomic: return RequestKind::Atomic;
        case Action::Reduction: return RequestKind::Reduction;
        default: return RequestKind::Read;
    }
}

}  // namespace

void LoadStoreUnit::plan_global(MemoryOperation& operation, const Access& access) {
    const Instruction& instruction = *operation.instruction;
    std::vector<LineAccess>& coalesced = *coalesced_;
    const bool local = access.space == Space::Local;
    operation.kind = kind_of(instruction.action);
    operation.latency = l1_latency_;
    operation.cached = local || (!instruction.bypasses_l1 && (cache_global_ || access.space == Space::Texture));
    const bool atomic = is_atomic(operation.kind);
    const unsigned data_cycles =
        local ? Coalescer::coalesce_local(access, instruction.width, first_local_line(sm_, operation.warp), coalesced)
              : coalescer_->coalesce(access, instruction.width, atomic, coalesced);
    operation.parts = static_cast<unsigned>(coalesced.size());

    Counters& counters = statistics_->counters;
    if (atomic)
        ++counters.global_atomic_requests;
    else if (local)
        ++counters.local_requests;
    else if (access.space == Space::Global)
        ++(operation.kind == RequestKind::Read ? counters.global_load_requests : counters.global_store_requests);
    Queue& queue = queues_[operation.queue];
    operation.repeats = repeats_last_load(operation, queue);
    if (operation.parts > 1 || instruction.width > 4) {
        const unsigned tag_cycles = operation.tag_cycles =
            operation.repeats ? operations_[queue.operations.back()].tag_cycles : tag_banks_.cycles_for(coalesced);
        operation.wavefronts = data_cycles;
        // Data that it fetches itself is read as its tags were looked up, a few lines at a time.
        operation.late_wavefronts = std::min(operation.parts, data_cycles + tag_cycles - 1);
    }
    if (operation.kind == RequestKind::Write && drops_busy_lines_)
        for (const LineAccess& line : coalesced) unsent_.prefetch_for(line.line);
    if (operation.kind == RequestKind::Write && instruction.width < 4)  // the rest of each word is read first
        operation.wavefronts += operation.tag_cycles * narrow_store_cycles_;
    if (operation.kind != RequestKind::Read) operation.wavefronts = std::max(operation.wavefronts, store_cycles_);
    operation.sends_registers = operation.kind != RequestKind::Read && !local;
    if (!statistics_->instructions.empty())
        for (const LineAccess& line : coalesced)
            statistics_->instructions[instruction.index].sectors += count_sectors(line.sectors);
    if (operation.repeats) return share_last_lines(queue);
    look_ups_ += queue.newest_lines = operation.parts;
    XorFold::Memo memo;
    queue.lines.push(operation.parts, [&, lines = coalesced.data()](std::size_t index, LineAccess& queued) {
        const unsigned set = cache_.set_of(number_of_(lines[index].line, memo));
        cache_.prefetch_small_set(set);
        queued = lines[index], queued.set = set;
    });
}

void LoadStoreUnit::plan_on_chip(MemoryOperation& operation, const Access& access) {
    const Instruction& instruction = *operation.instruction;
    operation.stall = kStallSharedMemory;
    if (access.space == Space::Constant) {
        operation.wavefronts = Coalescer::count_constant_cycles(access, instruction.width);
        operation.latency = l1_latency_;
        return;
    }
    operation.wavefronts = std::max(shared_wavefronts(instruction, access), instruction.generic * generic_interval_);
    if (access.space == Space::RemoteShared)
        operation.latency = cluster_latency_;
    else if (!instruction.on_chip)
        operation.latency = shared_latency_;
}

unsigned LoadStoreUnit::shared_wavefronts(const Instruction& instruction, const Access& access) {
    const bool atomic = instruction.action == Action::Atomic || instruction.action == Action::Reduction;
    const Sharing sharing = atomic                               ? Sharing::None
                            : instruction.action == Action::Load ? Sharing::WordsAndPairs
                                                                 : Sharing::Words;
    const unsigned fewest = coalescer_->fewest_wavefronts(access, instruction.width);
    const unsigned wavefronts =
        instruction.retries ? fewest : coalescer_->count_wavefronts(access, instruction.width, sharing);
    const unsigned conflicts = wavefronts - std::min(wavefronts, fewest);
    const unsigned cycles = atomic ? wavefronts * shared_atomic_interval_ << instruction.compares : wavefronts;
    Counters& counters = statistics_->counters;
    ++counters.shared_requests;
    counters.shared_wavefronts += wavefronts, counters.shared_conflicts += conflicts, counters.shared_cycles += cycles;
    if (!statistics_->instructions.empty()) {
        InstructionCounters& own = statistics_->instructions[instruction.index];
        own.shared_wavefronts += wavefronts, own.shared_conflicts += conflicts;
    }
    return cycles;
}

}  // namespace engine
