// The whole GPU, and the loop that moves it through time.
//
// Nothing that an SM does can come back to it, or reach another SM, in less than a window: a trip to
// L2 and back, the start of a new block, or a signal within a cluster. So a window has two rounds of
// tasks that share nothing. The SMs run through it, once their GPC has passed on the replies that are due. Then the
// memory groups answer what the SMs sent, while the dispatcher hands out blocks.
//
// Many threads would wait long at the end of each round. They take windows of half the length instead, so that
// the second round of one can overlap the first of the next. The results are the same.
#pragma once

#include <optional>

#include "agenda.hpp"
#include "crew.hpp"
#include "dispatcher.hpp"
#include "gpc.hpp"
#include "l2.hpp"
#include "read_ahead.hpp"
#include "sm.hpp"

namespace engine {

struct KernelOutcome {
    Cycle cycles = 0;
    Statistics statistics;
    NamedCounts policy_counts;
    ActivityLog::Samples activity;
};

class Gpu {
public:
    using Progress = std::function<void(std::uint64_t finished_blocks)>;  // may throw, to stop the run

    // With `run_ahead`, windows are that much longer, and news from elsewhere can be that much late.
    Gpu(Parameters arch, unsigned threads, Cycle run_ahead);
    Gpu(const Gpu&) = delete;

    std::uint32_t allocate(Address address, std::uint64_t size);
    std::uint64_t copy(Address address, std::uint64_t size, CopyKind kind);  // returns the bytes that DRAM moves
    void warm(const Footprint& footprint, std::size_t last_lines);
    void flush();
    KernelOutcome run(const Kernel& kernel, const ChunkSource& source, const Progress& progress,
                      const Preparation& prepare);

private:
    struct Lines {
        Address first, end;

        Address size() const { return end - first; }
    };

    struct Round {
        const Kernel& kernel;
        Dispatcher& dispatcher;
        ReadAhead& chunks;
        Cycle end, known_until;  // to which the SMs run, and to which they had run when they posted their news
    };

    struct alignas(64) Inbox {
        std::vector<BlockLaunch> launches;
        std::vector<Signal> signals;

        void clear() { launches.clear(), signals.clear(); }
    };

    void finish_uploads();
    std::uint64_t copy_lines(Lines lines, CopyKind kind);
    Cycle window_for(const Kernel& kernel) const;
    void begin_kernel(const Kernel& kernel);
    Cycle run_window(const Round& round, bool overlaps);
    Outlook run_round(const Agenda& agenda, const Round& round);
    void pass_on_news(const Round& round, Worker& worker);
    void run_gpc(unsigned gpc, Cycle end, Worker& worker);
    void run_sm(unsigned sm, const Round& round, Worker& worker);
    void run_group(unsigned group, Worker& worker);
    [[noreturn]] void report_deadlock(Cycle cycles) const;
    Statistics total_statistics() const;
    Activity activity_until(Cycle now, const Program& program, const Statistics& total) const;
    NamedCounts take_policy_counts();

    template <class ItemAt, class Visit>
    void visit_by_group(std::size_t count, ItemAt item_at, Visit visit);

    const Parameters arch_;
    const Topology topology_;
    const Cycle run_ahead_, reply_latency_;
    Allocations allocations_;
    HugePages lasting_pages_;
    std::vector<HugePages> kernel_pages_;  // for each thread's share of the SMs, so that threads seldom meet there
    std::vector<MemoryGroup> groups_;
    Fifo<Lines> uploads_;
    Address uploaded_lines_ = 0;
    std::pmr::vector<std::optional<Sm>> sms_;    // empty until an SM gets its first block
    std::vector<HugePages*> pages_of_;           // by SM
    std::array<std::vector<Inbox>, 2> inboxes_;  // of even and odd rounds, by SM
    std::vector<GpcPort> gpcs_;
    std::vector<OnceARound> gpc_steps_;
    Crew crew_;
    const Agenda sm_tasks_, memory_tasks_, all_tasks_;
    alignas(64) std::uint64_t round_ = 0;
    Cycle clock_ = 0;
    bool busy_ = false;  // whether the last window held enough work to be worth sharing
};

}  // namespace engine
