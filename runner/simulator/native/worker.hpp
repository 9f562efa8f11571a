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

struct alignas(64) Outbox {
    Mail<Request> requests;
    Mail<Reply> replies;
    News news;

    void clear() {
        requests.clear(), replies.clear();
        if (!news.empty()) news.vacancies.clear(), news.signals.clear(), news.finished_blocks = news.last_finish = 0;
    }
};

// What a round leaves to do.
struct Outlook {
    Cycle next_event = kNever;
    std::uint64_t steps = 0;  // a measure of the work done in it
    bool has_posted = false;  // requests or news, whose answers are not yet among the events

    void expect(Cycle event) { next_event = std::min(next_event, event); }
    void include(const Outlook& other) {
        expect(other.next_event), steps += other.steps, has_posted |= other.has_posted;
    }
};

struct alignas(64) Worker {
    Worker(unsigned gpcs, unsigned groups, Coalescer banks)
        : outboxes{Outbox{Mail<Request>(groups), Mail<Reply>(gpcs), {}},
                   Outbox{Mail<Request>(groups), Mail<Reply>(gpcs), {}}},
          coalescer(std::move(banks)) {}

    // A kernel that failed may have left anything.
    void begin_kernel(const Statistics& blank) {
        statistics = blank;
        for (Outbox& box : outboxes) box.clear();
    }

    void join(std::uint64_t now) {
        if (round == now) return;
        round = now, outlook = {};
        outbox().clear();
    }

    Outbox& outbox() { return outboxes[round % 2]; }
    const Outbox& posted_before(std::uint64_t now) const { return outboxes[(now - 1) % 2]; }

    std::array<Outbox, 2> outboxes;  // other threads read one while this one fills the other
    Outlook outlook;
    std::uint64_t round = 0;
    bool has_few_sms = false;  // which then stay in its core's cache
    Statistics statistics;

    // Scratch space.
    std::vector<Arrival> arrivals;
    BucketSort<Arrival> sort_arrivals;
    Coalescer coalescer;
    std::vector<LineAccess> coalesced;
};

}  // namespace engine
