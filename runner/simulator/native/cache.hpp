// A set-associative tag store. `State` is what its owner keeps about the sectors of a line.
#pragma once

#include <memory>

#include "huge_pages.hpp"
#include "recency.hpp"
#include "replacement.hpp"
#include "set_hash.hpp"

namespace engine {

enum LineFlag : int { kDirty = 1, kPartial = 2 };  // partial: some of its dirty sectors lack bytes

template <class State>
class Cache {
public:
    struct Line : State {
        Address number;
    };

    // `level` is the arch's group: "l1" or "l2". In a set that is fuller than `evict_first_share`,
    // lines marked by `evict_first` are replaced although there are free ways.
    Cache(const Parameters& arch, const std::string& level, double evict_first_share = 1)
        : ways_(arch.count(level + ".ways")),
          evict_first_share_(evict_first_share),
          hash_policy_(SetHash::named(arch, level + ".set_hash")),
          hash_(hash_policy_, 1),
          replacement_(Registry<Replacement>::make(arch, level + ".replacement")) {}

    // Empties the cache and gives it as many whole sets as fit into `bytes`.
    void reset(std::uint64_t bytes, HugePages& pages) {
        sets_ = static_cast<unsigned>(std::max<std::uint64_t>(1, bytes / kLineBytes / ways_));
        hash_ = SetHash(hash_policy_, sets_);
        used_ = pages.take<std::uint16_t>(sets_);
        marks_ = pages.take<std::uint16_t>(lines() + Sixteen::kSize);
        stamps_ = pages.take<Recency::Stamp>(lines());
        if (replacement_->keeps_state()) states_ = pages.take<Replacement::State>(lines());
        lines_ = pages.take<Line>(lines());
        clear();
    }

    void clear() { std::fill_n(used_, sets_, 0), held_ = 0; }
    Policy& policy() { return *replacement_; }
    std::size_t lines() const { return std::size_t{sets_} * ways_; }
    unsigned sets() const { return sets_; }
    std::size_t held() const { return held_; }
    bool is_full(unsigned set) const { return used_[set] == ways_; }
    unsigned set_of(std::uint64_t number) const { return hash_.bucket_of(number); }

    // The line, or null. Unlike `find`, this is no use of it.
    const Line* peek(unsigned set, Address number) const {
        const std::size_t slot = slot_of(set, number);
        return slot == kAbsent ? nullptr : &lines_[slot];
    }

    [[gnu::always_inline]] Line* find(const CacheAccess& access) {
        const std::size_t slot = slot_of(access.set, access.line);
        if (slot == kAbsent) return nullptr;
        stamps_[slot] = recency_.now();
        if (states_) replacement_->on_hit(access, states_[slot]);
        return &lines_[slot];
    }

    // Makes room for a line that is absent, and returns it blank. A dirty victim goes to `write_back` first.
    template <class WriteBack>
    Line& insert(const CacheAccess& access, WriteBack write_back) {
        const unsigned way = way_for(access);
        const std::size_t slot = std::size_t{access.set} * ways_ + way;
        if (way == used_[access.set]) {
            ++used_[access.set], ++held_;
        } else {
            note_loss(lines_[slot]);
            if (marks_[slot] & kDirty) write_back(lines_[slot]);
        }
        marks_[slot] = mark_of(access.line);
        stamps_[slot] = recency_.now();
        if (states_) states_[slot] = replacement_->on_fill(access);
        return lines_[slot] = Line{State{}, access.line};
    }

    Line& insert(const CacheAccess& access) {
        return insert(access, [](Line&) {});
    }

    Recency::Stamp next_stamp() const { return recency_.next(); }

    // Whether the lines used from that stamp on are all still there, and so young that one more use hardly matters.
    bool is_undisturbed_since(Recency::Stamp stamp) const {
        return !states_ && recency_.is_recent(stamp) && recency_.is_older(youngest_lost_, stamp);
    }

    // That line, or some of its data, is going.
    void note_loss(const Line& line) {
        const Recency::Stamp stamp = stamps_[&line - lines_];
        youngest_lost_ = recency_.is_older(youngest_lost_, stamp) ? stamp : youngest_lost_;
    }

    // Puts a line ahead of all normal lines for replacement, until its next use.
    void evict_first(const Line& line) { stamps_[&line - lines_] = recency_.long_ago(); }

    // A line that is partial is dirty too.
    void set_flags(const Line& line, unsigned flags) {
        std::uint16_t& mark = marks_[&line - lines_];
        mark = (mark & ~kFlags) | flags;
    }

    // The oldest of the set's dirty lines, if they take more than that share of its ways.
    Line* dirty_beyond(double share, unsigned set) {
        std::size_t oldest = kAbsent;
        unsigned count = 0;
        first_slot(set, has<kDirty>, [&](std::size_t slot) {
            oldest = !count++ || recency_.is_older(stamps_[slot], stamps_[oldest]) ? slot : oldest;
            return false;
        });
        return count > share_of_ways(share, set) ? &lines_[oldest] : nullptr;
    }

    // Whether one more line of the set can be partial, if that share of its ways can.
    bool has_room_for_partial(double share, unsigned set) const {
        unsigned count = 0;
        first_slot(set, has<kPartial>, [&](std::size_t) { return ++count, false; });
        return count < share_of_ways(share, set);
    }

    // Returns whether it was there.
    bool erase(unsigned set, Address number) {
        const std::size_t slot = slot_of(set, number);
        if (slot != kAbsent) vacate(set, slot);
        return slot != kAbsent;
    }

