#include "gpu.hpp"

#include <chrono>

namespace engine {
namespace {

constexpr std::chrono::milliseconds kProgressInterval{100};
constexpr Cycle kLongestWindow = 4096;  // keeps Ctrl-C prompt
constexpr std::size_t kLookAhead = 4;
constexpr std::uint64_t kStepsWorthSharing = 200;

}  // namespace

Gpu::Gpu(Parameters arch, unsigned threads, Cycle run_ahead)
    : arch_(std::move(arch)),
      topology_(arch_),
      run_ahead_(run_ahead),
      reply_latency_(arch_.cycles("interconnect.latency")),
      kernel_pages_(std::min(threads, arch_.count("sm.count"))),
      sms_(arch_.count("sm.count"), &lasting_pages_),
      crew_(kernel_pages_.size(), Worker(topology_.gpcs, topology_.groups, Coalescer(arch_.count("shared.banks")))) {
    groups_.reserve(topology_.groups);
    for (unsigned group = 0; group < topology_.groups; ++group)
        groups_.emplace_back(arch_, topology_, allocations_, group, lasting_pages_);
}

KernelOutcome Gpu::run(const Kernel& kernel, const ChunkSource& source, const Progress& progress) {
    finish_uploads();
    begin_kernel(kernel);
    ReadAhead chunks(source, static_cast<unsigned>(crew_.workers().size()) / 2);
    Dispatcher dispatcher(
        arch_, topology_, kernel, [&](std::uint64_t) { return chunks.next(); },
        [&](unsigned sm, BlockLaunch launch) { launches_[sm].push_back(std::move(launch)); });
    const Cycle launched = clock_, window = window_for(kernel);
    clock_ += arch_.cycles("launch.latency");
    ActivityLog log;
    auto next_report = std::chrono::steady_clock::now() + kProgressInterval;
    for (Cycle next = dispatcher.begin(clock_); next < kNever;) {
        clock_ = std::max(clock_, next) + window;
        if (clock_ > kLastCycle) throw InputError("it runs past the last cycle that can be simulated, 2^44");
        next = run_window(clock_, dispatcher, chunks, kernel);
        if (kernel.over_time && log.is_due(clock_ - launched))
            log.add(clock_ - launched, activity_until(clock_, kernel.program));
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
    KernelOutcome outcome{end - launched, total_statistics(), take_policy_counts(),
                          log.finish(end - launched, activity_until(end, kernel.program))};
    crew_.run(sms_.size(), kernel.blocks > 1, [&](unsigned sm, Worker&) { sms_[sm].reset(); });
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
    launches_.assign(sms_.size(), {});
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
Cycle Gpu::run_window(Cycle end, Dispatcher& dispatcher, ReadAhead& chunks, const Kernel& kernel) {
    const auto sms = static_cast<unsigned>(sms_.size());
    crew_.run(topology_.gpcs, busy_, [&](unsigned gpc, Worker& worker) { run_gpc(gpc, end, worker); });
    crew_.run(sms, busy_, [&](unsigned sm, Worker& worker) {
        chunks.decompress_one();
        run_sm(sm, end, kernel, worker);
    });
    crew_.run(1 + topology_.groups, busy_, [&](unsigned task, Worker& worker) {
        if (task) return run_group(task - 1, worker);
        chunks.tidy();
        worker.next_event = std::min(worker.next_event, pass_on_news(end, dispatcher));
    });
    crew_.turn_around();

    Cycle next = kNever;
    std::uint64_t steps = 0;
    for (Worker& worker : crew_.workers()) {
        next = std::min(next, std::exchange(worker.next_event, kNever));
        steps += std::exchange(worker.steps, 0);
    }
    busy_ = steps >= kStepsWorthSharing;
    return next;
}

// Signals and new blocks. Returns the time of the next.
Cycle Gpu::pass_on_news(Cycle end, Dispatcher& dispatcher) {
    Cycle next = kNever;
    for (Worker& worker : crew_.workers()) {
        dispatcher.on_finished(std::exchange(worker.finished_blocks, 0), worker.last_finish);
        for (const Vacancy& vacancy : worker.vacancies) dispatcher.on_vacancy(vacancy);
        for (const Signal& signal : worker.signals) {
            sms_[signal.to_sm]->deliver(signal);
            next = std::min(next, signal.time);
        }
        worker.vacancies.clear();
        worker.signals.clear();
    }
    return std::min(next, dispatcher.dispatch(end));
}

void Gpu::run_gpc(unsigned gpc, Cycle end, Worker& worker) {
    for (Worker& sender : crew_.workers()) {
        std::vector<Reply>& replies = sender.replies.to(gpc);
        if (replies.empty()) continue;
        prefetch(replies);
        for (const Reply& reply : replies) gpcs_[gpc].accept(reply);
        replies.clear();
    }
    const Cycle next = gpcs_[gpc].forward(end, [&](const Reply& reply) { sms_[reply.sm]->deliver(reply); });
    worker.next_event = std::min(worker.next_event, next);
}

void Gpu::run_sm(unsigned sm, Cycle end, const Kernel& kernel, Worker& worker) {
    if (!launches_[sm].empty()) {
        HugePages& pages = kernel_pages_[sm * kernel_pages_.size() / sms_.size()];
        if (!sms_[sm]) sms_[sm].emplace(arch_, topology_, allocations_, kernel, sm, pages);
        for (BlockLaunch& launch : launches_[sm]) sms_[sm]->launch(std::move(launch));
        launches_[sm].clear();
    }
    if (const unsigned next = crew_.after(sm); next < sms_.size()) prefetch_whole(sms_[next]);
    if (sms_[sm]) sms_[sm]->run(end, worker);
}

void Gpu::run_group(unsigned group, Worker& worker) {
    // By time, then by SM. One SM's requests lie in one box, in order, and stay so.
    std::vector<Arrival>& arrivals = worker.arrivals;
    arrivals.clear();
    for (Worker& sender : crew_.workers())
        for (const Request& request : sender.requests.to(group))
            arrivals.push_back({request.arrives * static_cast<Cycle>(sms_.size()) + request.sm, &request});
    if (arrivals.empty()) return;
    MemoryGroup& memory = groups_[group];
    memory.prefetch_state();
    worker.sort_arrivals(arrivals, [](const Arrival& arrival) { return arrival.order; });

    std::array<MemoryGroup::Place, 4 * kLookAhead> places;
    const auto place = [&](std::size_t index) -> MemoryGroup::Place& { return places[index % places.size()]; };
    for (std::size_t first = 0; first < arrivals.size() + 2 * kLookAhead; ++first) {
        const std::size_t closer = first - kLookAhead, due = closer - kLookAhead;  // these wrap around at first
        if (first < arrivals.size()) place(first) = memory.look_ahead(*arrivals[first].request);
        if (closer < arrivals.size()) memory.look_closer(*arrivals[closer].request, place(closer));
        if (due >= arrivals.size()) continue;
        Reply reply = memory.serve(*arrivals[due].request, place(due), worker.statistics);
        reply.arrives += reply_latency_;
        prefetch_beyond(&worker.replies.to(topology_.gpc_of(reply.sm)).emplace_back(reply));
        worker.next_event = std::min(worker.next_event, reply.arrives);
    }
    worker.steps += worker.arrivals.size();
    for (Worker& sender : crew_.workers())
        if (!sender.requests.to(group).empty()) sender.requests.to(group).clear();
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

Activity Gpu::activity_until(Cycle now, const Program& program) const {
    std::array<std::uint64_t, kUnitNames.size()> cycles{};
    std::uint64_t issued = 0, shared_cycles = 0, dram_bytes = 0;
    for (const Worker& worker : crew_.workers()) {
        shared_cycles += worker.statistics.counters.shared_cycles;
        for (const Traffic& traffic : worker.statistics.traffic)
            dram_bytes += traffic.dram_read_bytes + traffic.dram_write_bytes;
        for (const Instruction& instruction : program.instructions) {
            const std::uint64_t warps = worker.statistics.executions[instruction.index].warps;
            cycles[static_cast<std::size_t>(instruction.unit)] += warps * program.work[instruction.index].busy_cycles;
            issued += warps;
        }
    }
    Activity activity;
    activity["issue"].total = static_cast<double>(issued);
    activity["dram"].total = static_cast<double>(dram_bytes);
    activity["shared_memory"].total = static_cast<double>(shared_cycles);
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
