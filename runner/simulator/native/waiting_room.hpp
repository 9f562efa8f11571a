// The L1's queue of loads that wait for data. They give back their room in the order in which they took it, so one
// slow load stops the L1 for all warps once enough others have come after it.
#pragma once

#include "prefetch.hpp"

namespace engine {

class WaitingRoom {
public:
    WaitingRoom(const Parameters& arch, std::pmr::memory_resource* memory)
        : room_(arch.count("l1.waiting_loads") * room_for(1)), loads_(memory) {}

    bool is_full() const { return taken_ >= room_; }

    // Returns the load's ticket.
    unsigned enter(unsigned tag_cycles) {
        taken_ += loads_.push({room_for(tag_cycles), true}).room;
        return first_ticket_ + static_cast<unsigned>(loads_.size() - 1);
    }

    void leave(unsigned ticket) {
        loads_[ticket - first_ticket_].waits = false;
        for (; !loads_.empty() && !loads_.front().waits; loads_.pop(), ++first_ticket_) taken_ -= loads_.front().room;
    }

    void prefetch_state() const { prefetch(loads_); }

private:
    struct Load {
        std::uint16_t room;
        bool waits;
    };

    // An H100 holds 512 that look up their tags in one cycle, 410 that take two, 256 of four and 128 of eight.
    static std::uint16_t room_for(unsigned tag_cycles) {
        return static_cast<std::uint16_t>(tag_cycles + std::max(3u, tag_cycles));
    }

    unsigned room_, taken_ = 0, first_ticket_ = 0;
    Fifo<Load> loads_;
};

}  // namespace engine
