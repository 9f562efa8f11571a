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

struct alignas(64) Worker {
    Worker(unsigned gpcs, unsigned groups, Coalescer banks)
        : requests(groups), replies(gpcs), coalescer(std::move(banks)) {}

    // A kernel that failed may have left anything.
    void begin_kernel(const Statistics& blank) {
        statistics = blank;
        requests.clear(), replies.clear(), vacancies.clear(), signals.clear();
        next_event = kNever, steps = finished_blocks = 0, last_finish = 0;
    }

    Statistics statistics;
    Mail<Request> requests;
    Mail<Reply> replies;
    std::vector<Vacancy> vacancies;
    std::vector<Signal> signals;
    Cycle next_event = kNever, last_finish = 0;
    std::uint64_t finished_blocks = 0;
    std::uint64_t steps = 0;  // a measure of the work done in this window

    // Scratch space.
    std::vector<Arrival> arrivals;
    BucketSort<Arrival> sort_arrivals;
    Coalescer coalescer;
    std::vector<LineAccess> coalesced;
};

}  // namespace engine
