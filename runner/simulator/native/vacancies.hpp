// An SM's room for further blocks. A warp gives its place back when it ends, but a block's own place, with its
// shared memory, stays taken until its last warp has. So a block can start on what several others have left.
#pragma once

#include "program.hpp"

namespace engine {

class Vacancies {
public:
    Vacancies(const Kernel& kernel, unsigned cores)
        : warps_per_block_(kernel.warps_per_block), cores_(cores), blocks_(kernel.block_places) {
        for (unsigned warp = 0; warp < kernel.warp_places; ++warp) free_warp(warp, 0);
        for (unsigned block = 0; block < kernel.blocks_per_sm; ++block) set_aside();
    }

    // A warp's number is its place times the number of sub-cores, plus its sub-core.
    void free_warp(unsigned warp, Cycle time) {
        places_[warp % cores_] |= std::uint64_t{1} << warp / cores_;
        ++free_[warp % cores_], ++warps_;
        since_ = std::max(since_, time);
    }

    void free_block() { ++blocks_; }

    // Keeps the places for one block, if there are enough. Its warps are dealt out evenly to the sub-cores.
    bool set_aside() {
        if (!blocks_ || warps_ < warps_per_block_) return false;
        const unsigned each = warps_per_block_ / cores_;
        unsigned with_more = 0;
        for (unsigned core = 0; core < cores_; ++core) {
            if (free_[core] < each) return false;
            with_more += free_[core] > each;
        }
        if (with_more < warps_per_block_ % cores_) return false;
        for (unsigned warp = 0, dealt = 0; warp < warps_per_block_; ++warp) {
            if (warp % cores_ == 0) dealt = 0;
            const unsigned core = roomiest_but(dealt);
            kept_.push(static_cast<std::uint16_t>(lowest_bit(places_[core]) * cores_ + core));
            places_[core] &= places_[core] - 1, --free_[core], dealt |= 1u << core;
        }
        --blocks_, warps_ -= warps_per_block_;
        return true;
    }

    Cycle since() const { return since_; }

    // The next of the places that were set aside.
    std::uint16_t take_warp() {
        const std::uint16_t warp = kept_.front();
        kept_.pop();
        return warp;
    }

private:
    unsigned roomiest_but(unsigned dealt) const {
        unsigned best = lowest_bit(~dealt);
        for (unsigned core = best + 1; core < cores_; ++core)
            if (!(dealt >> core & 1) && free_[core] > free_[best]) best = core;
        return best;
    }

    unsigned warps_per_block_, cores_, blocks_, warps_ = 0;
    Cycle since_ = 0;
    std::array<std::uint8_t, kMostSubCores> free_{};
    std::array<std::uint64_t, kMostSubCores> places_{};
    Fifo<std::uint16_t> kept_;
};

}  // namespace engine
