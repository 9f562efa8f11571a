// An SM's way to memory: the in-order load/store pipeline with its L1 cache and shared-memory banks,
// and the copy engine beside it. load_store.cpp has the pipeline and the misses; access_plans.cpp, l1_lines.cpp,
// repeated_loads.cpp and copy_engine.cpp have the rest.
#pragma once

#include "busy_lines.hpp"
#include "cache.hpp"
#include "l1_sectors.hpp"
#include "line_pool.hpp"
#include "prefetcher.hpp"
#include "tag_banks.hpp"
#include "waiting_room.hpp"
#include "worker.hpp"
#include "write_merger.hpp"

namespace engine {

// One memory instruction of one warp, from its issue to its completion.
struct MemoryOperation {
    const Instruction* instruction = nullptr;
    Cycle done = 0;
    std::uint64_t group = 0;  // see CompletionGroups
    std::uint32_t latency = 0;
    BulkCopyRecord bulk;
    union {
        unsigned parts = 0;  // lines, or boxes of a bulk copy, still to be looked up
        unsigned ticket;     // after that, if it `missed`: see WaitingRoom
    };
    unsigned wavefronts = 1;    // cycles of the data banks
    std::uint16_t replies = 0;  // arch.py keeps the miss queues within that
    std::uint8_t tag_cycles = 1;
    std::uint8_t queue = 0;            // its sub-core
    std::uint8_t late_wavefronts = 1;  // the least of those if it `fetches` data from L2
    std::uint16_t warp = 0;
    Stall stall = kStallMemory;
    RequestKind kind = RequestKind::Read;
    bool queued = true;
    bool fences : 1, cached : 1, missed : 1, fetches : 1, sends_registers : 1;
    bool repeats : 1, is_repeated : 1;  // see repeated_loads.cpp
    std::uint32_t next_missed = 0;      // of its warp
};

static_assert(sizeof(MemoryOperation) == kHostLineBytes);

inline unsigned cycles_of(const MemoryOperation& operation) {
    return std::max<unsigned>(operation.wavefronts, operation.tag_cycles);
}

// Local memory lies above every virtual address, with 2^22 lines for each warp slot of each SM.
inline Address first_local_line(unsigned sm, unsigned warp) {
    return Address{1} << 56 | Address{sm << 10 | warp} << 22;
}

class MemoryClient {
public:
    // The operation has left the pipeline's queue and read its registers.
    virtual void on_dequeued(const MemoryOperation& operation, Cycle time) = 0;
    virtual void on_completed(const MemoryOperation& operation) = 0;

protected:
    ~MemoryClient() = default;
};

class LoadStoreUnit {
public:
    LoadStoreUnit(const Parameters& arch, const Topology& topology, const Allocations& allocations, unsigned sm,
                  MemoryClient& client, HugePages& pages);

    void prepare(unsigned l1_bytes, unsigned warps, HugePages& pages);
    void begin_window(Cycle end, Worker& worker);
    void prefetch_state();
    Link& link() { return link_; }

    // The SM fills in a new operation, and then issues it. It is built in place, as copying one stalls the host.
    MemoryOperation& new_operation() { return *new (&operations_[newest_ = operations_.take()]) MemoryOperation(); }

    // `access` is null for an instruction with no addresses. `destination` is that of an async copy.
    void issue(Cycle now, const Access* access, const Access* destination);
    void issue_bulk(Cycle now, const std::vector<Box>& boxes);

    // When the accesses issued so far are through the pipeline. A barrier waits for that.
    Cycle drained_at() const { return backlog_.free_at(); }

    void receive(Cycle now);  // takes the replies that have arrived
    void advance(Cycle now);  // moves the pipeline and the copy engine on

    void add_activity(Cycle now, Activity& activity) const;
    void take_counts(NamedCounts& totals);

    Cycle next_step() const { return next_step_; }
    Cycle last_reply() const { return last_reply_; }

private:
    enum class WritePolicy { Allocate, NoAllocate, Evict };
    static constexpr std::uint32_t kNone = ~std::uint32_t{0};

    using Line = Cache<L1Sectors>::Line;

    struct Waiter {
        std::uint32_t operation, next;
    };

    struct Miss {
        static constexpr Address kNoLine = ~Address{0} >> 6;

        Miss() : line(kNoLine), reply_sectors(0), fills(false), in_copy_queue(false) {}

        Address line : 58, reply_sectors : 3, fills : 1, in_copy_queue : 1;
        Waiter waiter{kNone, kNone};  // the first of a list
    };

    struct WarpState {
        Address written_line = 0;
        std::uint32_t last_write = kNone;                         // the miss of that line
        std::uint32_t first_missed = kNone, last_missed = kNone;  // the list of its loads that wait for data
    };

    // One sub-core's operations, and the lines that they have yet to look up.
    struct Queue {
        explicit Queue(HugePages& pages) : operations(&pages), lines(&pages) {}

        Fifo<std::uint32_t> operations;
        Fifo<LineAccess> lines;
        Allocations::Range last_owner;

