// A request books every port that it needs at the moment it arrives, and ends when the slowest has
// served it. No port is ever booked ahead of time, so none stands idle while a request waits for it.
#include "l2.hpp"

namespace engine {
namespace {

constexpr unsigned kLinesPerWriter = 32;

// Rounds a set of sectors out to aligned runs of `run` sectors.
unsigned widen(unsigned sectors, unsigned run) {
    unsigned widened = 0;
    for (unsigned mask = (1u << run) - 1; mask <= kAllSectors; mask <<= run)
        if (sectors & mask) widened |= mask;
    return widened;
}

template <class Line>
Cycle available_at(const Line& line, unsigned sectors, Cycle now) {
    return sectors & line.filling ? std::max(now, line.filled) : now;
}

template <class Line>
void begin_fill(Line& line, unsigned sectors, Cycle now, Cycle filled) {
    if (line.filled <= now) line.filling = 0;
    line.filled = std::max(line.filled, filled);
    line.filling |= sectors;
    line.valid |= sectors;
}

template <class Line>
void set_dirty(Line& line, bool dirty) {
    line.written.fill(dirty ? kWholeSector : 0);
    line.dirty = dirty ? kAllSectors : 0;
}

}  // namespace

MemoryGroup::MemoryGroup(const Parameters& arch, const Topology& topology, const Allocations& allocations, unsigned id)
    : topology_(topology),
      allocations_(allocations),
      latency_(arch.cycles("l2.latency")),
      latency_spread_(arch.cycles("l2.latency_spread")),
      remote_latency_(arch.cycles("l2.remote_latency")),
      sector_cycles_(kSectorBytes / arch.real("l2.bytes_per_cycle")),
      remote_packet_cycles_(kSectorBytes * topology.groups / arch.real("l2.remote_bytes_per_cycle")),
      atomic_interval_(arch.real("l2.atomic_interval")),
      float_atomic_latency_(arch.real("l2.float_atomic_latency")),
      request_interval_(arch.real("l2.request_interval")),
      dirty_share_(arch.real("l2.dirty_share")),
      stray_share_(arch.real("l2.stray_share")),
      id_(id),
      miss_queue_(arch.count("l2.miss_queue")),
      fetch_sectors_(arch.count("l2.fetch_size") / kSectorBytes),
      slices_per_partition_(arch.count("l2.slices") / topology.groups / topology.partitions),
      channels_per_partition_(arch.count("dram.channels") / topology.groups / topology.partitions),
      write_policy_(arch.choice<WritePolicy>("l2.write_policy", {"write_back", "write_through"})),
      host_copies_(arch.choice<HostCopies>("l2.host_copies", {"normal", "evict_first"})),
      merger_(arch),
      merged_replies_(topology.gpcs),
      slices_(slices_per_partition_ * topology.partitions, Slice(arch)),
      channels_(channels_per_partition_ * topology.partitions, DramChannel(arch)) {
    for (Slice& slice : slices_) slice.cache.reset(arch.count("l2.size") / arch.count("l2.slices"));
}

MemoryGroup::Place MemoryGroup::look_ahead(const Request& request) {
    const Place place = place_of(request.access.line);
    slice_in(topology_.partition_of(request.sm), place).cache.prefetch(place.set);
    slice_in(place.home_partition, place).cache.prefetch(place.set);
    return place;
}

Reply MemoryGroup::serve(const Request& request, const Place& place, Statistics& statistics) {
    const unsigned gpc = topology_.gpc_of(request.sm);
    if (const Cycle shared = merger_.join(request, gpc); shared != kNever) {
        statistics.traffic[request.allocation].merged_reads += count_bits(request.access.sectors);
        const double cycles = count_bits(request.access.sectors) * sector_cycles_;
        const Cycle passed_on = merged_replies_[gpc].reserve(request.arrives, cycles) + latency_;
        return {std::max(shared, passed_on), request.sm, request.id, 0};
    }
    const unsigned partition = topology_.partition_of(request.sm);
    Visit visit{request.arrives, statistics, statistics.traffic[request.allocation], request.arrives};
    visit.accepted = slice_in(partition, place).requests.reserve(visit.now, request.packets() * request_interval_);
    Cycle done;
    switch (request.kind) {
        case RequestKind::Read: done = read(request, place, partition, visit); break;
        case RequestKind::Write: done = write(request, place, partition, visit); break;
        default: done = atomic(request, place, partition, visit);
    }
    done = std::max(done, visit.accepted) + latency_between(gpc, place);
    merger_.record(request, gpc, done);
    return {done, request.sm, request.id, static_cast<std::uint8_t>(request.reply_sectors())};
}

Cycle MemoryGroup::read(const Request& request, const Place& place, unsigned partition, Visit& visit) {
    const unsigned wanted = request.access.sectors;
    Slice& near = slice_in(partition, place);
    Line& line = line_in(near, place, visit);
    const unsigned missing = wanted & ~line.valid;
    visit.traffic.l2_reads += count_bits(wanted);
    visit.traffic.l2_read_hits += count_bits(wanted & line.valid);
    visit.traffic.l2_read_misses += count_bits(missing);

    const Cycle served = use_data_port(near, wanted, visit);
    if (partition == place.home_partition) return std::max(served, fetch(near, line, place, wanted, visit));
    if (missing) {
        Slice& home = slice_in(place.home_partition, place);
        const unsigned copied = widen(missing, fetch_sectors_) & ~line.valid;
        const Cycle fetched = fetch(home, line_in(home, place, visit), place, copied, visit);
        const Cycle crossed = cross_partitions(home, copied, count_bits(copied), visit);
        begin_fill(line, copied, visit.now, std::max(fetched, crossed) + remote_latency_);
    }
    return available_at(line, wanted, served);
}

Cycle MemoryGroup::write(const Request& request, const Place& place, unsigned partition, Visit& visit) {
    const LineAccess& access = request.access;
    visit.traffic.l2_writes += count_bits(access.sectors);
    Slice& near = slice_in(partition, place);
    Slice& home = slice_in(place.home_partition, place);
    Cycle done = use_data_port(near, access.sectors, visit);
    if (&near != &home) {
        line_in(near, place, visit).valid |= whole_sectors(access.bytes);
        done =
            std::max(done, cross_partitions(home, access.sectors, count_bits(access.sectors), visit)) + remote_latency_;
    }
    drop_copies(place, partition);
    store(home, line_in(home, place, visit), place, access, visit);
    return done;
}

Cycle MemoryGroup::atomic(const Request& request, const Place& place, unsigned partition, Visit& visit) {
    const LineAccess& access = request.access;
    visit.traffic.l2_atomics += count_bits(access.sectors);
    Slice& home = slice_in(place.home_partition, place);
    Line& line = line_in(home, place, visit);
    Cycle done = std::max(compute_atomic(home, request, visit.now), fetch(home, line, place, access.sectors, visit));
    const unsigned returned = request.kind == RequestKind::Atomic ? access.passes : 0;
    if (partition == place.home_partition)
        done = std::max(done, use_data_port(home, access.sectors, visit));
    else
        done = std::max(done, cross_partitions(home, access.sectors, request.packets() + returned, visit)) +
               remote_latency_;
    drop_copies(place, place.home_partition);
    store(home, line, place, access, visit);
    return done;
}

Cycle MemoryGroup::compute_atomic(Slice& home, const Request& request, Cycle now) const {
    const LineAccess& access = request.access;
    const unsigned whole = count_bits(whole_sectors(access.bytes));
    const double cycles =
        whole * std::min(request_interval_, atomic_interval_) + (access.passes - whole) * atomic_interval_;
    Cycle done = home.atomics.reserve(now, cycles) + static_cast<Cycle>(cycles);
    if (!request.floating_point) return done;
    const double in_turn = float_atomic_latency_ * access.passes / count_bits(access.sectors);
    for (unsigned rest = access.sectors; rest; rest &= rest - 1) {
        Port& sector = home.adders[(scramble(access.line) + lowest_bit(rest)) % home.adders.size()];
        done = std::max(done, sector.reserve(now, in_turn) + static_cast<Cycle>(in_turn));
    }
    return done;
}

// When the home slice has the sectors, from DRAM if need be.
Cycle MemoryGroup::fetch(Slice& home, Line& line, const Place& place, unsigned sectors, Visit& visit) {
    if (sectors & ~line.valid) {
        const unsigned fetched = widen(sectors & ~line.valid, fetch_sectors_) & ~line.valid;
        visit.traffic.dram_reads += count_bits(fetched);
        begin_fill(line, fetched, visit.now, use_dram(home, place.line, fetched, DramChannel::Command::Read, visit));
    }
    return available_at(line, sectors, visit.now);
}

void MemoryGroup::store(Slice& home, Line& line, const Place& place, const LineAccess& access, Visit& visit) {
    for (unsigned sector = 0; sector < kSectors; ++sector) line.written[sector] |= access.bytes[sector];
    line.valid |= whole_sectors(line.written);
    const bool was_clean = !line.dirty;
    line.dirty |= access.sectors;
    if (write_policy_ == WritePolicy::WriteThrough)
        write_back(home, access.line, line, visit);
    else if (was_clean)
        limit_dirty(home, place.set, [&](Address oldest, Line& state) { write_back(home, oldest, state, visit); });
}

void MemoryGroup::write_back(Slice& slice, Address line, Line& state, Visit& visit) {
    const unsigned dirty = std::exchange(state.dirty, 0);
    if (!dirty) return;
    Traffic& traffic = visit.statistics.traffic[allocations_.owner(line * kLineBytes, last_owner_)];
    const unsigned partial = dirty & ~state.valid;
    if (partial) {  // DRAM is written in whole sectors
        traffic.dram_reads += count_bits(partial);
        use_dram(slice, line, partial, DramChannel::Command::Read, visit);
    }
    traffic.dram_writes += count_bits(dirty);
    use_dram(slice, line, dirty, partial ? DramChannel::Command::WriteAfterFill : DramChannel::Command::Write, visit);
    state.valid |= dirty;
    state.written = {};
}

Cycle MemoryGroup::use_dram(Slice& slice, Address line, unsigned sectors, DramChannel::Command command, Visit& visit) {
    Cycle start = visit.now;
    if (slice.misses.size() == miss_queue_) {
        start = std::max(start, slice.misses.front());
        slice.misses.pop();
    }
    visit.accepted = std::max(visit.accepted, start);

    const Topology::Location location = topology_.locate(line);
    const SetHash::Place place = topology_.deal(location.local_line, channels_per_partition_);
    DramChannel& channel = channels_[location.home_partition * channels_per_partition_ + place.bucket];
    const DramChannel::Transfer transfer = channel.transfer(start, command, place.round, count_bits(sectors));
    Counters& counters = visit.statistics.counters;
    ++(transfer.row_hit ? counters.dram_row_hits : counters.dram_row_misses);
    slice.misses.push(transfer.done);
    return transfer.done;
}

Cycle MemoryGroup::use_data_port(Slice& slice, unsigned sectors, const Visit& visit) const {
    return slice.data.reserve(visit.now, count_bits(sectors) * sector_cycles_);
}

Cycle MemoryGroup::cross_partitions(Slice& home, unsigned sectors, unsigned packets, Visit& visit) {
    visit.traffic.l2_remote += count_bits(sectors);
    return std::max(use_data_port(home, sectors, visit), link_.reserve(visit.now, packets * remote_packet_cycles_));
}

MemoryGroup::Line& MemoryGroup::line_in(Slice& slice, const Place& place, Visit& visit) {
    if (Line* line = slice.cache.find(place.set, place.line)) return *line;
    Cache<Line>::Victim victim;
    Line& line = slice.cache.insert(place.set, place.line, victim);
    write_back(slice, victim.line, victim.state, visit);
    return line;
}

void MemoryGroup::drop_copies(const Place& place, unsigned kept_partition) {
    for (unsigned partition = 0; partition < topology_.partitions; ++partition)
        if (partition != kept_partition && partition != place.home_partition)
            slice_in(partition, place).cache.erase(place.set, place.line);
}

Cycle MemoryGroup::latency_between(unsigned gpc, const Place& place) const {
    const std::uint64_t distance = scramble(id_ << 20 | place.slice << 10 | gpc);
    return latency_ - latency_spread_ + static_cast<Cycle>(distance * (2 * latency_spread_ + 1) >> 32);
}

MemoryGroup::Place MemoryGroup::place_of(Address line) const {
    const Topology::Location location = topology_.locate(line);
    const SetHash::Place slice = topology_.deal(location.local_line, slices_per_partition_);
    const bool strays = scramble(line) < stray_share_ * 0x1p32;
    const unsigned set = slices_[0].cache.set_of(strays ? scramble(~line) : slice.round);
    return {line, location.home_partition, slice.bucket, set};
}

MemoryGroup::Slice& MemoryGroup::slice_in(unsigned partition, const Place& place) {
    return slices_[partition * slices_per_partition_ + place.slice];
}

// Takes no time, and forgets what it evicts.
MemoryGroup::Line& MemoryGroup::hold(unsigned partition, const Place& place, unsigned sectors) {
    Cache<Line>& cache = slice_in(partition, place).cache;
    Cache<Line>::Victim victim;
    Line* state = cache.find(place.set, place.line);
    if (!state) state = &cache.insert(place.set, place.line, victim);
    state->valid |= sectors;
    return *state;
}

void MemoryGroup::copy(Address line, CopyKind kind) {
    const Place place = place_of(line);
    Cache<Line>& home = slice_in(place.home_partition, place).cache;
    const bool streams = kind != CopyKind::Write && !home.find(place.set, line);
    Line& state = hold(place.home_partition, place, kAllSectors);
    if (streams && host_copies_ == HostCopies::EvictFirst) home.evict_first(place.set, line);
    if (kind == CopyKind::Read) return;

    drop_copies(place, place.home_partition);
    const bool dirties = kind == CopyKind::Write && write_policy_ == WritePolicy::WriteBack;
    set_dirty(state, dirties);
    if (dirties)
        limit_dirty(slice_in(place.home_partition, place), place.set,
                    [&](Address, Line& old) { set_dirty(old, false); });
    if (kind == CopyKind::Write)  // by SMs on both sides, which each leave a copy
        hold(scramble(line / kLinesPerWriter) % topology_.partitions, place, kAllSectors);
}

void MemoryGroup::warm(const Touch& touch) {
    const Place place = place_of(touch.line);
    Line& state = hold(place.home_partition, place, touch.sectors);
    if (touch.written) drop_copies(place, place.home_partition);
    if (touch.written && write_policy_ == WritePolicy::WriteBack) {
        state.dirty |= touch.written;
        limit_dirty(slice_in(place.home_partition, place), place.set,
                    [&](Address, Line& old) { set_dirty(old, false); });
    }
    for (unsigned partition = 0; partition < topology_.partitions; ++partition)
        if (touch.sides >> partition % 2 & 1) hold(partition, place, touch.sectors);
}

void MemoryGroup::flush() {
    for (Slice& slice : slices_) slice.cache.clear();
}

}  // namespace engine