    void erase_oldest(unsigned set) {
        const std::size_t first = std::size_t{set} * ways_;
        if (used_[set]) vacate(set, first + recency_.oldest(&stamps_[first], used_[set]));
    }

    // These have the host load what a look-up will need: the set, and some time later the line.
    void prefetch_set(unsigned set) const {
        const std::size_t first = std::size_t{set} * ways_;
        prefetch(&used_[set]);
        prefetch(&marks_[first]), prefetch(&marks_[first + ways_ - 1]);
        prefetch(&stamps_[first]), prefetch(&stamps_[first + ways_ - 1]);
    }

    bool prefetch_line(unsigned set, Address number) const {
        const std::size_t first = std::size_t{set} * ways_,
                          found = slot_of(set, number, [](std::size_t) { return true; });
        const unsigned used = used_[set];
        prefetch(
            &lines_[found != kAbsent ? found : first + (used < ways_ ? used : recency_.oldest(&stamps_[first], used))]);
        return found != kAbsent;
    }

    // The same at once, for a set that is small.
    void prefetch_small_set(unsigned set) const {
        const std::size_t first = std::size_t{set} * ways_;
        prefetch(&used_[set]), prefetch(&marks_[first]), prefetch(&stamps_[first]), prefetch(&lines_[first]);
    }

    void prefetch_all() const {
        prefetch(used_, sets_);
        prefetch(marks_, lines());
        prefetch(stamps_, lines());
        prefetch(lines_, lines());
    }

private:
    static constexpr std::size_t kAbsent = ~std::size_t{0};
    static constexpr unsigned kFewWays = 4;
    static constexpr int kFlags = kDirty | kPartial;

    template <LineFlag flag>
    static Sixteen has(Sixteen marks) {
        return (marks & flag) == flag;
    }

    static std::uint16_t mark_of(Address number) { return number * 0x9E3779B97F4A7C15 >> 50 << 2; }

    void vacate(unsigned set, std::size_t slot) {
        const std::size_t last = std::size_t{set} * ways_ + --used_[set];
        --held_;
        note_loss(lines_[slot]);
        marks_[slot] = marks_[last];
        stamps_[slot] = stamps_[last];
        lines_[slot] = lines_[last];
        if (states_) states_[slot] = states_[last];
    }

    // A free way, or the way of a line that has to go.
    unsigned way_for(const CacheAccess& access) {
        const std::size_t first = std::size_t{access.set} * ways_;
        const unsigned used = used_[access.set];
        if (used < ways_ && (!used || used < share_of_ways(evict_first_share_, access.set))) return used;
        const unsigned oldest = recency_.oldest(&stamps_[first], used);
        if (recency_.is_long_ago(stamps_[first + oldest])) return oldest;
        if (used < ways_) return used;
        const unsigned way = replacement_->victim(access, {states_ ? &states_[first] : nullptr, ways_, oldest});
        if (way >= ways_) throw std::logic_error("the replacement policy chose a way that the set does not have");
        return way;
    }

    // A share of the ways, rounded up in some sets and down in others.
    unsigned share_of_ways(double share, unsigned set) const {
        return static_cast<unsigned>(share * ways_ + (set % 8 + 0.5) / 8);
    }

    // Among the set's lines whose marks are `chosen`, the first that is `wanted`.
    template <class Chosen, class Wanted>
    std::size_t first_slot(unsigned set, Chosen chosen, Wanted wanted) const {
        for (std::size_t first = std::size_t{set} * ways_, end = first + used_[set]; first < end;
             first += Sixteen::kSize) {
            const unsigned used = (1u << std::min<std::size_t>(end - first, Sixteen::kSize)) - 1;
            for (unsigned ways = chosen(Sixteen::load(&marks_[first])).bits() & used; ways; ways &= ways - 1)
                if (wanted(first + lowest_bit(ways))) return first + lowest_bit(ways);
        }
        return kAbsent;
    }

    template <class Wanted>
    std::size_t slot_of(unsigned set, Address number, Wanted wanted) const {
        return first_slot(set, [&](Sixteen marks) { return (marks & ~kFlags) == mark_of(number); }, wanted);
    }

    [[gnu::always_inline]] std::size_t slot_of(unsigned set, Address number) const {
        if (ways_ == kFewWays) {  // without the marks, since all lie in one line of the host
            const std::size_t first = std::size_t{set} * kFewWays;
            unsigned ways = 0;
            for (unsigned way = 0; way < kFewWays; ++way) ways |= unsigned{lines_[first + way].number == number} << way;
            const unsigned way = lowest_bit(ways | 1 << kFewWays);
            return way < used_[set] ? first + way : kAbsent;
        }
        return slot_of(set, number, [&](std::size_t slot) { return lines_[slot].number == number; });
    }

    unsigned ways_, sets_ = 0;
    std::size_t held_ = 0;
    double evict_first_share_;
    SetHash::Policy hash_policy_;
    SetHash hash_;
    Recency recency_;
    Recency::Stamp youngest_lost_ = 0;
    std::unique_ptr<Replacement> replacement_;
    std::uint16_t* used_ = nullptr;   // the ways of a set fill from the front
    std::uint16_t* marks_ = nullptr;  // a hash of each line's number and its flags, so that a miss reads no line
    Recency::Stamp* stamps_ = nullptr;
    Replacement::State* states_ = nullptr;
    Line* lines_ = nullptr;
};

}  // namespace engine
