// From the addresses of a warp's lanes to cache lines and bank conflicts.
#pragma once

#include "interconnect.hpp"
#include "stream.hpp"

namespace engine {

// Marks up to `bytes` bytes from `address`, as far as the end of its line. Returns how many that is.
unsigned touch_bytes(LineAccess& line, Address address, std::uint64_t bytes);

// The lines that a global access touches, in order of first use.
void coalesce(const Access& access, unsigned width, std::vector<LineAccess>& lines);

// The same for local memory, where the lanes' words are interleaved. `first_line` is the warp's own.
void coalesce_local(const Access& access, unsigned width, Address first_line, std::vector<LineAccess>& lines);

// Fills in LineAccess::passes.
void count_atomic_passes(const Access& access, std::vector<LineAccess>& lines);

// How many cycles it takes to look the lines up, when each of `tag_banks` looks up one at a time.
unsigned count_tag_cycles(const std::vector<LineAccess>& lines, unsigned tag_banks);

// Which lanes are served together: none, those on one word, or also pairs on one element of a wide load.
enum class Sharing { None, Words, WordsAndPairs };

// How many cycles the banks need.
unsigned count_wavefronts(const Access& access, unsigned width, unsigned banks, Sharing sharing);

}  // namespace engine
