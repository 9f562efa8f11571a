// The lines of global memory that a kernel touches. They can stand in for it when only the L2's state matters.
#pragma once

#include "chunk.hpp"

namespace engine {

constexpr unsigned kFirstBlocks = 32;

struct Touch {
    Address line = 0;
    std::uint32_t first_blocks = 0;  // a bit for each of the grid's first that touches it; a GPU knows where they run
    std::uint8_t sectors = 0, written = 0;
    std::uint8_t sides = 0;  // a bit for each half of the later blocks, which stand for the L2's partitions
};

struct Footprint {
    std::vector<Touch> touches;  // the latest lines, oldest first
    double sharing = 1;          // how many blocks touch a line, on average
    std::uint64_t blocks = 0;    // that were traced
};

// `wave` blocks run at a time.
Footprint find_footprint(const Program& program, unsigned warps_per_block, std::uint64_t wave, std::size_t most_lines,
                         const ChunkSource& source);

}  // namespace engine
