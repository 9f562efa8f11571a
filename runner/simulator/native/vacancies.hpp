// An SM's room for further blocks. A warp gives its place back when it ends, but a block's own place, with its
// shared memory, stays taken until its last warp has. So a block can start on what several others have left.
//
// Warps are dealt to the sub-cores in turn, however busy those are, and each block goes on where the last left off.
#pragma once

#include "program.hpp"

namespace engine {

class Vacancies {
public:
    Vacancies(const Kernel& kernel, unsigned cores)
        : warps_per_block_(kernel.warps_per_block),
          cores_(cores),
          all_warps_(kernel.warp_places),
          blocks_(kernel.block_places) {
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

    // Keeps the places for one block, if there are enough.
    bool set_aside() {
        if (!blocks_ || warps_ < warps_per_block_) return false;
        if (!has_room_in_turn()) {
            if (warps_ < all_warps_) return false;
            turn_ = 0;  // the first sub-cores have a place more, and nothing else will come free
        }
        for (unsigned warp = 0; warp < warps_per_block_; ++warp) {
            const unsigned core = (turn_ + warp) % cores_;
            kept_.push(static_cast<std::uint16_t>(lowest_bit(places_[core]) * cores_ + core));
            places_[core] &= places_[core] - 1, --free_[core];
        }
        // At least one further, which spreads the first warps of blocks, as those often have more to do.
        turn_ = (turn_ + std::max(1u, warps_per_block_ % cores_)) % cores_;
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
    bool has_room_in_turn() const {
        for (unsigned warp = 0; warp < cores_; ++warp)
            if (free_[(turn_ + warp) % cores_] < (warps_per_block_ + cores_ - 1 - warp) / cores_) return false;
        return true;
    }

    unsigned warps_per_block_, cores_, all_warps_, blocks_, warps_ = 0, turn_ = 0;
    Cycle since_ = 0;
    std::array<std::uint8_t, kMostSubCores> free_{};
    std::array<std::uint64_t, kMostSubCores> places_{};
    Fifo<std::uint16_t> kept_;
};

}  // namespace engine
