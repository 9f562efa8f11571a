// What a load or a store does to one line of the L1.
#include "load_store.hpp"

namespace engine {
namespace {

CacheAccess use_of(const MemoryOperation& operation, const LineAccess& access) {
    return {access.line, access.set, operation.instruction->pc, operation.kind};
}

}  // namespace

// As many as the tags can look up in a cycle.
void LoadStoreUnit::read_lines(Cycle now, std::uint32_t id, Queue& queue) {
    MemoryOperation& operation = operations_[id];
    if (!head_lines_) {
        if (operation.repeats && follow_last_load(operation, queue)) return;
        operation.repeats = false;
        queue.looked_up = cache_.next_stamp();
    }
    const bool cached = operation.cached;
    const unsigned most = std::min(operation.parts, tag_banks_.count());
    Traffic* const traffics = statistics_->traffic.data();
    unsigned count = 0;
    for (bool goes_on = true; goes_on && count < most; ++count) {
        const LineAccess& access = queue.lines[head_lines_ + count];
        const unsigned sectors = access.sectors;
        Traffic& traffic = traffics[owner_of(access.line, queue)];
        Line* line = cached ? cache_.find(use_of(operation, access)) : nullptr;
        const unsigned hits = line ? sectors & line->valid : 0;
        traffic.l1_read_sectors += count_sectors(sectors), traffic.l1_read_hits += count_sectors(sectors);
        if (line && line->fields) join_misses(*line, hits, id);
        if (hits == sectors && !prefetcher_) continue;
        read_missing(now, id, access, line, traffic);
        goes_on = can_send();
    }
    operation.parts -= count, head_lines_ += count;
}

// A sector that is still on its way counts as a hit, but has to be waited for.
[[gnu::always_inline]] inline void LoadStoreUnit::join_misses(Line& line, unsigned sectors, std::uint32_t operation) {
    for (std::uint32_t joined = kNone; sectors;) {
        const std::uint32_t miss = line.fetched_by(lowest_bit(sectors));
        const unsigned together = line.are_fetched_by(sectors, miss) ? sectors : sectors & -sectors;
        sectors ^= together;
        if (miss == kNone) continue;
        if (misses_[miss].line != line.number || !misses_[miss].fills)
            line.set_fetched_by(together, kNone);
        else if (miss != joined)
            wait_for(joined = miss, operation);
    }
}

[[gnu::noinline]] void LoadStoreUnit::read_missing(Cycle now, std::uint32_t id, LineAccess access, Line* line,
                                                   Traffic& traffic) {
    MemoryOperation& operation = operations_[id];
    const std::uint8_t wanted = access.sectors;
    if (operation.cached && !line) line = &allocate(use_of(operation, access));
    if (line) access.sectors = lacking_for(*line, access);
    if (access.sectors) {
        traffic.l1_read_misses += count_sectors(access.sectors), traffic.l1_read_hits -= count_sectors(access.sectors);
        const std::uint32_t miss = send(now, operation, access);
        wait_for(miss, id);
        operation.fetches = true;
        if (line) fill(*line, miss, access.sectors);
    }
    if (prefetcher_ && line)
        run_prefetcher(now, operation, {access.line, {}, wanted, false, 0, false, access.set}, !access.sectors);
}

// A load hits the words that stores have left. Data from the L2 cannot land among those, and gets a blank line.
inline unsigned LoadStoreUnit::lacking_for(Line& line, const LineAccess& access) {
    unsigned lacking = access.sectors & ~line.valid;
    if (!line.are_any_written(lacking)) return lacking;
    cache_.note_loss(line);  // a load of the same sectors may want other words
    for (unsigned rest = lacking; rest; rest &= rest - 1)
        lacking ^= unsigned{line.has_words(lowest_bit(rest), access.bytes[lowest_bit(rest)])} << lowest_bit(rest);
    if (!drops_busy_lines_ || !line.are_any_written(lacking)) return lacking;
    blank(line);
    return access.sectors;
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
    XorFold::Memo memo;
    for (const Address number : wanted_) {
        access.line = number, access.set = cache_.set_of(number_of_(number, memo));
        if (!can_send() || cache_.peek(access.set, number)) continue;
        Line& line = allocate(use_of(operation, access));
        fill(line, send(now, operation, access), access.sectors);
    }
}

inline bool LoadStoreUnit::is_awaiting(const Line& line, unsigned sectors) const {
    for (unsigned rest = sectors & line.valid; rest; rest &= rest - 1) {
        const std::uint32_t miss = line.fetched_by(lowest_bit(rest));
        if (miss != kNone && misses_[miss].line == line.number && misses_[miss].fills) return true;
    }
    return false;
}

// The same for a store or an atomic.
void LoadStoreUnit::write_lines(Cycle now, std::uint32_t id, Queue& queue) {
    MemoryOperation& operation = operations_[id];
    for (unsigned tags = 0; tags < tag_banks_.count() && operation.parts && can_send(); ++tags, --operation.parts) {
        LineAccess& access = queue.lines[head_lines_++];
        write_line(now, operation, access);
        access.compares = operation.instruction->compares;
        const std::uint32_t miss = send(now, operation, access);
        if (operation.kind == RequestKind::Write) {
            statistics_->traffic[owner_of(access.line, queue)].l1_write_sectors += count_sectors(access.sectors);
            if (drops_busy_lines_) unsent_.hold(access.line, std::max(link_.free_at(), now + busy_line_cycles_));
        }
        if (operation.kind == RequestKind::Atomic) wait_for(miss, id);
        warps_[operation.warp].last_write = miss, warps_[operation.warp].written_line = access.line;
    }
}

void LoadStoreUnit::write_line(Cycle now, const MemoryOperation& operation, LineAccess& access) {
    const bool has_joined =
        operation.kind == RequestKind::Write &&
        merger_.join(cycles_of(operation), link_.free_at() - now, access, operation.instruction->width);
    const bool keeps = operation.cached && operation.kind == RequestKind::Write && write_policy_ != WritePolicy::Evict;
    if (!keeps) return static_cast<void>(cache_.erase(access.set, access.line));
    const CacheAccess use = use_of(operation, access);
    Line* line = cache_.find(use);
    // Data has yet to leave from that line, or to land in these sectors, so the store gets a blank line in its place.
    if (line && drops_busy_lines_ &&
        ((!has_joined && unsent_.wait_for(access.line, now).cycles) || is_awaiting(*line, access.sectors)))
        blank(*line);
    if (!line && write_policy_ == WritePolicy::Allocate) line = &allocate(use);
    if (line) line->write(access);
}

}  // namespace engine
