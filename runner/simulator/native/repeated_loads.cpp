// A warp that reads the members of structures loads the same sectors several times in a row. Such loads share their
// lines in the queue, and as long as the L1 keeps those, only the first needs the host to look them up.
#include "load_store.hpp"

namespace engine {

// Of an operation that has been coalesced, and is not in the queue yet.
bool LoadStoreUnit::repeats_last_load(const MemoryOperation& operation, const Queue& queue) const {
    const auto is_cached_load = [](const MemoryOperation& one) { return one.cached && one.kind == RequestKind::Read; };
    if (queue.operations.empty() || queue.newest_lines != operation.parts || !is_cached_load(operation)) return false;
    const MemoryOperation& last = operations_[queue.operations.back()];
    std::size_t index = queue.lines.size() - operation.parts;
    const auto is_next = [&](const LineAccess& access) {
        const LineAccess& queued = queue.lines[index++];
        return access.line == queued.line && access.sectors == queued.sectors;
    };
    return last.warp == operation.warp && is_cached_load(last) &&
           std::all_of(coalesced_->begin(), coalesced_->end(), is_next);
}

// They then ask for the bytes of both, which matters where stores have left only some words of a sector.
void LoadStoreUnit::share_last_lines(Queue& queue) {
    operations_[queue.operations.back()].is_repeated = true;
    std::size_t index = queue.lines.size() - coalesced_->size();
    for (const LineAccess& access : *coalesced_) {
        LineAccess& queued = queue.lines[index++];
        for (unsigned sector = 0; sector < kSectors; ++sector) queued.bytes[sector] |= access.bytes[sector];
    }
}

// Lets it hit, and wait for data only if the load before it does. Returns false if it needs its look-ups after all.
bool LoadStoreUnit::follow_last_load(MemoryOperation& operation, const Queue& queue) {
    if (!ordered_misses_ || prefetcher_ || !cache_.is_undisturbed_since(queue.looked_up)) return false;
    unsigned sectors = 0;
    for (std::size_t index = 0; index < operation.parts; ++index) {
        if (!queue.last_owner.contains(queue.lines[index].line * kLineBytes)) return false;
        sectors += count_sectors(queue.lines[index].sectors);
    }
    Traffic& traffic = statistics_->traffic[queue.last_owner.id];
    traffic.l1_read_sectors += sectors, traffic.l1_read_hits += sectors;
    const WarpState& warp = warps_[operation.warp];
    operation.missed = warp.first_missed != kNone && warp.last_missed == queue.last_served;
    head_lines_ = std::exchange(operation.parts, 0);
    return true;
}

}  // namespace engine
