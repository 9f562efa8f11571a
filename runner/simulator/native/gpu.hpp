// The whole GPU, and the loop that moves it through time.
//
// Nothing that an SM does can come back to it, or reach another SM, in less than a window: a trip to
// L2 and back, the start of a new block, or a signal within a cluster. So a window has three steps,
// each of tasks that share nothing: the GPCs pass on the replies that are due, the SMs run through the
// window, and the memory groups answer what the SMs sent in it while the dispatcher hands out blocks.
#pragma once

#include <optional>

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
    KernelOutcome run(const Kernel& kernel, const ChunkSource& source, const Progress& progress);

private:
    struct Lines {
        Address first, end;

        Address size() const { return end - first; }
    };

    void finish_uploads();
    std::uint64_t copy_lines(Lines lines, CopyKind kind);
    Cycle window_for(const Kernel& kernel) const;
    void begin_kernel(const Kernel& kernel);
    Cycle run_window(Cycle end, Dispatcher& dispatcher, ReadAhead& chunks, const Kernel& kernel);
    Cycle pass_on_news(Cycle end, Dispatcher& dispatcher);
    void run_gpc(unsigned gpc, Cycle end, Worker& worker);
    void run_sm(unsigned sm, Cycle end, const Kernel& kernel, Worker& worker);
    void run_group(unsigned group, Worker& worker);
    [[noreturn]] void report_deadlock(Cycle cycles) const;
    Statistics total_statistics() const;
    Activity activity_until(Cycle now, const Program& program) const;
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
    std::pmr::vector<std::optional<Sm>> sms_;         // empty until an SM gets its first block
    std::vector<std::vector<BlockLaunch>> launches_;  // by SM, until its own thread takes them
    std::vector<GpcPort> gpcs_;
    Crew crew_;
    Cycle clock_ = 0;
    bool busy_ = false;  // whether the last window held enough work to be worth sharing
};

}  // namespace engine
