#include "gpu.hpp"

#include <chrono>
#include <numeric>

namespace engine {
namespace {

constexpr std::chrono::milliseconds kProgressInterval{100};
constexpr Cycle kLongestWindow = 4096;             // keeps Ctrl-C prompt
constexpr unsigned kChunksAheadForEachThread = 4;  // so that most kernels are read at once, at their start
constexpr std::uint64_t kStepsToMakeAnSm = 50;
constexpr unsigned kManyThreads = 8;

// So that a thread's SMs are of few GPCs.
std::vector<unsigned> order_as_tasks(const Topology& topology, unsigned sms) {
    std::vector<unsigned> order(sms);
    std::iota(order.begin(), order.end(), 0u);
    const auto site = [&](unsigned sm) { return std::pair(topology.gpc_of(sm), sm); };
    std::sort(order.begin(), order.end(), [&](unsigned sm, unsigned other) { return site(sm) < site(other); });
    return order;
}

}  // namespace

Gpu::Gpu(Parameters arch, unsigned threads, Cycle run_ahead)
    : arch_(std::move(arch)),
      topology_(arch_),
      run_ahead_(run_ahead),
      reply_latency_(arch_.cycles("interconnect.latency")),
      kernel_pages_(std::min(threads, arch_.count("sm.count"))),
      sms_(arch_.count("sm.count"), &lasting_pages_),
      pages_of_(sms_.size()),
      sm_order_(order_as_tasks(topology_, sms_.size())),
      gpcs_(topology_.gpcs, GpcPort(arch_, topology_)),
      crew_(kernel_pages_.size(), Worker(topology_.gpcs, topology_.groups, Coalescer(arch_.count("shared.banks")))),
      relay_(crew_, sms_.size()) {
    for (Worker& worker : crew_.workers()) worker.has_few_sms = crew_.size() >= kManyThreads;
    groups_.reserve(topology_.groups);
    for (unsigned group = 0; group < topology_.groups; ++group)
        groups_.emplace_back(arch_, topology_, allocations_, group, lasting_pages_);
}

KernelOutcome Gpu::run(const Kernel& kernel, const ChunkSource& source, const Progress& progress,
                       const Preparation& prepare) {
    finish_uploads();
    begin_kernel(kernel);
    ReadAhead chunks(source, prepare, kChunksAheadForEachThread * (crew_.size() - 1), crew_.pool());
    Dispatcher dispatcher(
        arch_, topology_, kernel, [&](std::uint64_t) { return chunks.next(); },
        [&](unsigned sm, BlockLaunch block) { dispatching_->inboxes[sm].launches.push_back(std::move(block)); });
    // Samples over time, and the errors of running ahead, would depend on the windows, and so on the threads.
    const bool overlaps = crew_.size() >= kManyThreads && !kernel.over_time && !run_ahead_ && window_for(kernel) > 1;
    const Cycle launched = clock_, length = window_for(kernel);
    const Launch launch{kernel, dispatcher, chunks};
    clock_ += arch_.cycles("launch.latency");
    ActivityLog log;
    auto next_report = std::chrono::steady_clock::now() + kProgressInterval;
    Cycle next = dispatcher.begin(clock_);
    choose_sms(dispatcher.all_dispatched());
    while (next < kNever) {
        clock_ = std::max(clock_, next);
        if (clock_ + length > kLastCycle) throw InputError("it runs past the last cycle that can be simulated, 2^44");
        next = run_windows(launch, length, overlaps);
        if (kernel.over_time && log.is_due(clock_ - launched))
            log.add(clock_ - launched, activity_until(clock_, kernel.program, total_statistics(kernel, true)));
        if (const auto now = std::chrono::steady_clock::now(); now >= next_report) {
            progress(dispatcher.finished_blocks());
            next_report = now + kProgressInterval;
        }
    }
    if (!dispatcher.all_finished()) report_deadlock(clock_ - launched);

    Cycle end = dispatcher.last_finish();
    for (const auto& sm : sms_)
        if (sm) end = std::max(end, sm->last_reply());
    clock_ = end;
    KernelOutcome outcome{end - launched, total_statistics(kernel, false), take_policy_counts(), {}};
    outcome.activity = log.finish(end - launched, activity_until(end, kernel.program, outcome.statistics));
    crew_.run(used_sms_.size(), used_sms_.size() > 1, [&](unsigned task, Worker&) { sms_[used_sms_[task]].reset(); });
    return outcome;
}

Cycle Gpu::window_for(const Kernel& kernel) const {
    const Cycle round_trip = 2 * reply_latency_ + arch_.cycles("l2.latency") - arch_.cycles("l2.latency_spread");
    Cycle window = std::min({round_trip, arch_.cycles("launch.block_latency"), kLongestWindow});
    if (kernel.cluster_size > 1) window = std::min(window, arch_.cycles("sm.cluster_latency"));
    return window + run_ahead_;
}

void Gpu::begin_kernel(const Kernel& kernel) {
    if (kernel.warps_per_block > kMostWarpsInBlock ||
        kernel.warp_places > arch_.count("sm.sub_cores") * kPlacesPerSubCore)
        throw InputError("it does not fit: more warps than the sub-cores have places for");
    for (auto& sm : sms_) sm.reset();  // a kernel that failed leaves them
    for (Window& window : windows_) {
        window.senders.clear();
        window.inboxes.resize(sms_.size());
        for (Inbox& inbox : window.inboxes) inbox.clear();
    }
    dispatching_ = &window(next_window_ += 2);
    for (HugePages& pages : kernel_pages_) pages.rewind();
    for (GpcPort& gpc : gpcs_) gpc.begin_kernel();
    Statistics blank;
    blank.traffic.resize(allocations_.count());
    blank.executions.resize(kernel.program.instructions.size() + 1);  // a run can end after the last
    blank.instructions.resize(kernel.by_instruction ? kernel.program.instructions.size() : 0);
    take_policy_counts();  // those of the copies before it
    crew_.gather();
    crew_.run(crew_.size(), true, [&](unsigned thread, Worker&) {
        crew_.workers()[thread].statistics = blank;
        for (auto [group, end] = share_of(thread, crew_.size(), groups_.size()); group < end; ++group)
            groups_[group].begin_kernel(clock_, kernel.clock_share);
    });
}

void Gpu::choose_sms(bool all_blocks_are_placed) {
    used_sms_.clear();
    for (const unsigned sm : sm_order_)
        if (!all_blocks_are_placed || !dispatching_->inboxes[sm].empty()) used_sms_.push_back(sm);
    for (std::size_t task = 0; task < used_sms_.size(); ++task)
        pages_of_[used_sms_[task]] = &kernel_pages_[owner_of(task, crew_.size(), used_sms_.size())];
    latest_ = {kNever, kStepsToMakeAnSm * used_sms_.size()};
}

void Gpu::report_deadlock(Cycle cycles) const {
    std::string place;
    for (const auto& sm : sms_)
        if (sm && place.empty()) place = sm->describe_deadlock();
    throw InputError("deadlock within " + std::to_string(cycles) + " cycles " + place);
}

Statistics Gpu::total_statistics(const Kernel& kernel, bool is_under_way) {
    const std::vector<Worker>& workers = crew_.workers();
    Statistics total = workers[0].statistics;
    crew_.run(crew_.size(), true, [&](unsigned thread, Worker&) {
        for (auto worker = workers.begin() + 1; worker != workers.end(); ++worker) {
            const auto add_share = [&](auto& totals, const auto& parts) {
                for (auto [index, end] = share_of(thread, crew_.size(), parts.size()); index < end; ++index)
                    add_to(totals[index], parts[index]);
            };
            const Statistics& part = worker->statistics;
            if (thread == 0) add_to(total.counters, part.counters);
            add_share(total.traffic, part.traffic);
            add_share(total.executions, part.executions);
            add_share(total.instructions, part.instructions);
        }
    });
    for (const auto& sm : sms_)
        if (is_under_way && sm) sm->leave_out_unissued(total);
    Executions running;
    for (const Instruction& instruction : kernel.program.instructions) {
        Executions& own = total.executions[instruction.index];
        add_to(running, own);
        own = instruction.skipped ? Executions{} : running;
    }
    return total;
}

Activity Gpu::activity_until(Cycle now, const Program& program, const Statistics& total) const {
    std::array<std::uint64_t, kUnitNames.size()> cycles{};
    std::uint64_t issued = 0, dram_bytes = 0;
    for (const Traffic& traffic : total.traffic) dram_bytes += traffic.dram_read_bytes + traffic.dram_write_bytes;
    for (const Instruction& instruction : program.instructions) {
        const std::uint64_t warps = total.executions[instruction.index].warps;
        cycles[static_cast<std::size_t>(instruction.unit)] += warps * program.work[instruction.index].busy_cycles;
        issued += warps;
    }
    Activity activity;
    activity["issue"].total = static_cast<double>(issued);
    activity["dram"].total = static_cast<double>(dram_bytes);
    activity["shared_memory"].total = static_cast<double>(total.counters.shared_cycles);
    for (std::size_t unit = 1; unit < cycles.size(); ++unit)
        activity[kUnitNames[unit]].total = static_cast<double>(cycles[unit]);
    for (const auto& sm : sms_)
        if (sm) sm->add_activity(now, activity);
    for (const GpcPort& gpc : gpcs_) gpc.add_activity(now, activity);
    for (const MemoryGroup& group : groups_) group.add_activity(now, activity);
    return activity;
}

NamedCounts Gpu::take_policy_counts() {
    NamedCounts counts;
    for (auto& sm : sms_)
        if (sm) sm->take_counts(counts);
    for (MemoryGroup& group : groups_) group.take_counts(counts);
    return counts;
}

}  // namespace engine
