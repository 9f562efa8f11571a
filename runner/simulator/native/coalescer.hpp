// From the addresses of a warp's lanes to cache lines and bank conflicts.
#pragma once

#include "interconnect.hpp"
#include "stream.hpp"

namespace engine {

// Marks up to `bytes` bytes from `address`, as far as the end of its line. Returns how many that is.
unsigned touch_bytes(LineAccess& line, Address address, std::uint64_t bytes);

// Which lanes the banks serve together: none, those on one word, or also pairs on one element of a wide load.
enum class Sharing : std::uint8_t { None, Words, WordsAndPairs };

// Kernels repeat a few patterns of addresses at ever new places, so each pattern is worked out once.
// An access must have a lane.
class Coalescer {
public:
    explicit Coalescer(unsigned banks) : banks_(banks) {}

    // Gives the lines that a global access touches, in order of first use. Returns the cycles that the banks need.
    unsigned coalesce(const Access& access, unsigned width, bool is_atomic, std::vector<LineAccess>& lines);

    // The same for local memory, where the lanes' words are interleaved. `first_line` is the warp's own.
    static unsigned coalesce_local(const Access& access, unsigned width, Address first_line,
                                   std::vector<LineAccess>& lines);

    unsigned count_wavefronts(const Access& access, unsigned width, Sharing sharing);
    unsigned fewest_wavefronts(const Access& access, unsigned width) const;  // were there no bank conflict
    static unsigned count_constant_cycles(const Access& access, unsigned width);

private:
    enum class Wanted : std::uint8_t { Wavefronts, Lines, AtomicLines };

    struct Pattern {
        std::array<std::uint64_t, 3> key{};
        std::string steps;
        unsigned wavefronts = 0;
        std::vector<LineAccess> lines;  // from the origin's on
    };

    // What the lines and the banks make of an access does not change if it moves by this much.
    Address origin_of(const Access& access, unsigned width) const;
    const Pattern& pattern_of(const Access& access, unsigned width, Sharing sharing, Wanted wanted);

    unsigned banks_;
    std::vector<Pattern> patterns_;
};

}  // namespace engine