        // For a load that repeats another.
        std::size_t newest_lines = 0;       // of the last operation to come
        std::uint32_t last_served = kNone;  // the last to leave
        Recency::Stamp looked_up = 0;       // when the last load to look its lines up began
    };

    void plan_global(MemoryOperation& operation, const Access& access);
    void plan_on_chip(MemoryOperation& operation, const Access& access);
    unsigned shared_wavefronts(const Instruction& instruction, const Access& access);

    bool repeats_last_load(const MemoryOperation& operation, const Queue& queue) const;
    void share_last_lines(Queue& queue);
    bool follow_last_load(MemoryOperation& operation, const Queue& queue);

    void step_pipeline(Cycle now);
    Cycle use_banks(Cycle now, const MemoryOperation& operation);
    void await_data(std::uint32_t operation);
    void step_copy_engine(Cycle now);
    void read_lines(Cycle now, std::uint32_t operation, Queue& queue);
    void join_misses(Line& line, unsigned sectors, std::uint32_t operation);
    bool is_awaiting(const Line& line, unsigned sectors) const;
    void read_missing(Cycle now, std::uint32_t operation, LineAccess access, Line* line, Traffic& traffic);
    void write_lines(Cycle now, std::uint32_t operation, Queue& queue);
    unsigned lacking_for(Line& line, const LineAccess& access);
    void blank(Line& line) { line.valid = line.fields = 0, cache_.note_loss(line); }
    Line& allocate(const CacheAccess& access);
    void fill(Line& line, std::uint32_t miss, unsigned sectors);
    void run_prefetcher(Cycle now, const MemoryOperation& operation, LineAccess access, bool hit);
    void write_line(Cycle now, const MemoryOperation& operation, LineAccess& access);
    std::uint32_t send(Cycle now, const MemoryOperation& operation, const LineAccess& access);
    void wait_for(std::uint32_t miss, std::uint32_t operation);
    void complete_if_done(Cycle now, std::uint32_t operation) {
        if (!operations_[operation].replies && !operations_[operation].queued) complete_in_turn(now, operation);
    }
    void complete_in_turn(Cycle now, std::uint32_t operation);
    void complete(std::uint32_t operation);
    std::uint32_t owner_of(Address line, Queue& queue) const {
        return allocations_.owner(line * kLineBytes, queue.last_owner);
    }
    bool can_send() const { return misses_.in_use() - copied_lines_ < miss_queue_; }
    bool can_look_up() const { return can_send() && !waiting_room_.is_full(); }
    bool can_copy() const { return copy_queue_ ? copied_lines_ < copy_queue_ : can_send(); }
    Cycle pipeline_ready() const;
    Cycle copy_engine_ready() const;

    MemoryClient& client_;
    const XorFold& number_of_;
    const Allocations& allocations_;
    Statistics* statistics_ = nullptr;
    Coalescer* coalescer_ = nullptr;
    std::vector<LineAccess>* coalesced_ = nullptr;
    unsigned sm_, miss_queue_, copy_queue_, shared_atomic_interval_, generic_interval_, narrow_store_cycles_,
        store_cycles_;
    Cycle l1_latency_, register_cycles_, late_load_burst_, overlap_cycles_, busy_line_cycles_, shared_latency_,
        cluster_latency_, fence_latency_, copy_latency_, l2_round_trip_;
    double copy_byte_cycles_, late_load_interval_;
    unsigned tagged_bytes_;  // or 0, where each tag has a line of its own
    bool cache_global_, ordered_misses_, drops_busy_lines_;
    WritePolicy write_policy_;

    TagBanks tag_banks_;
    Link link_;
    WriteMerger merger_;
    Cache<L1Sectors> cache_;
    LinePool pool_;
    BusyLines unsent_{256};                   // those with a store that has yet to leave the SM
    std::unique_ptr<Prefetcher> prefetcher_;  // or null
    std::vector<Address> wanted_;
    std::size_t look_ups_ = 0;  // in this window
    Pool<MemoryOperation> operations_;
    std::uint32_t newest_ = 0;
    Pool<Miss> misses_;
    Pool<Waiter> waiters_;
    WaitingRoom waiting_room_;
    std::pmr::vector<WarpState> warps_;

    std::pmr::vector<Queue> queues_;
    unsigned busy_queues_ = 0, turn_ = 0;  // a bit for each queue that is not empty, and the one being served
    Fifo<std::uint32_t> copies_;
    Fifo<Box> boxes_;
    Cycle pipeline_free_ = 0, banks_free_ = 0, head_began_ = 0;
    Cycle idle_banks_ = 0;  // cycles that the tags have lately taken beyond the banks
    Port late_loads_;       // those whose data has come, on their way through the banks
    bool head_started_ = false;
    unsigned head_lines_ = 0;  // that it has looked up
    Port backlog_;             // the pipeline's work, counted as it is issued
    Port copy_engine_;
    unsigned copied_lines_ = 0;  // in flight, if the copy engine has a queue of its own
    Cycle first_copy_latency_;
    std::uint32_t row_offset_ = 0;  // how far the copy engine is through the first row of the first box
    Cycle next_step_ = kNever, last_reply_ = 0;
};

}  // namespace engine
