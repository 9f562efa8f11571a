// The way into a GPC and the ways out of its CPCs, which their SMs share. It puts their replies into order of time.
// A request pays for the way out when its reply comes, as only here are all of a GPC's messages in order.
#pragma once

#include "host.hpp"
#include "interconnect.hpp"

namespace engine {

class alignas(64) GpcPort {
public:
    GpcPort(const Parameters& arch, const Topology& topology)
        : topology_(&topology),
          sms_(arch.count("sm.count")),
          sector_cycles_(kSectorBytes / arch.real("interconnect.gpc_bytes_per_cycle")),
          packet_cycles_(kSectorBytes * topology.cpcs / arch.real("interconnect.gpc_request_bytes_per_cycle")),
          requests_(topology.cpcs) {}

    // Keeps its lists' memory. A kernel that failed may have left replies in them.
    void begin_kernel() {
        if (std::exchange(count_, 0))
            for (std::vector<Reply>& replies : waiting_) replies.clear();
        next_ = kNever, port_ = {};
        for (Port& way_out : requests_) way_out = {};
    }

    void accept(const Reply& reply) {
        prefetch_beyond(&waiting_[reply.arrives / kSpan % kSpans].emplace_back(reply));
        next_ = std::min(next_, reply.arrives);
        ++count_;
    }

    // Passes on the replies that get here before `end`.
    // Sorting those alone is far cheaper than keeping all in a heap.
    template <class Deliver>
    void forward(Cycle end, Deliver deliver) {
        if (next_ >= end) return;
        due_.clear();
        const Cycle last = std::min((end - 1) / kSpan, next_ / kSpan + kSpans - 1);
        for (Cycle span = next_ / kSpan; span <= last; ++span) take_due(waiting_[span % kSpans], end);
        sort_(due_,
              [&](const Reply& reply) { return ((reply.arrives - end) * sms_ + reply.sm) * (1 << 16) + reply.id; });
        for (Reply& reply : due_) {
            Port& way_out = requests_[topology_->cpc_of(reply.sm)];
            reply.arrives = std::max(port_.reserve(reply.arrives, reply.sectors * sector_cycles_),
                                     way_out.reserve(reply.arrives, reply.packets * packet_cycles_));
            deliver(reply);
        }
        next_ = (count_ -= due_.size()) ? end : kNever;
        while (count_ && waiting_[next_ / kSpan % kSpans].empty()) next_ = (next_ / kSpan + 1) * kSpan;
    }

    // No reply that it holds gets here earlier.
    Cycle next_arrival() const { return next_; }

    void add_activity(Cycle now, Activity& activity) const {
        activity["gpc_replies"].add(port_.busy_until(now));
        for (const Port& way_out : requests_) activity["gpc_requests"].add(way_out.busy_until(now));
    }

private:
    static constexpr Cycle kSpan = 128, kSpans = 128;

    // Without a branch, which the host could not predict.
    void take_due(std::vector<Reply>& replies, Cycle end) {
        std::size_t kept = 0, due = due_.size();
        prefetch(replies);
        due_.resize(due + replies.size());
        for (const Reply& waiting : replies) {
            const bool is_due = waiting.arrives < end;
            std::memcpy(&due_[due], &waiting, sizeof waiting);  // in one piece, which the host reads back faster
            std::memmove(&replies[kept], &waiting, sizeof waiting);
            due += is_due, kept += !is_due;
        }
        replies.resize(kept);
        due_.resize(due);
    }

    const Topology* topology_;
    Cycle sms_;
    double sector_cycles_, packet_cycles_;
    Port port_;
    std::vector<Port> requests_;                      // by CPC
    std::array<std::vector<Reply>, kSpans> waiting_;  // by the span of cycles in which they arrive, round and round
    std::size_t count_ = 0;
    Cycle next_ = kNever;
    std::vector<Reply> due_;
    BucketSort<Reply> sort_;
};

}  // namespace engine
