// Hopper's request coalescer: when SMs of one GPC read the same sectors at about the same time,
// L2 is asked once and they share its reply.
#pragma once

#include "host.hpp"
#include "interconnect.hpp"

namespace engine {

class ReadMerger {
public:
    explicit ReadMerger(const Parameters& arch)
        : merge_cycles_(arch.cycles("interconnect.merge_cycles")),
          most_joiners_(arch.count("interconnect.merged_reads") - 1),
          reads_(most_joiners_ ? arch.count("interconnect.merge_entries") : 0) {}

    // When the reply that this request can share leaves L2; kNever if there is none.
    Cycle join(const Request& request, unsigned gpc) {
        if (reads_.empty() || request.kind != RequestKind::Read) return kNever;
        Read& read = entry(request, gpc);
        if (!is_open(read, request, gpc) || request.access.sectors & ~read.sectors) return kNever;
        ++read.joiners;
        return read.reply;
    }

    // After a write, the GPC's reads of that line must not share a reply from before it.
    void record(const Request& request, unsigned gpc, Cycle reply) {
        if (reads_.empty()) return;
        Read& read = entry(request, gpc);
        if (request.kind == RequestKind::Read)
            read = {request.access.line, reply, static_cast<std::uint16_t>(gpc), request.access.sectors};
        else if (read.line == request.access.line && read.gpc == gpc)
            read.sectors = 0;
    }

    void prefetch_for(const Request& request, unsigned gpc) {
        if (!reads_.empty()) prefetch(&entry(request, gpc));
    }

private:
    struct Read {
        Address line = 0;
        Cycle reply = 0;
        std::uint16_t gpc = 0;
        std::uint8_t sectors = 0, joiners = 0;
    };

    Read& entry(const Request& request, unsigned gpc) {
        return reads_[(scramble(request.access.line) + gpc) & (reads_.size() - 1)];
    }

    bool is_open(const Read& read, const Request& request, unsigned gpc) const {
        return read.line == request.access.line && read.gpc == gpc && read.joiners < most_joiners_ &&
               request.arrives < read.reply + merge_cycles_;
    }

    Cycle merge_cycles_;
    unsigned most_joiners_;
    std::vector<Read> reads_;
};

}  // namespace engine
