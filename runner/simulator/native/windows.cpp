// The tasks of a window. Each reads only what earlier stages posted, so those of a stage can run in any order.
#include "gpu.hpp"

namespace engine {
namespace {

constexpr std::size_t kLookAhead = 4;

// In a window. With less, handing out the tasks takes longer than doing them.
constexpr std::uint64_t kRequestsWorthSharing = 50, kRepliesWorthSharing = 200, kWorkWorthSharing = 30;
constexpr std::uint64_t kWorkWorthOverlapping = 2500;
constexpr unsigned kQuietWindows = 4;     // in a row, after which overlapping ends
constexpr Cycle kLongestOverlap = 16384;  // keeps Ctrl-C prompt

}  // namespace

Gpu::Window& Gpu::begin_window(std::uint64_t number, Cycle length, bool overlaps) {
    Window& begun = window(number);
    begun.number = number, begun.end = clock_ += length, begun.overlaps = overlaps;
    return begun;
}

// This and the next two return the time of the next event.
Cycle Gpu::run_windows(const Launch& launch, Cycle length, bool may_overlap) {
    if (may_overlap && latest_.work() >= kWorkWorthOverlapping) return run_overlapping_windows(launch, length / 2);
    return run_window(launch, length);
}

Cycle Gpu::run_window(const Launch& launch, Cycle length) {
    Window& only = begin_window(std::exchange(next_window_, next_window_ + 2), length, false);
    const auto run = [&](Stage stage, bool worth_sharing) {
        crew_.run(task_counts()[stage], worth_sharing,
                  [&](unsigned task, Worker& worker) { run_task(launch, only, stage, task, worker); });
        end_stage(only, stage);
    };
    run(kGpcs, latest_.requests >= kRepliesWorthSharing);
    run(kSms, used_sms_.size() > 1 && latest_.work() >= kWorkWorthSharing);
    run(kMemory, only.outlook.requests >= kRequestsWorthSharing);
    crew_.turn_around();
    return next_event(latest_ = only.outlook);
}

// The last is empty. It takes in the mail of the last but two, so that only one window's is left, as usual.
Cycle Gpu::run_overlapping_windows(const Launch& launch, Cycle length) {
    const std::uint64_t first = next_window_;
    unsigned quiet = 0;
    const auto begin = [&](unsigned index, bool is_last) {
        if (index >= 2) {
            const Outlook& known = window(first + index).outlook;
            quiet = known.work() >= kWorkWorthOverlapping / 2 ? 0 : quiet + 1;
            is_last |= quiet == kQuietWindows || known.next_event == kNever || index * length >= kLongestOverlap;
        }
        next_window_ = begin_window(first + index, is_last ? 0 : length, true).number + 1;
        return is_last;
    };
    const auto run = [&](unsigned index, Stage stage, unsigned task, Worker& worker) {
        run_task(launch, window(first + index), stage, task, worker);
    };
    relay_.run(task_counts(),
               {begin, run, [&](unsigned index, Stage stage) { end_stage(window(first + index), stage); }});
    latest_ = windows_[0].outlook;
    latest_.include(windows_[1].outlook);
    return next_event(latest_);
}

Cycle Gpu::next_event(Outlook outlook) const {
    for (const GpcPort& gpc : gpcs_) outlook.expect(gpc.next_arrival());
    return outlook.next_event;
}

TaskCounts Gpu::task_counts() const {
    return {topology_.gpcs, static_cast<unsigned>(used_sms_.size()), 1 + topology_.groups};
}

void Gpu::run_task(const Launch& launch, Window& window, Stage stage, unsigned task, Worker& worker) {
    if (stage == kGpcs) return run_gpc(task, window);
    worker.join(window.number);
    if (stage == kMemory) return task ? run_group(task - 1, window, worker) : pass_on_news(launch, window, worker);
    if (const unsigned next = crew_.after(task); next < used_sms_.size()) {
        prefetch(&window.inboxes[used_sms_[next]]);
        if (!worker.has_few_sms) prefetch(&sms_[used_sms_[next]], 1);
    }
    run_sm(used_sms_[task], launch.kernel, window, worker);
}

void Gpu::end_stage(Window& window, Stage stage) {
    if (stage == kGpcs) return;
    window.senders.clear(), window.outlook = {};
    for (const Worker& worker : crew_.workers()) prefetch(&worker.outboxes[window.number % 2].window);
    for (const Worker& worker : crew_.workers())
        if (const Outbox& outbox = worker.outboxes[window.number % 2]; outbox.window == window.number)
            window.senders.push_back(&outbox), window.outlook.include(outbox.outlook);
}

void Gpu::run_gpc(unsigned gpc, Window& window) {
    const auto from = [&](const Outbox* sender) -> auto& { return sender->replies.to(gpc); };
    prefetch_lists(window.senders, from);
    for (const Outbox* sender : window.senders)
        for (const Reply& reply : from(sender)) gpcs_[gpc].accept(reply);
    if (!window.overlaps) return gpcs_[gpc].forward(window.end, [&](Reply reply) { sms_[reply.sm]->deliver(reply); });
    // The SMs may still be running through the window before.
    for (const unsigned sm : used_sms_)
        if (topology_.gpc_of(sm) == gpc) prefetch_to_write(&window.inboxes[sm]);
    gpcs_[gpc].forward(window.end,
                       [&](Reply reply) { prefetch_beyond(&window.inboxes[reply.sm].replies.emplace_back(reply)); });
}

void Gpu::run_sm(unsigned id, const Kernel& kernel, Window& window, Worker& worker) {
    std::optional<Sm>& sm = sms_[id];
    if (Inbox& inbox = window.inboxes[id]; !inbox.empty()) {
        if (!sm) sm.emplace(arch_, topology_, allocations_, kernel, id, *pages_of_[id]);
        for (const Reply& reply : inbox.replies) sm->deliver(reply);
        for (BlockLaunch& launch : inbox.launches) sm->launch(std::move(launch));
        for (const Signal& signal : inbox.signals) sm->deliver(signal);
        inbox.clear();
    }
    if (sm) sm->run(window.end, worker);
}

void Gpu::run_group(unsigned group, const Window& window, Worker& worker) {
    // By time, then by SM. One SM's requests lie in one box, in order, and stay so.
    const auto from = [&](const Outbox* sender) -> auto& { return sender->requests.to(group); };
    std::vector<Arrival>& arrivals = worker.arrivals;
    arrivals.clear();
    const auto sms = static_cast<Cycle>(sms_.size());
    prefetch_lists(window.senders, from);
    for (const Outbox* sender : window.senders)
        for (const Request& request : from(sender)) arrivals.emplace_back(request.arrives * sms + request.sm, &request);
    if (arrivals.empty()) return;
    MemoryGroup& memory = groups_[group];
    memory.prefetch_state();
    worker.sort_arrivals(arrivals, [](const Arrival& arrival) { return arrival.order; });

    Outbox& outbox = worker.outbox();
    std::array<MemoryGroup::Place, 4 * kLookAhead> places;
    const auto place = [&](std::size_t index) -> MemoryGroup::Place& { return places[index % places.size()]; };
    for (std::size_t first = 0; first < arrivals.size() + 2 * kLookAhead; ++first) {
        const std::size_t closer = first - kLookAhead, due = closer - kLookAhead;  // these wrap around at first
        if (first < arrivals.size()) place(first) = memory.look_ahead(*arrivals[first].request);
        if (closer < arrivals.size()) memory.look_closer(*arrivals[closer].request, place(closer));
        if (due >= arrivals.size()) continue;
        Reply reply = memory.serve(*arrivals[due].request, place(due), worker.statistics);
        reply.arrives += reply_latency_;
        prefetch_beyond(&outbox.replies.to(topology_.gpc_of(reply.sm)).emplace_back(reply));
        outbox.outlook.expect(reply.arrives);
    }
}

// Signals and new blocks.
void Gpu::pass_on_news(const Launch& launch, Window& window, Worker& worker) {
    Outlook& outlook = worker.outbox().outlook;
    launch.chunks.tidy();
    for (const Outbox* sender : window.senders) prefetch(&sender->news);
    for (const Outbox* sender : window.senders) {
        const News& news = sender->news;
        launch.dispatcher.on_finished(news.finished_blocks, news.last_finish);
        for (const Vacancy& vacancy : news.vacancies) launch.dispatcher.on_vacancy(vacancy);
        for (const Signal& signal : news.signals) {
            window.inboxes[signal.to_sm].signals.push_back(signal);
            outlook.expect(signal.time);
        }
    }
    if (4 * launch.dispatcher.finished_blocks() >= 3 * launch.kernel.blocks) launch.chunks.stop_preparing();
    dispatching_ = &window;
    outlook.expect(launch.dispatcher.dispatch(window.end));
}

}  // namespace engine
