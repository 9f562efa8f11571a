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

    // `level` is the arch's group: "l1" or "l2". In a set that is fuller than `evict_first_share`,
    // lines marked by `evict_first` are replaced although there are free ways.
    Cache(const Parameters& arch, const std::string& level, double evict_first_share = 1)
        : ways_(arch.count(level + ".ways")),
          evict_first_share_(evict_first_share),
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

    // Has the host load what a look-up in the set will need.
    void prefetch(unsigned set) const {
        const std::size_t first = std::size_t{set} * ways_;
        __builtin_prefetch(&used_[set]);
        __builtin_prefetch(&stamps_[first]);
        for (unsigned way = 0; way < ways_; way += 8) __builtin_prefetch(&tags_[first + way]);
        __builtin_prefetch(&tags_[first + ways_ - 1]);
    }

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
        const unsigned used = used_[set];
        const bool crowded = used == ways_ || (used && used >= share_of_ways(evict_first_share_, set));
        const unsigned way = crowded ? replacement_.victim(&stamps_[slot], used) : 0;
        if (!crowded || (used < ways_ && !replacement_.is_demoted(stamps_[slot + way]))) {
            slot += used_[set]++;
        } else {
            slot += way;
            victim = {tags_[slot], states_[slot]};
        }
        tags_[slot] = line;
        replacement_.on_fill(stamps_[slot]);
        return states_[slot] = State{};
    }

    // Puts a line that is present ahead of all normal lines for replacement, until its next use.
    void evict_first(unsigned set, Address line) { replacement_.demote(stamps_[slot_of(set, line)]); }

    // Calls `visit(line, state)` on the oldest of the set's lines that are `chosen`, if there are more than `most`.
    template <class Chosen, class Visit>
    void limit(unsigned set, unsigned most, Chosen chosen, Visit visit) {
        if (used_[set] <= most) return;
        std::size_t oldest = kAbsent;
        unsigned count = 0;
        for (std::size_t slot = std::size_t{set} * ways_, end = slot + used_[set]; slot < end; ++slot) {
            if (!chosen(states_[slot])) continue;
            if (!count++ || replacement_.is_older(stamps_[slot], stamps_[oldest])) oldest = slot;
        }
        if (count > most) visit(tags_[oldest], states_[oldest]);
    }

    // A share of the ways, rounded up in some sets and down in others.
    unsigned share_of_ways(double share, unsigned set) const {
        return static_cast<unsigned>(share * ways_ + (set % 8 + 0.5) / 8);
    }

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
    double evict_first_share_;
    SetHash::Policy hash_policy_;
    SetHash hash_;
    Replacement replacement_;
    std::vector<std::uint16_t> used_;  // the ways of a set fill from the front
    std::vector<Address> tags_;
    std::vector<Replacement::Stamp> stamps_;
    std::vector<State> states_;
};

}  // namespace engine
