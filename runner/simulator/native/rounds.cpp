// One round of tasks. Each reads only what was posted in the round before, so they can run in any order.
#include "gpu.hpp"

namespace engine {
namespace {

constexpr std::size_t kLookAhead = 4;

}  // namespace

Outlook Gpu::run_round(const Agenda& agenda, const Round& round) {
    ++round_;
    const auto run = [&](unsigned place, Worker& worker) {
        worker.join(round_);
        switch (const unsigned index = agenda[place].index; agenda[place].kind) {
            case Task::Kind::News: return pass_on_news(round, worker);
            case Task::Kind::Gpc: return run_gpc(index, round.end, worker);
            case Task::Kind::Group: return run_group(index, worker);
            case Task::Kind::Sm:
                run_gpc(topology_.gpc_of(index), round.end, worker);
                if (const unsigned next = crew_.after(place);
                    next < agenda.size() && agenda[next].kind == Task::Kind::Sm)
                    prefetch_whole(sms_[agenda[next].index]);
                return run_sm(index, round, worker);
        }
    };
    crew_.run(agenda.size(), busy_, run, [&](unsigned place) { return agenda[place].rank(); });

    Outlook outlook;
    for (Worker& worker : crew_.workers()) prefetch(&worker.outlook);
    for (Worker& worker : crew_.workers()) {
        worker.join(round_);
        outlook.include(worker.outlook);
    }
    return outlook;
}

// Signals and new blocks.
void Gpu::pass_on_news(const Round& round, Worker& worker) {
    round.chunks.tidy();
    for (const Worker& sender : crew_.workers()) prefetch(&sender.posted_before(round_).news);
    for (const Worker& sender : crew_.workers()) {
        const News& news = sender.posted_before(round_).news;
        round.dispatcher.on_finished(news.finished_blocks, news.last_finish);
        for (const Vacancy& vacancy : news.vacancies) round.dispatcher.on_vacancy(vacancy);
        for (const Signal& signal : news.signals) {
            inboxes_[round_ % 2][signal.to_sm].signals.push_back(signal);
            worker.outlook.expect(signal.time);
        }
    }
    worker.outlook.expect(round.dispatcher.dispatch(round.known_until));
}

void Gpu::run_gpc(unsigned gpc, Cycle end, Worker& worker) {
    gpc_steps_[gpc].ensure(round_, [&] {
        const auto from = [&](const Worker& sender) -> auto& { return sender.posted_before(round_).replies.to(gpc); };
        prefetch_lists(crew_.workers(), from);
        for (const Worker& sender : crew_.workers())
            for (const Reply& reply : from(sender)) gpcs_[gpc].accept(reply);
        worker.outlook.expect(gpcs_[gpc].forward(end, [&](const Reply& reply) { sms_[reply.sm]->deliver(reply); }));
    });
}

void Gpu::run_sm(unsigned sm, const Round& round, Worker& worker) {
    if (Inbox& inbox = inboxes_[(round_ - 1) % 2][sm]; !inbox.launches.empty() || !inbox.signals.empty()) {
        if (!sms_[sm]) sms_[sm].emplace(arch_, topology_, allocations_, round.kernel, sm, *pages_of_[sm]);
        for (BlockLaunch& launch : inbox.launches) sms_[sm]->launch(std::move(launch));
        for (const Signal& signal : inbox.signals) sms_[sm]->deliver(signal);
        inbox.clear();
    }
    if (sms_[sm]) sms_[sm]->run(round.end, worker);
}

void Gpu::run_group(unsigned group, Worker& worker) {
    // By time, then by SM. One SM's requests lie in one box, in order, and stay so.
    const auto from = [&](const Worker& sender) -> auto& { return sender.posted_before(round_).requests.to(group); };
    std::vector<Arrival>& arrivals = worker.arrivals;
    arrivals.clear();
    prefetch_lists(crew_.workers(), from);
    for (const Worker& sender : crew_.workers())
        for (const Request& request : from(sender))
            arrivals.push_back({request.arrives * static_cast<Cycle>(sms_.size()) + request.sm, &request});
    if (arrivals.empty()) return;
    MemoryGroup& memory = groups_[group];
    memory.prefetch_state();
    worker.sort_arrivals(arrivals, [](const Arrival& arrival) { return arrival.order; });

    Mail<Reply>& replies = worker.outbox().replies;
    std::array<MemoryGroup::Place, 4 * kLookAhead> places;
    const auto place = [&](std::size_t index) -> MemoryGroup::Place& { return places[index % places.size()]; };
    for (std::size_t first = 0; first < arrivals.size() + 2 * kLookAhead; ++first) {
        const std::size_t closer = first - kLookAhead, due = closer - kLookAhead;  // these wrap around at first
        if (first < arrivals.size()) place(first) = memory.look_ahead(*arrivals[first].request);
        if (closer < arrivals.size()) memory.look_closer(*arrivals[closer].request, place(closer));
        if (due >= arrivals.size()) continue;
        Reply reply = memory.serve(*arrivals[due].request, place(due), worker.statistics);
        reply.arrives += reply_latency_;
        prefetch_beyond(&replies.to(topology_.gpc_of(reply.sm)).emplace_back(reply));
        worker.outlook.expect(reply.arrives);
    }
    worker.outlook.steps += arrivals.size();
}

}  // namespace engine
