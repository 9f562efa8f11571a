// One group of L2 slices and the DRAM channels behind them.
//
// Every line has a home slice, in the partition of its DRAM channel. An SM always asks the slice of
// its own partition, which keeps a copy of what it had to fetch from a home on the other side.
#pragma once

#include "atomic_queues.hpp"
#include "busy_lines.hpp"
#include "cache.hpp"
#include "dram.hpp"
#include "footprint.hpp"
#include "interconnect.hpp"
#include "read_merger.hpp"

namespace engine {

// `WriteThrough` leaves its lines clean, and `Write` leaves their write-backs to whatever comes next.
enum class CopyKind { FromHost, Write, WriteThrough, Read };

class alignas(64) MemoryGroup {
public:
    MemoryGroup(const Parameters& arch, const Topology& topology, const Allocations& allocations, unsigned id,
                HugePages& pages);

    struct Place {
        Address line, local_line;
        unsigned home_partition, slice, set;
    };

    void begin_kernel(Cycle now, double clock_share);
    void add_activity(Cycle now, Activity& activity) const;
    void take_counts(NamedCounts& totals);

    void prefetch_state() const;

    // Some time before `serve`, and in this order, these have the host load what it will need.
    Place look_ahead(const Request& request);
    void look_closer(const Request& request, const Place& place);

    // Serves a request, which must not be earlier than the one before. The reply's time is when it leaves.
    Reply serve(const Request& request, const Place& place, Statistics& statistics);

    // A copy between kernels leaves its lines in the cache. Returns how many sectors DRAM moves for it.
    unsigned copy(Address line, CopyKind kind);
    void warm(const Touch& touch);
    void flush();

private:
    enum class WritePolicy { WriteBack, WriteThrough };
    enum class HostCopies { Normal, EvictFirst };

    struct Sectors {
        std::array<std::uint32_t, kSectors> written;  // the dirty bytes
        Cycle filled : 52;                            // when the `filling` sectors arrive
        std::uint64_t valid : kSectors, filling : kSectors, dirty : kSectors;
    };
    using Line = Cache<Sectors>::Line;

    struct Slice {
        explicit Slice(const Parameters& arch)
            : cache(arch, "l2", arch.real("l2.evict_first_share")),
              adders(arch.count("l2.float_adders")),
              atomic_queues(arch) {}

        Cache<Sectors> cache;
        Port requests, tags, data, atomics;  // a request from the other partition takes the tags of two slices
        std::vector<Port> adders;            // stand for the sectors with a floating-point atomic under way
        bool has_added = false;              // whether those were used in this kernel
        Fifo<Cycle> misses;                  // when each of the latest DRAM transfers ends
        BusyLines written{64};
        RecentLoad load;
        AtomicQueues atomic_queues;
    };

    struct DramPlace {
        DramChannel& channel;
        Address line;
    };

    // One request on its way through the group.
    struct Visit {
        Cycle now;
        Statistics& statistics;
        Traffic& traffic;
        Cycle accepted;  // later than `now` if it had to wait at the slice's door, or for DRAM
        CacheAccess access;
    };

    Cycle latency_between(unsigned gpc, const Place& place) const;
    Place place_of(Address line) const { return place_of(line, topology_.locate(line)); }
    Place place_of(Address line, const Topology::Location& location) const;
    Slice& slice_in(unsigned partition, const Place& place);
    Line& line_in(Slice& slice, Visit& visit);
    Line& hold(unsigned partition, const Place& place, unsigned sectors, unsigned& written_back);

    Cycle read(const Request& request, const Place& place, unsigned partition, Visit& visit);
    Cycle write(const Request& request, const Place& place, unsigned partition, Visit& visit);
    Cycle atomic(const Request& request, const Place& place, unsigned partition, Visit& visit);

    void wait_for_writes(const Request& request, const Place& place, unsigned partition, Visit& visit);
    Cycle queue_atomic(Slice& home, Line& line, const Place& place, unsigned sectors, unsigned run, Visit& visit);
    Cycle compute_atomic(Slice& home, const Request& request, Cycle now) const;
    Cycle fetch(Slice& home, Line& line, const Place& place, unsigned sectors, unsigned run, Visit& visit);
    Cycle fill_for_write(Slice& home, Line& line, const Place& place, const LineAccess& access, Visit& visit);
    Cycle use_data_port(Slice& slice, unsigned sectors, const Visit& visit) const;
    Cycle look_up_afar(Slice& home, unsigned sectors, Visit& visit);
    Cycle cross_into(unsigned partition, double packets, const Visit& visit);
    Cycle use_dram(Slice& slice, DramPlace dram, unsigned sectors, DramChannel::Command command, Visit& visit);
    void store(Slice& home, Line& line, const Place& place, const LineAccess& access, Visit& visit);
    void write_back(Slice& slice, Line& line, Visit& visit);
    unsigned make_dirty(Line& line, const Place& place, unsigned sectors);
    DramPlace in_dram(unsigned partition, Address local_line);
    unsigned drop_copies(const Place& place, unsigned kept_partition);
    Cycle tell_of_dropped(unsigned partitions, const Place& place, const Visit& visit);

    const Topology& topology_;
    const Allocations& allocations_;
    Allocations::Range last_owner_;
    Cycle latency_, latency_spread_, remote_latency_, write_hold_, remote_write_hold_, remote_atomic_latency_,
        atomic_miss_latency_;
    double sector_cycles_, remote_packet_cycles_, atomic_interval_, float_atomic_latency_, atomic_write_back_,
        request_interval_, write_interval_, remote_mask_packets_, dirty_share_, partial_share_, fill_conflict_cycles_,
        stray_share_, loaded_latency_, atomic_miss_cycles_, atomic_forward_cycles_;
    unsigned id_, fp64_passes_, miss_queue_, fetch_sectors_, lines_per_writer_;
    SetHash slice_of_, channel_of_;  // within a partition
    WritePolicy write_policy_;
    HostCopies host_copies_;
    std::vector<Port> link_;            // by the partition that it leads into
    std::vector<ReadMerger> mergers_;   // by slice of a partition
    std::vector<Port> merged_replies_;  // by that, and then by GPC
    std::vector<Slice> slices_;
    std::vector<DramChannel> channels_;
};

}  // namespace engine
