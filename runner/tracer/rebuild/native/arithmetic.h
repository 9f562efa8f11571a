// The steps that work on each lane alone. These mirror runner/tracer/values/steps.py.
#pragma once
#include <algorithm>
#include <cfloat>
#include <cmath>
#include <cstdint>
#include <cstring>

namespace tracer {

// clang-format off
enum Op : uint32_t {
    kAdd, kSubtract, kMultiply, kAnd, kOr, kXor, kTable, kLeft, kRight, kRightSigned, kExtend, kPack, kCompare,
    kPermute, kCountBits, kHighestBit, kReverse, kWiden, kNarrow, kFloatFma, kFma, kFloatCompare, kRound,
    kFromInteger, kToInteger, kFunction, kRough, kBoth, kEither, kSelect, kConstant, kLoaded, kFromLane, kBallot,
    kStore, kToLocal, kFromLocal, kMatch
};
// clang-format on
enum Rounding : uint32_t { kNearest, kDown, kUp, kTowardsZero };

template <typename To, typename From>
To as(From value) {
    static_assert(sizeof(To) == sizeof(From));
    To result;
    std::memcpy(&result, &value, sizeof result);
    return result;
}

inline double real(uint64_t bits) { return as<double>(bits); }
inline uint64_t bits_of(double value) { return as<uint64_t>(value); }

inline float flushed(float value) { return std::abs(value) < FLT_MIN ? std::copysign(0.f, value) : value; }

inline float narrowed(double value, uint32_t rounding) {
    const float nearest = value;
    if (rounding == kTowardsZero) rounding = value < 0 ? kUp : kDown;
    if (rounding == kUp && nearest < value) return std::nextafter(nearest, INFINITY);
    return rounding == kDown && nearest > value ? std::nextafter(nearest, -INFINITY) : nearest;
}

inline double rounded(double value, uint32_t rounding) {
    if (rounding == kNearest) return std::nearbyint(value);
    return rounding == kDown ? std::floor(value) : rounding == kUp ? std::ceil(value) : std::trunc(value);
}

inline uint64_t saturated(double whole, bool is_unsigned, bool is_long) {
    const int bits = (is_long ? 64 : 32) - !is_unsigned;
    const double limit = std::ldexp(1, bits);
    if (whole >= limit) return ~uint64_t{0} >> (64 - bits);
    if (whole > 0) return whole;
    return is_unsigned || std::isnan(whole) ? 0 : static_cast<int64_t>(std::max(whole, -limit));
}

inline double function(double x, uint32_t which) {
    switch (which) {
        case 0: return 1 / x;
        case 1: return 1 / std::sqrt(x);
        case 2: return std::sqrt(x);
        case 3: return std::exp2(x);
        case 4: return std::log2(x);
        case 5: return std::sin(2 * M_PI * x);  // The instruction takes turns.
        case 6: return std::cos(2 * M_PI * x);
        default: return std::tanh(x);
    }
}

inline uint64_t permuted(uint64_t bytes, uint64_t selector) {
    uint64_t result = 0;
    for (int place = 0; place < 4; ++place, selector >>= 4) {
        const uint64_t byte = bytes >> 8 * (selector & 7) & 255;
        result |= (selector & 8 ? byte >> 7 ? 255 : 0 : byte) << 8 * place;
    }
    return result;
}

inline uint64_t reversed(uint64_t value) {
    uint64_t result = 0;
    for (int bit = 0; bit < 32; ++bit) result |= (value >> bit & 1) << (31 - bit);
    return result;
}

// Calls `apply` with the function of a step's three operands.
template <typename Apply>
void with_arithmetic(uint32_t op, uint32_t detail, Apply apply) {
#define STEP(name, expression)                                                     \
    case name:                                                                     \
        return apply([=]([[maybe_unused]] uint64_t a, [[maybe_unused]] uint64_t b, \
                         [[maybe_unused]] uint64_t c) -> uint64_t { return expression; })
    const auto row = [=](int number) { return -uint64_t{detail >> number & 1}; };
    const auto pick = [](uint64_t by, uint64_t one, uint64_t zero) { return (by & one) | (~by & zero); };
    const auto holds = [=](auto a, auto b) { return detail >> (a < b ? 0 : a == b ? 1 : a > b ? 2 : 3) & 1; };
    switch (op) {
        STEP(kAdd, a + b);
        STEP(kSubtract, a - b);
        STEP(kMultiply, a * b);
        STEP(kAnd, a & b);
        STEP(kBoth, a & b);
        STEP(kOr, a | b);
        STEP(kEither, a | b);
        STEP(kXor, a ^ b);
        STEP(kTable, pick(a, pick(b, pick(c, row(7), row(6)), pick(c, row(5), row(4))),
                          pick(b, pick(c, row(3), row(2)), pick(c, row(1), row(0)))));
        STEP(kLeft, b < 64 ? a << b : 0);
        STEP(kRight, b < 64 ? a >> b : 0);
        STEP(kRightSigned, static_cast<int64_t>(a) >> std::min<uint64_t>(b, 63));
        STEP(kExtend, static_cast<int64_t>(a << (64 - detail)) >> (64 - detail));
        STEP(kPack, static_cast<uint32_t>(a) | b << 32);
        STEP(kCompare, holds(static_cast<int64_t>(a), static_cast<int64_t>(b)));
        STEP(kPermute, permuted(a, b));
        STEP(kCountBits, __builtin_popcount(a));
        STEP(kHighestBit, static_cast<uint32_t>(a) ? 31 - __builtin_clz(a) : -1);
        STEP(kReverse, reversed(a));
        STEP(kWiden, bits_of(detail ? flushed(as<float, uint32_t>(a)) : as<float, uint32_t>(a)));
        STEP(kNarrow, as<uint32_t>(detail & 4 ? flushed(narrowed(real(a), detail & 3)) : narrowed(real(a), detail)));
        STEP(kFloatFma, bits_of(std::fmaf(real(a), real(b), real(c))));
        STEP(kFma, bits_of(std::fma(real(a), real(b), real(c))));
        STEP(kFloatCompare, holds(real(a), real(b)));
        STEP(kRound, bits_of(rounded(real(a), detail)));
        STEP(kFromInteger, detail ? bits_of(a) : bits_of(static_cast<int64_t>(a)));
        STEP(kToInteger, saturated(real(a), detail & 1, detail & 2));
        STEP(kFunction, bits_of(function(real(a), detail)));
        STEP(kRough, a);
        STEP(kSelect, a ? b : c);
    }
#undef STEP
}

}  // namespace tracer
