// What one host thread collects during a window. It holds no simulated state, and whatever is read
// from it is first put into a fixed order, so results cannot depend on which thread did what.
#pragma once

#include <queue>
#include <tuple>

#include "coalescer.hpp"
#include "host.hpp"

namespace engine {

// A place for a block on an SM, free from `time` on.
struct Vacancy {
    Cycle time;
    unsigned sm;

    bool operator>(const Vacancy& other) const { return std::tie(time, sm) > std::tie(other.time, other.sm); }
};

// From one block of a cluster to another.
struct Signal {
    enum class Kind : std::uint8_t { Arrive, BytesLanded, ClusterProgress };

    Kind kind = Kind::Arrive;
    MemoryBarrierRecord barrier;
    std::uint32_t generation = 0;
    Cycle time = 0;
    std::uint64_t cluster = 0, serial = 0;  // `serial` counts the sender's signals
    unsigned from_sm = 0, from_rank = 0, to_sm = 0, to_rank = 0;

    bool operator>(const Signal& other) const {
        return std::tie(time, from_sm, serial) > std::tie(other.time, other.from_sm, other.serial);
    }
};

struct Arrival {
    Arrival() = default;
    Arrival(std::int64_t order, const Request* request) : order(order), request(request) {}

    std::int64_t order;
    const Request* request;
};

template <class Event>
using EventQueue = std::priority_queue<Event, std::vector<Event>, std::greater<>>;

// For the dispatcher, and for other SMs.
struct alignas(64) News {
    std::vector<Vacancy> vacancies;
    std::vector<Signal> signals;
    std::uint64_t finished_blocks = 0;
    Cycle last_finish = 0;

    bool empty() const { return vacancies.empty() && signals.empty() && !finished_blocks; }
};

// What a window leaves to do.
struct Outlook {
    Cycle next_event = kNever;
    std::uint64_t steps = 0, requests = 0;  // measures of the SMs' work, and of the memory's

    std::uint64_t work() const { return steps + requests; }
    void expect(Cycle event) { next_event = std::min(next_event, event); }
    void include(const Outlook& other) { expect(other.next_event), steps += other.steps, requests += other.requests; }
};

struct alignas(64) Outbox {
    Outbox(unsigned gpcs, unsigned groups) : requests(groups), replies(gpcs) {}

    void begin(std::uint64_t new_window) {
        window = new_window, outlook = {};
        requests.clear(), replies.clear();
        if (!news.empty()) news.vacancies.clear(), news.signals.clear(), news.finished_blocks = news.last_finish = 0;
    }

    Mail<Request> requests;
    Mail<Reply> replies;
    News news;
    std::uint64_t window = 0;  // of which this is the mail
    Outlook outlook;
};

struct alignas(64) Worker {
    Worker(unsigned gpcs, unsigned groups, Coalescer banks)
        : outboxes{Outbox(gpcs, groups), Outbox(gpcs, groups)}, coalescer(std::move(banks)) {}

    void join(std::uint64_t window) {
        side = window % 2;
        if (outbox().window != window) outbox().begin(window);
    }

    Outbox& outbox() { return outboxes[side]; }

    std::array<Outbox, 2> outboxes;  // of even and odd windows
    unsigned side = 0;
    bool has_few_sms = false;  // which then stay in its core's cache
    Statistics statistics;

    // Scratch space.
    std::vector<Arrival> arrivals;
    BucketSort<Arrival> sort_arrivals;
    Coalescer coalescer;
    std::vector<LineAccess> coalesced;
};

}  // namespace engine
