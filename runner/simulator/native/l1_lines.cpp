// What a load or a store does to one line of the L1.
#include "load_store.hpp"

namespace engine {
namespace {

CacheAccess use_of(const MemoryOperation& operation, const LineAccess& access) {
    return {access.line, access.set, operation.instruction->pc, operation.kind};
}

}  // namespace

void LoadStoreUnit::read_line(Cycle now, std::uint32_t operation, LineAccess& access) {
    Traffic& traffic = traffic_of(access.line);
    traffic.l1_read_sectors += count_sectors(access.sectors);
    Line* line = nullptr;
    if (operations_[operation].cached) {
        const CacheAccess use = use_of(operations_[operation], access);
        line = cache_.find(use);
        if (!line) line = &allocate(use);
        traffic.l1_read_hits += count_sectors(access.sectors & line->valid);

        // A sector that is still on its way counts as a hit, but has to be waited for.
        std::uint32_t joined = kNone;
        for (unsigned rest = line->misses ? access.sectors : 0; rest; rest &= rest - 1) {
            const std::uint32_t miss = line->fetched_by(lowest_bit(rest));
            if (miss == kNone) continue;
            if (misses_[miss].line != access.line || !misses_[miss].fills)
                line->set_fetched_by(rest & -rest, kNone);
            else if (miss != joined)
                wait_for(joined = miss, operation);
        }
        access.sectors &= ~line->valid;
    }
    if (!access.sectors) return;
    traffic.l1_read_misses += count_sectors(access.sectors);
    const std::uint32_t miss = send(now, operations_[operation], access);
    wait_for(miss, operation);
    operations_[operation].fetches = true;
    if (line) fill(*line, miss, access.sectors);
}

inline LoadStoreUnit::Line& LoadStoreUnit::allocate(const CacheAccess& access) {
    pool_.make_room(cache_, access.set);
    return cache_.insert(access);
}

inline void LoadStoreUnit::fill(Line& line, std::uint32_t miss, unsigned sectors) {
    misses_[miss].fills = true;
    line.valid |= sectors;
    line.set_fetched_by(sectors, miss);
}

void LoadStoreUnit::run_prefetcher(Cycle now, const MemoryOperation& operation, LineAccess access, bool hit) {
    wanted_.clear();
    prefetcher_->on_read(use_of(operation, access), operation.warp, hit, wanted_);
    for (const Address number : wanted_) {
        access.line = number, access.set = cache_.set_of(number_of_(number));
        if (!can_send() || cache_.peek(access.set, number)) continue;
        Line& line = allocate(use_of(operation, access));
        fill(line, send(now, operation, access), access.sectors);
    }
}

void LoadStoreUnit::write_line(Cycle now, const MemoryOperation& operation, LineAccess& access) {
    const bool has_joined =
        operation.kind == RequestKind::Write &&
        merger_.join(cycles_of(operation), link_.free_at() - now, access, operation.instruction->width);
    const bool keeps = operation.cached && operation.kind == RequestKind::Write && write_policy_ != WritePolicy::Evict;
    if (!keeps) return cache_.erase(access.set, access.line);
    const CacheAccess use = use_of(operation, access);
    Line* line = cache_.find(use);
    // An earlier store's data has yet to leave from that line, so this one gets a blank line in its place.
    if (line && !has_joined && unsent_.wait_for(access.line, now).cycles) line->valid = line->misses = 0;
    if (!line && write_policy_ == WritePolicy::Allocate) line = &allocate(use);
    // A thread reads only what it has written of its local memory, so whole words need no more of their sector.
    const bool has_own_words = access.line >= first_local_line(0, 0) && operation.instruction->width >= 4;
    if (line) line->valid |= has_own_words ? access.sectors : whole_sectors(access.bytes);
}

}  // namespace engine
