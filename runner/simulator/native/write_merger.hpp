// Stores linger in the L1 for a moment, and a later store to the same sectors leaves with them.
#pragma once

#include "interconnect.hpp"

namespace engine {

class WriteMerger {
public:
    explicit WriteMerger(const Parameters& arch)
        : cycles_(arch.cycles("l1.merge_cycles")),
          narrow_cycles_(arch.cycles("l1.narrow_merge_cycles")),
          writes_(cycles_ || narrow_cycles_ ? arch.count("l1.merge_entries") : 0) {}

    // Those sectors of the store that an earlier one still holds. The way out is taken until `port_free`.
    std::uint8_t join(Cycle now, Cycle port_free, const LineAccess& access, unsigned width) {
        if (writes_.empty()) return 0;
        for (Write& write : writes_)
            if (write.line == access.line && now < write.leaves)
                return std::exchange(write.sectors, write.sectors | access.sectors) & access.sectors;
        const bool is_narrow = width < sizeof(std::uint32_t);
        if (is_narrow) add({});  // its mask of bytes takes an entry too
        add({access.line, is_narrow ? now + narrow_cycles_ : std::max(now, port_free) + cycles_, access.sectors});
        return 0;
    }

    void prefetch_state() const { prefetch(writes_); }

private:
    struct Write {
        Address line = 0;
        Cycle leaves = 0;
        std::uint8_t sectors = 0;
    };

    void add(const Write& write) {
        writes_[oldest_] = write;
        if (++oldest_ == writes_.size()) oldest_ = 0;
    }

    Cycle cycles_, narrow_cycles_;
    std::vector<Write> writes_;
    std::size_t oldest_ = 0;
};

}  // namespace engine
