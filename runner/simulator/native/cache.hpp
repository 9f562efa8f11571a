// A set-associative tag store. `State` is what its owner keeps about the sectors of a line.
#pragma once

#include "replacement.hpp"

namespace engine {

template <class State>
class Cache {
public:
    static constexpr Address kEmpty = ~Address{0};

    struct Victim {
        Address line = kEmpty;
        State state{};
    };

    // `level` is the arch's group: "l1" or "l2".
    Cache(const Parameters& arch, const std::string& level)
        : ways_(arch.count(level + ".ways")),
          hash_policy_(SetHash::named(arch, level + ".set_hash")),
          hash_(hash_policy_, 1),
          replacement_(arch, level + ".replacement") {}

    // Empties the cache and gives it as many whole sets as fit into `bytes`.
    void reset(std::uint64_t bytes) {
        const auto sets = static_cast<unsigned>(std::max<std::uint64_t>(1, bytes / kLineBytes / ways_));
        hash_ = SetHash(hash_policy_, sets);
        used_.assign(sets, 0);
        tags_.resize(std::size_t{sets} * ways_);
        stamps_.resize(tags_.size());
        states_.resize(tags_.size());
    }

    void clear() { std::fill(used_.begin(), used_.end(), 0); }
    std::size_t lines() const { return tags_.size(); }
    unsigned set_of(std::uint64_t number) const { return hash_(number).bucket; }

    // The line's state, or null. Counts as a use.
    State* find(unsigned set, Address line) {
        const std::size_t slot = slot_of(set, line);
        if (slot == kAbsent) return nullptr;
        replacement_.on_hit(stamps_[slot]);
        return &states_[slot];
    }

    // Makes room for a line that is absent, and returns its blank state.
    State& insert(unsigned set, Address line, Victim& victim) {
        std::size_t slot = std::size_t{set} * ways_;
        if (used_[set] < ways_) {
            slot += used_[set]++;
        } else {
            slot += replacement_.victim(&stamps_[slot], ways_);
            victim = {tags_[slot], states_[slot]};
        }
        tags_[slot] = line;
        replacement_.on_fill(stamps_[slot]);
        return states_[slot] = State{};
    }

    // Puts a line that is present ahead of all normal lines for replacement, until its next use.
    void evict_first(unsigned set, Address line) { replacement_.demote(stamps_[slot_of(set, line)]); }

    void erase(unsigned set, Address line) {
        const std::size_t slot = slot_of(set, line);
        if (slot == kAbsent) return;
        const std::size_t last = std::size_t{set} * ways_ + --used_[set];
        tags_[slot] = tags_[last];
        stamps_[slot] = stamps_[last];
        states_[slot] = states_[last];
    }

private:
    static constexpr std::size_t kAbsent = ~std::size_t{0};

    std::size_t slot_of(unsigned set, Address line) const {
        const std::size_t first = std::size_t{set} * ways_;
        for (std::size_t slot = first, end = first + used_[set]; slot < end; ++slot)
            if (tags_[slot] == line) return slot;
        return kAbsent;
    }

    unsigned ways_;
    SetHash::Policy hash_policy_;
    SetHash hash_;
    Replacement replacement_;
    std::vector<std::uint16_t> used_;  // the ways of a set fill from the front
    std::vector<Address> tags_;
    std::vector<Replacement::Stamp> stamps_;
    std::vector<State> states_;
};

}  // namespace engine
