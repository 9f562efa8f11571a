// The whole GPU, and the loop that moves it through time.
//
// Nothing that an SM does can come back to it, or reach another SM, in less than a window: a trip to
// L2 and back, the start of a new block, or a signal within a cluster. So a window has three stages, each of
// tasks that share nothing. The GPCs pass on the replies that are due, and the SMs run through it. Then the
// memory groups answer what the SMs sent, while the dispatcher hands out blocks.
//
// Many threads would wait long at the end of each stage. They take windows of half the length instead, two of
// which can be under way at once (relay.hpp). The results are the same.
#pragma once

#include <optional>

#include "crew.hpp"
#include "dispatcher.hpp"
#include "gpc.hpp"
#include "l2.hpp"
#include "read_ahead.hpp"
#include "relay.hpp"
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

    struct Launch {
        const Kernel& kernel;
        Dispatcher& dispatcher;
        ReadAhead& chunks;
    };

    struct alignas(64) Inbox {
        std::vector<Reply> replies;
        std::vector<BlockLaunch> launches;
        std::vector<Signal> signals;

        bool empty() const { return replies.empty() && launches.empty() && signals.empty(); }
        void clear() { replies.clear(), launches.clear(), signals.clear(); }
    };

    // A window gets what was posted two numbers before it. So windows that do not overlap count in twos.
    struct alignas(64) Window {
        std::uint64_t number = 0;
        Cycle end = 0;
        bool overlaps = false;
        std::vector<Inbox> inboxes;          // by SM
        std::vector<const Outbox*> senders;  // those that its tasks have used so far
        Outlook outlook;
    };

    void finish_uploads();
    std::uint64_t copy_lines(Lines lines, CopyKind kind);
    Cycle window_for(const Kernel& kernel) const;
    void begin_kernel(const Kernel& kernel);
    void choose_sms(bool all_blocks_are_placed);
    Window& window(std::uint64_t number) { return windows_[number % 2]; }
    Window& begin_window(std::uint64_t number, Cycle length, bool overlaps);
    Cycle run_windows(const Launch& launch, Cycle length, bool may_overlap);
    Cycle run_window(const Launch& launch, Cycle length);
    Cycle run_overlapping_windows(const Launch& launch, Cycle length);
    Cycle next_event(Outlook outlook) const;
    TaskCounts task_counts() const;
    void run_task(const Launch& launch, Window& window, Stage stage, unsigned task, Worker& worker);
    void end_stage(Window& window, Stage stage);
    void run_gpc(unsigned gpc, Window& window);
    void run_sm(unsigned id, const Kernel& kernel, Window& window, Worker& worker);
    void run_group(unsigned group, const Window& window, Worker& worker);
    void pass_on_news(const Launch& launch, Window& window, Worker& worker);
    [[noreturn]] void report_deadlock(Cycle cycles) const;
    Statistics total_statistics(const Kernel& kernel, bool is_under_way);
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
    std::pmr::vector<std::optional<Sm>> sms_;  // empty until an SM gets its first block
    std::vector<HugePages*> pages_of_;         // by SM
    const std::vector<unsigned> sm_order_;
    std::vector<unsigned> used_sms_;  // those of them that this kernel may use: one for each task
    std::vector<GpcPort> gpcs_;
    Crew crew_;
    Relay relay_;
    std::array<Window, 2> windows_;
    Window* dispatching_ = nullptr;  // whose inboxes get new blocks
    alignas(64) std::uint64_t next_window_ = 1;
    Cycle clock_ = 0;
    Outlook latest_;  // of the last window, whose work says how to share the next
};

}  // namespace engine
