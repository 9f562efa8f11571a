// Stores linger in the L1 for a moment, and a later store to the same sectors leaves with them.
// Each store to a line starts its wait anew, and no time passes while the way out is blocked.
#pragma once

#include "interconnect.hpp"

namespace engine {

class WriteMerger {
public:
    explicit WriteMerger(const Parameters& arch)
        : cycles_(arch.cycles("l1.merge_cycles")),
          narrow_cycles_(arch.cycles("l1.narrow_merge_cycles")),
          narrow_entries_(arch.real("l1.narrow_merge_entries")),
          writes_(cycles_ || narrow_cycles_ ? arch.count("l1.merge_entries") : 0) {}

    // The pipeline has worked, or had no work, for so long.
    void pass(Cycle cycles) { now_ += cycles; }

    // Whether an earlier store to its line still waits. The sectors that both have are marked as merged.
    // Its instruction takes the pipeline for `cycles`, and the way out has `backlog` cycles of work.
    bool join(Cycle cycles, Cycle backlog, LineAccess& access, unsigned width) {
        if (writes_.empty()) return false;
        const bool is_narrow = width < sizeof(std::uint32_t);
        const Cycle leaves = now_ + std::max(cycles + (is_narrow ? narrow_cycles_ : cycles_), backlog);
        for (Write& write : writes_) {
            if (write.line != access.line || now_ >= write.leaves) continue;
            write.leaves = leaves;
            access.merged = std::exchange(write.sectors, write.sectors | access.sectors) & access.sectors;
            return true;
        }
        for (owed_entries_ += is_narrow * narrow_entries_; owed_entries_ >= 1; --owed_entries_) add({});
        add({access.line, leaves, access.sectors});
        return false;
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

    Cycle cycles_, narrow_cycles_, now_ = 0;
    double narrow_entries_, owed_entries_ = 0;  // for masks of bytes
    std::vector<Write> writes_;
    std::size_t oldest_ = 0;
};

}  // namespace engine
