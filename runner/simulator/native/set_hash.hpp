// How consecutive numbers are spread over sets, slices or banks.
#pragma once

#include <sstream>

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
        if (arch.names.at(key) == "xor") return Policy::Linear;  // of what XorFold gives
        return arch.choice<Policy>(key, {"linear", "scrambled"});
    }

    SetHash(Policy policy, unsigned buckets)
        : policy_(policy),
          takes_low_bits_(policy == Policy::Linear && count_bits(buckets) == 1),
          buckets_(buckets),
          reciprocal_(~std::uint64_t{0} / buckets) {}

    // Scrambling rotates each round by a different amount. A contiguous range still fills the
    // buckets evenly, and no stride keeps hitting the same one.
    Place operator()(std::uint64_t number) const {
        if (takes_low_bits_) return {static_cast<unsigned>(number & (buckets_ - 1)), number >> lowest_bit(buckets_)};
        auto round = static_cast<std::uint64_t>(__uint128_t{number} * reciprocal_ >> 64);  // or one too few
        round += number - round * buckets_ >= buckets_;
        const auto bucket = static_cast<unsigned>(number - round * buckets_);
        return {policy_ == Policy::Scrambled ? rotate(bucket, scramble(round)) : bucket, round};
    }

    // By `share` / 2^32 of a whole turn.
    unsigned rotate(unsigned bucket, std::uint32_t share) const {
        bucket += std::uint64_t{share} * buckets_ >> 32;
        return std::min(bucket, bucket - buckets_);
    }

    unsigned bucket_of(std::uint64_t number) const { return (*this)(number).bucket; }

    unsigned buckets() const { return buckets_; }

private:
    Policy policy_;
    bool takes_low_bits_;
    unsigned buckets_;
    std::uint64_t reciprocal_;
};

// Each address bit from 16 up flips some of a line's number, as `l1.set_xor` lists. The bits beyond those are
// scrambled.
class XorFold {
public:
    explicit XorFold(const Parameters& arch) : is_on_(arch.names.at("l1.set_hash") == "xor") {
        std::istringstream words(arch.names.at("l1.set_xor"));
        for (unsigned flips; listed_ < 16 && words >> flips; ++listed_)
            for (unsigned byte = 0; byte < 256; ++byte) flips_[listed_ / 8][byte] ^= (byte >> listed_ % 8 & 1) * flips;
    }

    // The last answer for a line's high bits, which its neighbours share.
    struct Memo {
        Address high = 0, flips = 0;
    };

    Address operator()(Address line, Memo& last) const {
        if (const Address high = line >> kLowBits; high != last.high && is_on_)
            last = {high,
                    flips_[0][high & 255] ^ flips_[1][high >> 8 & 255] ^ scramble(high >> listed_) % (1 << kLowBits)};
        return line ^ last.flips;
    }

private:
    static constexpr unsigned kLowBits = 9;

    bool is_on_;
    unsigned listed_ = 0;
    std::array<std::array<std::uint16_t, 256>, 2> flips_{};
};

// Renumbers: each low bit of a number becomes the bits that are listed for it, and those are combined by XOR.
class XorShuffle {
public:
    explicit XorShuffle(const std::string& listed) {
        std::istringstream words(listed);
        for (unsigned bits; words >> bits; ++listed_)
            for (unsigned low = 0; low < 1u << listed_; ++low) low_.push_back(low_[low] ^ bits);
    }

    bool is_on() const { return listed_; }
    Address unlisted_bits(Address number) const { return number >> listed_; }

    Address operator()(Address number) const {
        const Address high = unlisted_bits(number) << listed_;
        return high | low_[number - high];
    }

private:
    std::vector<std::uint16_t> low_{0};
    unsigned listed_ = 0;
};

}  // namespace engine
