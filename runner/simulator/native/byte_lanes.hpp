// Sixteen bytes in one of the host's vector registers. A comparison gives 255 where it holds, and 0 elsewhere.
#pragma once

#include <cstring>

#include "common.hpp"

#ifdef __SSE4_1__
#include <smmintrin.h>
#endif

namespace engine {

class ByteLanes {
public:
    static constexpr unsigned kSize = 16;

    ByteLanes(unsigned value = 0) : lanes_(Vector{} + static_cast<std::uint8_t>(value)) {}

    // Holds in that lane alone.
    static ByteLanes only(unsigned lane) {
        alignas(2 * kSize) static constexpr auto kWindow = [] {
            std::array<std::uint8_t, 2 * kSize> window{};
            window[kSize] = UINT8_MAX;
            return window;
        }();
        Vector lanes;
        std::memcpy(&lanes, &kWindow[kSize - lane], sizeof lanes);
        return lanes;
    }

    unsigned operator[](unsigned lane) const { return lanes_[lane]; }

    // With the whole vector, as the host stalls on reading one of which a single lane was just stored.
    void set(unsigned lane, unsigned value) { *this = where(only(lane), value, *this); }

    friend ByteLanes operator==(ByteLanes a, ByteLanes b) { return Vector(a.lanes_ == b.lanes_); }
    friend ByteLanes operator<=(ByteLanes a, ByteLanes b) { return Vector(a.lanes_ <= b.lanes_); }
    friend ByteLanes operator|(ByteLanes a, ByteLanes b) { return a.lanes_ | b.lanes_; }
    friend ByteLanes operator-(ByteLanes a, ByteLanes b) { return a.lanes_ - b.lanes_; }
    friend ByteLanes larger(ByteLanes a, ByteLanes b) { return a.lanes_ > b.lanes_ ? a.lanes_ : b.lanes_; }
    friend ByteLanes smaller(ByteLanes a, ByteLanes b) { return a.lanes_ < b.lanes_ ? a.lanes_ : b.lanes_; }
    friend ByteLanes where(ByteLanes holds, ByteLanes yes, ByteLanes no) {
        return Signed(holds.lanes_) < 0 ? yes.lanes_ : no.lanes_;
    }

#ifdef __SSE4_1__
    ByteLanes at(ByteLanes lanes) const { return Vector(_mm_shuffle_epi8(__m128i(lanes_), __m128i(lanes.lanes_))); }
    unsigned bits() const { return static_cast<unsigned>(_mm_movemask_epi8(__m128i(lanes_))); }
    ByteLanes least() const {  // in every lane
        const __m128i pairs = _mm_min_epu8(__m128i(lanes_), _mm_srli_epi16(__m128i(lanes_), 8));
        return ByteLanes(Vector(_mm_minpos_epu16(pairs))).at(0u);
    }
#else
    ByteLanes at(ByteLanes lanes) const {
        for (unsigned lane = 0; lane < kSize; ++lane) lanes.lanes_[lane] = lanes_[lanes[lane]];
        return lanes;
    }
    unsigned bits() const {
        unsigned bits = 0;
        for (unsigned lane = 0; lane < kSize; ++lane) bits |= (lanes_[lane] & 1u) << lane;
        return bits;
    }
    ByteLanes least() const {
        std::uint8_t least = UINT8_MAX;
        for (unsigned lane = 0; lane < kSize; ++lane) least = std::min<std::uint8_t>(least, lanes_[lane]);
        return least;
    }
#endif

private:
    using Vector = std::uint8_t __attribute__((vector_size(kSize)));
    using Signed = std::int8_t __attribute__((vector_size(kSize)));

    ByteLanes(Vector lanes) : lanes_(lanes) {}

    Vector lanes_;
};

}  // namespace engine
