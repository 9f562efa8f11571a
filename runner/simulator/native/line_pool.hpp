// Hopper's L1 has tags for all of its size, and their lines share the room that shared memory leaves. When that is
// full, a pointer goes round the sets in a scattered order, and takes the oldest line of the next one that has any.
#pragma once

#include <numeric>

#include "common.hpp"

namespace engine {

class LinePool {
public:
    LinePool() = default;
    LinePool(std::size_t lines, unsigned sets) : lines_(lines), sets_(sets), step_(sets * 618 / 1000) {
        while (std::gcd(step_, sets_) != 1) ++step_;
        soon_ = step_ * kSetsAhead % sets_;
    }

    std::size_t lines() const { return lines_; }

    // Before a line is added to that set.
    template <class Cache>
    void make_room(Cache& cache, unsigned set) {
        while (cache.held() >= lines_ && !cache.is_full(set)) {
            cache.erase_oldest(next_);
            next_ = after(next_);
            cache.prefetch_small_set(soon_ = after(soon_));
        }
    }

private:
    static constexpr unsigned kSetsAhead = 8;

    unsigned after(unsigned set) const { return std::min(set + step_, set + step_ - sets_); }

    std::size_t lines_ = 0;
    unsigned sets_ = 0, step_ = 0, next_ = 0, soon_ = 0;
};

}  // namespace engine
