// The engine for bulk copies, which shares the load/store unit's way to L2.
#include "load_store.hpp"

namespace engine {

void LoadStoreUnit::issue_bulk(Cycle now, const std::vector<Box>& boxes) {
    MemoryOperation& operation = operations_[newest_];
    using BulkAction = BulkCopyRecord::Action;
    const BulkAction action = operation.bulk.action;
    operation.kind = action == BulkAction::Store    ? RequestKind::Write
                     : action == BulkAction::Reduce ? RequestKind::Reduction
                                                    : RequestKind::Read;
    operation.latency = copy_latency_;
    operation.parts = static_cast<unsigned>(boxes.size());
    for (const Box& box : boxes) boxes_.push(box);
    if (copies_.empty()) copy_engine_.reserve(now + std::exchange(first_copy_latency_, 0), 0);
    copies_.push(newest_);
    next_step_ = std::min(next_step_, std::max(now, copy_engine_ready()));
}

// One line of the bulk copy at the head.
void LoadStoreUnit::step_copy_engine(Cycle now) {
    const std::uint32_t id = copies_.front();
    MemoryOperation& operation = operations_[id];
    if (operation.parts) {
        Box& box = boxes_.front();
        const Address address = box.address + row_offset_;
        LineAccess access{address / kLineBytes};
        row_offset_ += touch_bytes(access, address, box.row_bytes - row_offset_);
        copy_engine_.reserve(now, kLineBytes * copy_byte_cycles_);
        if (!statistics_->instructions.empty())
            statistics_->instructions[operation.instruction->index].sectors += count_sectors(access.sectors);
        const std::uint32_t miss = send(now, operation, access);
        if (copy_queue_) misses_[miss].in_copy_queue = true, ++copied_lines_;
        if (operation.bulk.action == BulkCopyRecord::Action::Load) wait_for(miss, id);
        if (operation.bulk.action == BulkCopyRecord::Action::Prefetch) misses_[miss].reply_sectors = 0;
        if (row_offset_ < box.row_bytes) return;
        row_offset_ = 0;
        box.address += box.pitch;
        if (--box.rows) return;
        boxes_.pop();
        if (--operation.parts) return;
    } else {  // within the cluster, or to addresses that the trace does not have
        copy_engine_.reserve(now, operation.bulk.bytes * copy_byte_cycles_);
        const bool on_chip = operation.bulk.action == BulkCopyRecord::Action::SharedToShared;
        operation.latency += on_chip ? 0 : l2_round_trip_;
    }
    copies_.pop();
    operation.done = std::max(operation.done, copy_engine_.free_at() + operation.latency);
    operation.queued = false;
    complete_if_done(now, id);
}

}  // namespace engine
