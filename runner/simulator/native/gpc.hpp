// The way into a GPC, whose bandwidth its SMs share. It puts their replies into order of time.
#pragma once

#include "interconnect.hpp"

namespace engine {

class alignas(64) GpcPort {
public:
    explicit GpcPort(const Parameters& arch)
        : sector_cycles_(kSectorBytes / arch.real("interconnect.gpc_bytes_per_cycle")) {}

    void accept(const Reply& reply) { waiting_.push_back(reply); }

    // Passes on the replies that get here before `end`, and returns when the next one does.
    // Sorting those alone is far cheaper than keeping all in a heap.
    template <class Deliver>
    Cycle forward(Cycle end, Deliver deliver) {
        Cycle next = kNever;
        auto kept = waiting_.begin();
        for (const Reply& reply : waiting_) {
            if (reply.arrives < end) {
                due_.push_back(reply);
            } else {
                next = std::min(next, reply.arrives);
                *kept++ = reply;
            }
        }
        waiting_.erase(kept, waiting_.end());
        std::sort(due_.begin(), due_.end(),
                  [](const Reply& one, const Reply& other) { return one.order() < other.order(); });
        for (Reply& reply : due_) {
            reply.arrives = port_.reserve(reply.arrives, reply.sectors * sector_cycles_);
            deliver(reply);
        }
        due_.clear();
        return next;
    }

private:
    double sector_cycles_;
    Port port_;
    std::vector<Reply> waiting_, due_;
};

}  // namespace engine
