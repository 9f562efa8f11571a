// How consecutive numbers are spread over sets, slices or banks.
#pragma once

#include "common.hpp"

namespace engine {

inline std::uint32_t scramble(std::uint64_t value) {
    value *= 0x9E3779B97F4A7C15;
    value ^= value >> 29;
    return static_cast<std::uint32_t>(value * 0xBF58476D1CE4E5B9 >> 32);
}

class SetHash {
public:
    enum class Policy { Linear, Scrambled };

    struct Place {
        unsigned bucket;
        std::uint64_t round;  // numbers of one round fall into different buckets
    };

    static Policy named(const Parameters& arch, const std::string& key) {
        return arch.choice<Policy>(key, {"linear", "scrambled"});
    }

    SetHash(Policy policy, unsigned buckets) : policy_(policy), buckets_(buckets) {}

    // Scrambling rotates each round by a different amount. A contiguous range still fills the
    // buckets evenly, and no stride keeps hitting the same one.
    Place operator()(std::uint64_t number) const {
        const std::uint64_t round = number / buckets_;
        std::uint64_t bucket = number % buckets_;
        if (policy_ == Policy::Scrambled) {
            bucket += std::uint64_t{scramble(round)} * buckets_ >> 32;
            if (bucket >= buckets_) bucket -= buckets_;
        }
        return {static_cast<unsigned>(bucket), round};
    }

private:
    Policy policy_;
    unsigned buckets_;
};

}  // namespace engine
