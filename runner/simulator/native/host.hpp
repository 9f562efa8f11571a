// What makes the host fast: its vector instructions, and a sort with few branches. Nothing here changes a result.
#pragma once

#include <cstring>

#include "prefetch.hpp"

#ifdef __SSE2__
#include <emmintrin.h>
#endif

namespace engine {

// Sixteen small numbers, in the vector registers that every x86-64 and Arm host has.
// A comparison gives -1 where it holds, and 0 elsewhere.
class Sixteen {
public:
    static constexpr unsigned kSize = 16;

    Sixteen(int value = 0) : Sixteen(Half{} + static_cast<std::int16_t>(value)) {}

    static Sixteen load(const std::uint16_t* values) {
        Half low, high;
        std::memcpy(&low, values, sizeof low);
        std::memcpy(&high, values + kSize / 2, sizeof high);
        return {low, high};
    }

    friend Sixteen operator==(Sixteen a, Sixteen b) { return {a.low_ == b.low_, a.high_ == b.high_}; }
    friend Sixteen operator&(Sixteen a, Sixteen b) { return {a.low_ & b.low_, a.high_ & b.high_}; }

    // Of a comparison.
    unsigned bits() const {
#ifdef __SSE2__
        return static_cast<unsigned>(_mm_movemask_epi8(_mm_packs_epi16(__m128i(low_), __m128i(high_))));
#else
        unsigned bits = 0;
        for (unsigned index = 0; index < kSize / 2; ++index)
            bits |= ((low_[index] & 1) | (high_[index] & 256)) << index;
        return bits;
#endif
    }

private:
    using Half = std::int16_t __attribute__((vector_size(16)));

    explicit Sixteen(Half both) : low_(both), high_(both) {}
    Sixteen(Half low, Half high) : low_(low), high_(high) {}

    Half low_, high_;
};

// Which of sixteen numbers lies furthest below `top`, modulo 2^32.
inline unsigned first_largest_difference(std::uint32_t top, const std::uint32_t* numbers) {
    using Four = std::int32_t __attribute__((vector_size(16)));
    using Unsigned = std::uint32_t __attribute__((vector_size(16)));
    const auto larger = [](Four a, Four b) { return a > b ? a : b; };
    std::array<Four, 4> rows;
    for (unsigned row = 0; row < rows.size(); ++row) {
        Unsigned loaded;
        std::memcpy(&loaded, numbers + 4 * row, sizeof loaded);
        rows[row] = Four((top ^ 1u << 31) - loaded);  // so that signed comparisons will do
    }
    Four most = larger(larger(rows[0], rows[1]), larger(rows[2], rows[3]));
    most = larger(most, Four{most[2], most[3], most[0], most[1]});
    most = larger(most, Four{most[1], most[0], most[3], most[2]});
    Four found{};
    for (unsigned row = 0; row < rows.size(); ++row) found |= (rows[row] == most) & Four{1, 2, 4, 8} << 4 * row;
    found |= Four{found[2], found[3], found[0], found[1]};
    return lowest_bit(static_cast<std::uint32_t>(found[0] | found[1]));
}

// A stable sort for keys that are spread fairly evenly, as the times within a window are.
template <class Item>
class BucketSort {
public:
    template <class Key>
    void operator()(std::vector<Item>& items, Key key) {
        if (items.size() < 2) return;
        std::int64_t first = key(items[0]), last = first;
        for (const Item& item : items) first = std::min(first, key(item)), last = std::max(last, key(item));
        unsigned shift = 0;
        while (static_cast<std::size_t>((last - first) >> shift) > 2 * items.size()) ++shift;
        starts_.assign(static_cast<std::size_t>((last - first) >> shift) + 1, 0);
        for (const Item& item : items) ++starts_[(key(item) - first) >> shift];
        std::uint32_t total = 0, fullest = 0;
        for (std::uint32_t& start : starts_) {
            fullest = std::max(fullest, start);
            total += std::exchange(start, total);
        }
        const auto is_before = [&](const Item& one, const Item& other) { return key(one) < key(other); };
        if (fullest > kMostInBucket) return std::stable_sort(items.begin(), items.end(), is_before);
        spread_.resize(items.size());
        for (const Item& item : items) spread_[starts_[(key(item) - first) >> shift]++] = item;
        for (std::size_t index = 0; index < items.size(); ++index) {
            std::size_t place = index;
            for (; place && is_before(spread_[index], items[place - 1]); --place) items[place] = items[place - 1];
            items[place] = spread_[index];
        }
    }

private:
    static constexpr unsigned kMostInBucket = 64;

    std::vector<std::uint32_t> starts_;
    std::vector<Item> spread_;
};

}  // namespace engine
