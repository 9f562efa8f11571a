#include "gpu.hpp"

#include <chrono>

namespace engine {
namespace {

constexpr std::chrono::milliseconds kProgressInterval{100};
constexpr Cycle kLongestWindow = 4096;  // keeps Ctrl-C prompt
constexpr std::uint64_t kStepsWorthSharing = 50;
constexpr unsigned kChunksAheadForEachThread = 4;  // so that most kernels are read at once, at their start
constexpr unsigned kManyThreads = 8;

}  // namespace

Gpu::Gpu(Parameters arch, unsigned threads, Cycle run_ahead)
    : arch_(std::move(arch)),
      topology_(arch_),
      run_ahead_(run_ahead),
      reply_latency_(arch_.cycles("interconnect.latency")),
      kernel_pages_(std::min(threads, arch_.count("sm.count"))),
      sms_(arch_.count("sm.count"), &lasting_pages_),
      pages_of_(sms_.size()),
      gpc_steps_(topology_.gpcs),
      crew_(kernel_pages_.size(), Worker(topology_.gpcs, topology_.groups, Coalescer(arch_.count("shared.banks")))),
      sm_tasks_(agenda_of(topology_, sms_.size(), 0, crew_.size())),
      memory_tasks_(agenda_of(topology_, 0, topology_.groups, crew_.size())),
      all_tasks_(agenda_of(topology_, sms_.size(), topology_.groups, crew_.size())) {
    for (std::size_t place = 0; place < sm_tasks_.size(); ++place)
        if (sm_tasks_[place].kind == Task::Kind::Sm)
            pages_of_[sm_tasks_[place].index] = &kernel_pages_[place * crew_.size() / sm_tasks_.size()];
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
        [&](unsigned sm, BlockLaunch launch) { inboxes_[round_ % 2][sm].launches.push_back(std::move(launch)); });
    // Samples over time, and the errors of running ahead, would depend on the windows, and so on the threads.
    const bool overlaps = crew_.size() >= kManyThreads && !kernel.over_time && !run_ahead_ && window_for(kernel) > 1;
    const Cycle launched = clock_, window = window_for(kernel) >> overlaps;
    clock_ += arch_.cycles("launch.latency");
    ActivityLog log;
    auto next_report = std::chrono::steady_clock::now() + kProgressInterval;
    for (Cycle next = dispatcher.begin(clock_); next < kNever;) {
        const Cycle before = std::exchange(clock_, std::max(clock_, next) + window);
        if (clock_ > kLastCycle) throw InputError("it runs past the last cycle that can be simulated, 2^44");
        next = run_window({kernel, dispatcher, chunks, clock_, overlaps ? before : clock_}, overlaps);
        if (kernel.over_time && log.is_due(clock_ - launched))
            log.add(clock_ - launched, activity_until(clock_, kernel.program, total_statistics()));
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
    KernelOutcome outcome{end - launched, total_statistics(), take_policy_counts(), {}};
    outcome.activity = log.finish(end - launched, activity_until(end, kernel.program, outcome.statistics));
    crew_.run(sm_tasks_.size(), kernel.blocks > 1, [&](unsigned place, Worker&) {
        if (sm_tasks_[place].kind == Task::Kind::Sm) sms_[sm_tasks_[place].index].reset();
    });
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
    for (std::vector<Inbox>& inboxes : inboxes_) {
        inboxes.resize(sms_.size());
        for (Inbox& inbox : inboxes) inbox.clear();
    }
    for (HugePages& pages : kernel_pages_) pages.rewind();
    gpcs_.assign(topology_.gpcs, GpcPort(arch_, topology_));
    Statistics blank;
    blank.traffic.resize(allocations_.count());
    blank.executions.resize(kernel.program.instructions.size());
    blank.instructions.resize(kernel.by_instruction ? kernel.program.instructions.size() : 0);
    for (Worker& worker : crew_.workers()) worker.begin_kernel(blank);
    crew_.gather();
    take_policy_counts();  // those of the copies before it
    for (MemoryGroup& group : groups_) group.begin_kernel(clock_, kernel.clock_share);
    busy_ = true;
}

// Returns the time of the next event.
Cycle Gpu::run_window(const Round& round, bool overlaps) {
    Outlook outlook = run_round(overlaps ? all_tasks_ : sm_tasks_, round);
    if (!overlaps) outlook.include(run_round(memory_tasks_, round));
    crew_.turn_around();
    busy_ = outlook.steps >= kStepsWorthSharing;
    return overlaps && outlook.has_posted ? round.end : outlook.next_event;
}

void Gpu::report_deadlock(Cycle cycles) const {
    std::string place;
    for (const auto& sm : sms_)
        if (sm && place.empty()) place = sm->describe_deadlock();
    throw InputError("deadlock within " + std::to_string(cycles) + " cycles " + place);
}

Statistics Gpu::total_statistics() const {
    const std::vector<Worker>& workers = crew_.workers();
    Statistics total = workers[0].statistics;
    for (auto worker = workers.begin() + 1; worker != workers.end(); ++worker) {
        const Statistics& part = worker->statistics;
        add_to(total.counters, part.counters);
        add_to(total.traffic, part.traffic);
        add_to(total.executions, part.executions);
        add_to(total.instructions, part.instructions);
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
