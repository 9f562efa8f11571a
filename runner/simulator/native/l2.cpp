// A request books every port that it needs at the moment it arrives, and ends when the slowest has
// served it. No port is ever booked ahead of time, so none stands idle while a request waits for it.
#include "l2.hpp"

namespace engine {
namespace {

// Rounds a set of sectors out to aligned runs of `run` sectors.
unsigned widen(unsigned sectors, unsigned run) {
    unsigned widened = 0;
    for (unsigned mask = (1u << run) - 1; mask <= kAllSectors; mask <<= run)
        if (sectors & mask) widened |= mask;
    return widened;
}

template <class Line>
Cycle available_at(const Line& line, unsigned sectors, Cycle now) {
    return sectors & line.filling ? std::max<Cycle>(now, line.filled) : now;
}

template <class Line>
void begin_fill(Line& line, unsigned sectors, Cycle now, Cycle filled) {
    if (line.filled <= now) line.filling = 0;
    line.filled = std::max<Cycle>(line.filled, filled);
    line.filling |= sectors;
    line.valid |= sectors;
}

template <class Line>
unsigned flags_of(const Line& line) {
    return (line.dirty ? kDirty : 0) | (line.dirty & ~line.valid ? kPartial : 0);
}

template <class Cache, class Line>
void forget_writes(Cache& cache, Line& line) {
    line.written = {};
    line.dirty = 0;
    cache.set_flags(line, 0);
}

}  // namespace

MemoryGroup::MemoryGroup(const Parameters& arch, const Topology& topology, const Allocations& allocations, unsigned id,
                         HugePages& pages)
    : topology_(topology),
      allocations_(allocations),
      latency_(arch.cycles("l2.latency")),
      latency_spread_(arch.cycles("l2.latency_spread")),
      remote_latency_(arch.cycles("l2.remote_latency")),
      write_hold_(arch.cycles("l2.write_hold_cycles")),
      remote_write_hold_(arch.cycles("l2.remote_write_hold_cycles")),
      remote_atomic_latency_(arch.cycles("l2.remote_atomic_latency")),
      atomic_miss_latency_(arch.cycles("dram.row_miss_latency") + arch.cycles("dram.latency") +
                           arch.cycles("l2.atomic_miss_latency")),
      sector_cycles_(kSectorBytes / arch.real("l2.bytes_per_cycle")),
      remote_packet_cycles_(kSectorBytes * topology.groups * topology.partitions /
                            arch.real("l2.remote_bytes_per_cycle")),
      atomic_interval_(arch.real("l2.atomic_interval")),
      float_atomic_latency_(arch.real("l2.float_atomic_latency")),
      atomic_write_back_(arch.real("l2.atomic_write_back_cycles")),
      request_interval_(arch.real("l2.request_interval")),
      write_interval_(std::max(request_interval_, arch.real("l2.write_interval"))),
      remote_mask_packets_(arch.real("l2.remote_mask_bytes") / kSectorBytes),
      dirty_share_(arch.real("l2.dirty_share")),
      partial_share_(arch.real("l2.partial_share")),
      fill_conflict_cycles_(arch.real("l2.fill_conflict_cycles")),
      stray_share_(arch.real("l2.stray_share")),
      loaded_latency_(arch.real("l2.loaded_latency")),
      atomic_miss_cycles_(arch.real("l2.atomic_miss_cycles")),
      atomic_forward_cycles_(arch.real("l2.atomic_forward_share") * request_interval_),
      id_(id),
      fp64_passes_(arch.count("l2.fp64_atomic_passes")),
      miss_queue_(arch.count("l2.miss_queue")),
      fetch_sectors_(arch.count("l2.fetch_size") / kSectorBytes),
      lines_per_writer_(arch.count("l2.memset_interleave") / kLineBytes),
      slice_of_(topology.among(arch.count("l2.slices") / topology.groups / topology.partitions)),
      channel_of_(topology.among(arch.count("dram.channels") / topology.groups / topology.partitions)),
      write_policy_(arch.choice<WritePolicy>("l2.write_policy", {"write_back", "write_through"})),
      host_copies_(arch.choice<HostCopies>("l2.host_copies", {"normal", "evict_first"})),
      link_(topology.partitions),
      mergers_(slice_of_.buckets(), ReadMerger(arch)),
      merged_replies_(slice_of_.buckets() * topology.gpcs) {
    const unsigned channels = channel_of_.buckets() * topology.partitions;
    for (unsigned channel = 0; channel < channels; ++channel) channels_.emplace_back(arch, id * channels + channel);
    while (slices_.size() < slice_of_.buckets() * topology.partitions)
        slices_.emplace_back(arch).cache.reset(arch.count("l2.size") / arch.count("l2.slices"), pages);
}

void MemoryGroup::begin_kernel(Cycle now, double clock_share) {
    last_owner_ = {};
    for (Port& way : link_) way.restart(now);
    for (Slice& slice : slices_) {
        for (Port* port : {&slice.requests, &slice.tags, &slice.data, &slice.atomics}) port->restart(now);
        if (!std::exchange(slice.has_added, false)) continue;
        for (Port& adder : slice.adders) adder.restart(now);
    }
    for (DramChannel& channel : channels_) channel.begin_kernel(now, clock_share);
}

void MemoryGroup::add_activity(Cycle now, Activity& activity) const {
    for (const Port& way : link_) activity["partition_link"].add(way.busy_until(now));
    Busy &requests = activity["l2_requests"], &data = activity["l2_data"], &atomics = activity["l2_atomics"];
    for (const Slice& slice : slices_) {
        requests.add(std::max(slice.requests.busy_until(now), slice.tags.busy_until(now)));
        data.add(slice.data.busy_until(now));
        double cycles = slice.atomics.busy_until(now);
        if (slice.has_added)
            for (const Port& adder : slice.adders) cycles = std::max(cycles, adder.busy_until(now));
        atomics.add(cycles);
    }
    for (const DramChannel& channel : channels_) channel.add_activity(now, activity);
}

void MemoryGroup::take_counts(NamedCounts& totals) {
    for (Slice& slice : slices_) slice.cache.policy().take_counts("l2", totals);
}

void MemoryGroup::prefetch_state() const {
    prefetch(slices_), prefetch(channels_), prefetch(link_), prefetch(mergers_), prefetch(merged_replies_);
    for (const Slice& slice : slices_) prefetch(slice.misses);
}

MemoryGroup::Place MemoryGroup::look_ahead(const Request& request) {
    const Place place = place_of(request.access.line, {id_, request.home_partition, request.local_line});
    slice_in(topology_.partition_of(request.sm), place).cache.prefetch_set(place.set);
    slice_in(place.home_partition, place).cache.prefetch_set(place.set);
    if (request.kind == RequestKind::Write)
        for (unsigned side = 0; side < topology_.partitions; ++side)
            slice_in(side, place).written.prefetch_for(place.line);
    mergers_[place.slice].prefetch_for(request, topology_.gpc_of(request.sm));
    return place;
}

void MemoryGroup::look_closer(const Request& request, const Place& place) {
    const bool is_near = slice_in(topology_.partition_of(request.sm), place).cache.prefetch_line(place.set, place.line);
    if (is_near && request.kind == RequestKind::Read) return;
    if (slice_in(place.home_partition, place).cache.prefetch_line(place.set, place.line)) return;
    const DramPlace dram = in_dram(place.home_partition, place.local_line);
    dram.channel.prefetch_for(dram.line);
}

Reply MemoryGroup::serve(const Request& request, const Place& place, Statistics& statistics) {
    const unsigned gpc = topology_.gpc_of(request.sm);
    if (const Cycle shared = mergers_[place.slice].join(request, gpc); shared != kNever) {
        statistics.traffic[request.allocation].merged_read_sectors += count_sectors(request.access.sectors);
        const double cycles = count_sectors(request.access.sectors) * sector_cycles_;
        const Cycle passed_on =
            merged_replies_[place.slice * topology_.gpcs + gpc].reserve(request.arrives, cycles) + latency_;
        return {std::max(shared, passed_on), request.sm, request.id, 0, 1};
    }
    const unsigned partition = topology_.partition_of(request.sm);
    Visit visit{request.arrives,
                statistics,
                statistics.traffic[request.allocation],
                request.arrives,
                {place.line, place.set, request.pc, request.kind}};
    Slice& near = slice_in(partition, place);
    const unsigned packets = request.packets();
    if (packets) {
        wait_for_writes(request, place, partition, visit);
        const bool is_passed_on = is_atomic(request.kind) && partition != place.home_partition;
        visit.accepted = std::max(
            near.requests.reserve(visit.now,
                                  packets * (request.kind == RequestKind::Write ? write_interval_ : request_interval_)),
            near.tags.reserve(visit.now, is_passed_on ? atomic_forward_cycles_ : request_interval_));
    }
    Cycle done;
    switch (request.kind) {
        case RequestKind::Read: done = read(request, place, partition, visit); break;
        case RequestKind::Write: done = write(request, place, partition, visit); break;
        default: done = atomic(request, place, partition, visit);
    }
    done = std::max(done, visit.accepted) + latency_between(gpc, place);
    done += static_cast<Cycle>(loaded_latency_ *
                               near.load.add(visit.now, (packets + request.reply_sectors()) * sector_cycles_));
    mergers_[place.slice].record(request, gpc, done);
    return {done, request.sm, request.id, static_cast<std::uint8_t>(request.reply_sectors()),
            static_cast<std::uint8_t>(request.gpc_packets())};
}

// A store takes a while to land in its slice, and in the other partitions to drop their copies. Another SM's load
// of that line waits for it, and so does another partition's store. The whole slice waits with them.
inline void MemoryGroup::wait_for_writes(const Request& request, const Place& place, unsigned partition, Visit& visit) {
    const bool writes = request.kind == RequestKind::Write;
    if (!writes && request.kind != RequestKind::Read) return;
    const auto turn_in = [&](const Slice& slice) { return std::max(visit.now, slice.requests.free_at()); };
    Slice& near = slice_in(partition, place);
    const auto [wait, writer] = near.written.wait_for(place.line, turn_in(near));
    if (wait && (writes ? topology_.partition_of(writer) != partition : writer != request.sm))
        near.requests.reserve(visit.now, static_cast<double>(wait));
    for (unsigned side = 0; writes && side < topology_.partitions; ++side) {
        Slice& slice = slice_in(side, place);
        if (const Cycle hold = side == partition ? write_hold_ : remote_write_hold_)
            slice.written.hold(place.line, turn_in(slice) + hold, request.sm);
    }
}

Cycle MemoryGroup::read(const Request& request, const Place& place, unsigned partition, Visit& visit) {
    const unsigned wanted = request.access.sectors;
    Slice& near = slice_in(partition, place);
    Line& line = line_in(near, visit);
    const unsigned missing = wanted & ~line.valid;
    visit.traffic.l2_read_sectors += count_sectors(wanted);
    visit.traffic.l2_read_hits += count_sectors(wanted & line.valid);
    visit.traffic.l2_read_misses += count_sectors(missing);

    const Cycle served = use_data_port(near, wanted, visit);
    if (partition == place.home_partition)
        return std::max(served, fetch(near, line, place, wanted, fetch_sectors_, visit));
    if (missing) {
        Slice& home = slice_in(place.home_partition, place);
        const unsigned copied = widen(missing, fetch_sectors_) & ~line.valid;
        const Cycle fetched = fetch(home, line_in(home, visit), place, copied, fetch_sectors_, visit);
        // The data queues for the link only when it is there, so DRAM's latency does not hide that wait.
        const Cycle queued = cross_into(partition, count_sectors(copied), visit) - visit.now;
        const Cycle found = std::max(fetched, look_up_afar(home, copied, visit));
        begin_fill(line, copied, visit.now, found + queued + remote_latency_);
    }
    return available_at(line, wanted, served);
}

Cycle MemoryGroup::write(const Request& request, const Place& place, unsigned partition, Visit& visit) {
    const LineAccess& access = request.access;
    const unsigned sent = access.sent_sectors();
    visit.traffic.l2_write_sectors += count_sectors(sent);
    Slice& near = slice_in(partition, place);
    Slice& home = slice_in(place.home_partition, place);
    Cycle done = visit.now;
    if (&near != &home) {
        line_in(near, visit).valid |= whole_sectors(access.bytes);
        const unsigned masks = is_sparse(access) ? 0 : request.packets() - count_sectors(sent);
        const double packets = count_sectors(sent) + masks * remote_mask_packets_;
        if (sent)
            done = std::max(look_up_afar(home, sent, visit), cross_into(place.home_partition, packets, visit)) +
                   remote_latency_;
    }
    done = std::max(done, tell_of_dropped(drop_copies(place, partition), place, visit));
    Line& line = line_in(home, visit);
    if (partial_share_ < 1 && sent) done = std::max(done, fill_for_write(home, line, place, access, visit));
    store(home, line, place, access, visit);
    return done;
}

// Only a few lines of a set have a mask of written bytes. A write to part of an absent sector that gets none fetches
// the rest. Another write to that line holds up the slice if it comes meanwhile.
Cycle MemoryGroup::fill_for_write(Slice& home, Line& line, const Place& place, const LineAccess& access, Visit& visit) {
    if (line.dirty && line.filled > visit.now)
        visit.accepted = std::max(visit.accepted, home.tags.reserve(visit.now, fill_conflict_cycles_));
    const unsigned lacking = access.sectors & ~line.valid & ~whole_sectors(access.bytes);
    if (!lacking || flags_of(line) & kPartial || home.cache.has_room_for_partial(partial_share_, place.set))
        return visit.now;
    return fetch(home, line, place, lacking, 1, visit);
}

// When the home slice has the sectors, from DRAM if need be, in runs of `run`.
Cycle MemoryGroup::fetch(Slice& home, Line& line, const Place& place, unsigned sectors, unsigned run, Visit& visit) {
    if (sectors & ~line.valid) {
        const unsigned fetched = widen(sectors & ~line.valid, run) & ~line.valid;
        visit.traffic.dram_read_bytes += count_sectors(fetched) * kSectorBytes;
        begin_fill(line, fetched, visit.now,
                   use_dram(home, in_dram(place.home_partition, place.local_line), fetched, DramChannel::Command::Read,
                            visit));
    }
    return available_at(line, sectors, visit.now);
}

void MemoryGroup::store(Slice& home, Line& line, const Place& place, const LineAccess& access, Visit& visit) {
    const bool was_clean = !line.dirty;
    line.dirty |= access.sent_sectors();  // merged ones have gone wherever the earlier store has
    if (!line.dirty) return;
    for (unsigned sector = 0; sector < kSectors; ++sector)
        line.written[sector] |= access.bytes[sector] * (line.dirty >> sector & 1);
    line.valid |= whole_sectors(line.written);
    home.cache.set_flags(line, flags_of(line));
    if (write_policy_ == WritePolicy::WriteThrough)
        write_back(home, line, visit);
    else if (Line* oldest = was_clean ? home.cache.dirty_beyond(dirty_share_, place.set) : nullptr)
        write_back(home, *oldest, visit);
}

void MemoryGroup::write_back(Slice& slice, Line& line, Visit& visit) {
    using Command = DramChannel::Command;
    const unsigned dirty = line.dirty, partial = dirty & ~line.valid;
    Traffic& traffic = visit.statistics.traffic[allocations_.owner(line.number * kLineBytes, last_owner_)];
    const Topology::Location location = topology_.locate(line.number);
    const DramPlace dram = in_dram(location.home_partition, location.local_line);
    if (partial) {  // DRAM is written in whole sectors
        traffic.dram_read_bytes += count_sectors(partial) * kSectorBytes;
        use_dram(slice, dram, partial, Command::Read, visit);
    }
    traffic.dram_write_bytes += count_sectors(dirty) * kSectorBytes;
    use_dram(slice, dram, dirty, partial ? Command::WriteAfterFill : Command::Write, visit);
    line.valid |= dirty;
    forget_writes(slice.cache, line);
    if (!is_atomic(visit.access.kind)) return;
    for (Port* port : {&slice.requests, &slice.tags, &slice.atomics}) port->reserve(visit.now, atomic_write_back_);
}

MemoryGroup::DramPlace MemoryGroup::in_dram(unsigned partition, Address local_line) {
    const SetHash::Place place = topology_.deal(local_line, channel_of_);
    return {channels_[partition * channel_of_.buckets() + place.bucket], place.round};
}

Cycle MemoryGroup::use_dram(Slice& slice, DramPlace dram, unsigned sectors, DramChannel::Command command,
                            Visit& visit) {
    Cycle start = visit.now;
    if (slice.misses.size() == miss_queue_) {
        start = std::max(start, slice.misses.front());
        slice.misses.pop();
    }
    visit.accepted = std::max(visit.accepted, start);

    const DramChannel::Transfer transfer = dram.channel.transfer(start, command, dram.line, count_sectors(sectors));
    Counters& counters = visit.statistics.counters;
    ++(transfer.row_hit ? counters.dram_row_hits : counters.dram_row_misses);
    prefetch_beyond(&slice.misses.push(transfer.done));
    return transfer.done;
}

Cycle MemoryGroup::use_data_port(Slice& slice, unsigned sectors, const Visit& visit) const {
    return slice.data.reserve(visit.now, count_sectors(sectors) * sector_cycles_);
}

Cycle MemoryGroup::look_up_afar(Slice& home, unsigned sectors, Visit& visit) {
    visit.traffic.l2_remote_sectors += count_sectors(sectors);
    return home.tags.reserve(visit.now, request_interval_);
}

Cycle MemoryGroup::cross_into(unsigned partition, double packets, const Visit& visit) {
    return link_[partition].reserve(visit.now, packets * remote_packet_cycles_);
}

MemoryGroup::Line& MemoryGroup::line_in(Slice& slice, Visit& visit) {
    if (Line* line = slice.cache.find(visit.access)) return *line;
    return slice.cache.insert(visit.access, [&](Line& victim) { write_back(slice, victim, visit); });
}

// Returns a bit for each partition that had one.
unsigned MemoryGroup::drop_copies(const Place& place, unsigned kept_partition) {
    unsigned dropped = 0;
    for (unsigned partition = 0; partition < topology_.partitions; ++partition)
        if (partition != kept_partition && partition != place.home_partition)
            dropped |= unsigned{slice_in(partition, place).cache.erase(place.set, place.line)} << partition;
    return dropped;
}

// Each takes a packet over the link, and a look-up there.
Cycle MemoryGroup::tell_of_dropped(unsigned partitions, const Place& place, const Visit& visit) {
    Cycle done = visit.now;
    for (; partitions; partitions &= partitions - 1) {
        slice_in(lowest_bit(partitions), place).tags.reserve(visit.now, request_interval_);
        done = std::max(done, cross_into(lowest_bit(partitions), 1, visit));
    }
    return done;
}

Cycle MemoryGroup::latency_between(unsigned gpc, const Place& place) const {
    const std::uint64_t distance = scramble(id_ << 20 | place.slice << 10 | gpc);
    return latency_ - latency_spread_ + static_cast<Cycle>(distance * (2 * latency_spread_ + 1) >> 32);
}

MemoryGroup::Place MemoryGroup::place_of(Address line, const Topology::Location& location) const {
    const SetHash::Place slice = topology_.deal(location.local_line, slice_of_);
    const std::uint64_t strays = all_bits_if(scramble(line) < stray_share_ * 0x1p32);
    const unsigned set = slices_[0].cache.set_of((scramble(~line) & strays) | (slice.round & ~strays));
    return {line, location.local_line, location.home_partition, slice.bucket, set};
}

MemoryGroup::Slice& MemoryGroup::slice_in(unsigned partition, const Place& place) {
    return slices_[partition * slice_of_.buckets() + place.slice];
}

// Takes no time. The dirty sectors that it evicts are added to `written_back`.
MemoryGroup::Line& MemoryGroup::hold(unsigned partition, const Place& place, unsigned sectors, unsigned& written_back) {
    Cache<Sectors>& cache = slice_in(partition, place).cache;
    const CacheAccess access{place.line, place.set, 0, RequestKind::Copy};
    Line* line = cache.find(access);
    if (!line) line = &cache.insert(access, [&](Line& victim) { written_back += count_sectors(victim.dirty); });
    line->valid |= sectors;
    return *line;
}

// The same for a write to the home slice. Returns the sectors that go to DRAM for it.
unsigned MemoryGroup::make_dirty(Line& line, const Place& place, unsigned sectors) {
    if (write_policy_ == WritePolicy::WriteThrough) return count_sectors(sectors);
    Cache<Sectors>& home = slice_in(place.home_partition, place).cache;
    line.dirty |= sectors;
    home.set_flags(line, flags_of(line));
    Line* oldest = home.dirty_beyond(dirty_share_, place.set);
    if (!oldest) return 0;
    const unsigned written_back = count_sectors(oldest->dirty);
    forget_writes(home, *oldest);
    return written_back;
}

unsigned MemoryGroup::copy(Address number, CopyKind kind) {
    const Place place = place_of(number);
    Cache<Sectors>& home = slice_in(place.home_partition, place).cache;
    const bool by_sms = kind == CopyKind::Write || kind == CopyKind::WriteThrough;
    const Line* before = home.peek(place.set, number);
    unsigned moved = kind == CopyKind::Read ? kSectors - (before ? count_sectors(before->valid) : 0) : 0;
    Line& line = hold(place.home_partition, place, kAllSectors, moved);
    if (!by_sms && !before && host_copies_ == HostCopies::EvictFirst) home.evict_first(line);
    if (kind == CopyKind::Read) return moved;

    drop_copies(place, place.home_partition);
    forget_writes(home, line);
    moved += kind == CopyKind::Write ? make_dirty(line, place, kAllSectors) : kSectors;
    // SMs on both sides write, and each leave a copy.
    if (by_sms) hold(scramble(number / lines_per_writer_) % topology_.partitions, place, kAllSectors, moved);
    return moved;
}

void MemoryGroup::warm(const Touch& touch) {
    const Place place = place_of(touch.line);
    unsigned written_back = 0;  // by a kernel that is not simulated, so nothing pays for it
    Line& line = hold(place.home_partition, place, touch.sectors, written_back);
    if (touch.written) {
        drop_copies(place, place.home_partition);
        make_dirty(line, place, touch.written);
    }
    for (unsigned partition = 0; partition < topology_.partitions; ++partition)
        if (touch.sides >> partition % 2 & 1) hold(partition, place, touch.sectors, written_back);
}

void MemoryGroup::flush() {
    for (Slice& slice : slices_) slice.cache.clear();
}

}  // namespace engine
