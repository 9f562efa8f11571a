// What an atomic does in its home slice.
#include "l2.hpp"

namespace engine {

Cycle MemoryGroup::atomic(const Request& request, const Place& place, unsigned partition, Visit& visit) {
    const LineAccess& access = request.access;
    visit.traffic.l2_atomic_sectors += count_sectors(access.sectors);
    Slice& home = slice_in(place.home_partition, place);
    Line& line = line_in(home, visit);
    // One from another partition fetches no more than its own sectors.
    const unsigned run = partition == place.home_partition ? fetch_sectors_ : 1;
    Cycle done = queue_atomic(home, line, place, access.sectors, run, visit);
    done = std::max(done, compute_atomic(home, request, visit.now));
    if (partition == place.home_partition) {
        done = std::max(done, use_data_port(home, access.sectors, visit));
    } else {
        const unsigned sent =
            is_sparse(access) && !access.is_bare ? count_sectors(access.sectors) << access.compares : request.packets();
        done =
            std::max({done, look_up_afar(home, access.sectors, visit), cross_into(place.home_partition, sent, visit)});
        if (const unsigned returned = request.reply_sectors())
            done = std::max(done, cross_into(partition, returned, visit));
        done += remote_latency_ + remote_atomic_latency_;
    }
    const unsigned dropped = drop_copies(place, place.home_partition) & ~(1u << partition);  // its own side knows
    done = std::max(done, tell_of_dropped(dropped, place, visit));
    store(home, line, place, access, visit);
    return done;
}

// When it has its data. A miss is fetched ahead of its turn, so the time that it would then take is added here.
Cycle MemoryGroup::queue_atomic(Slice& home, Line& line, const Place& place, unsigned sectors, unsigned run,
                                Visit& visit) {
    const bool misses = sectors & ~line.valid;
    Cycle ready = fetch(home, line, place, sectors, run, visit);
    if (home.atomic_queues.exist()) {
        const Cycle turn = std::max({visit.now, home.tags.free_at(), home.atomics.free_at()});
        const auto [enters, leaves] =
            home.atomic_queues.pass(place.local_line, turn, ready, misses * atomic_miss_latency_);
        if (enters > turn)
            for (Port* port : {&home.requests, &home.tags, &home.atomics}) port->hold_until(visit.now, enters);
        ready = leaves;
    }
    if (misses)
        for (Port* port : {&home.tags, &home.atomics}) port->reserve(visit.now, atomic_miss_cycles_);
    return ready;
}

Cycle MemoryGroup::compute_atomic(Slice& home, const Request& request, Cycle now) const {
    const LineAccess& access = request.access;
    const unsigned whole = count_sectors(whole_sectors(access.bytes));
    const unsigned sectors = count_sectors(access.sectors);
    double cycles = whole * std::min(request_interval_, atomic_interval_) + (sectors - whole) * atomic_interval_;
    if (request.fp64) cycles *= fp64_passes_;
    if (access.compares && !access.is_bare) cycles = std::max(cycles, 2 * sectors * request_interval_);  // two operands
    Cycle done = home.atomics.reserve(now, cycles) + static_cast<Cycle>(cycles);
    home.tags.reserve(now, std::max(0.0, cycles - request_interval_));  // beyond its look-up
    if (!request.floating_point) return done;
    home.has_added = true;
    for (unsigned rest = access.sectors; rest; rest &= rest - 1) {
        Port& sector = home.adders[(scramble(access.line) + lowest_bit(rest)) % home.adders.size()];
        done = std::max(done, sector.reserve(now, float_atomic_latency_) + static_cast<Cycle>(float_atomic_latency_));
    }
    return done;
}

}  // namespace engine
