// When each warp of a sub-core can issue: once its operands are ready and its unit is free.
//
// This is asked for every instruction, so the times are also kept as small offsets from a recent cycle, the
// origin, of which sixteen are compared at once. They are in order of rank: the oldest warp has rank 0.
#pragma once

#include <numeric>

#include "host.hpp"
#include "program.hpp"

namespace engine {

class IssueBoard {
public:
    void prepare(unsigned places) {
        places_ = places;
        std::iota(place_of_.begin(), place_of_.end(), 0);
        rank_of_ = place_of_;
        ready_.fill(kAbsent), issue_.fill(kAbsent);
    }

    unsigned place_of(unsigned rank) const { return place_of_[rank]; }
    unsigned rank_of(unsigned place) const { return rank_of_[place]; }
    Cycle ready_at(unsigned rank) const { return ready_at_[rank]; }
    Cycle free_at(Unit unit) const { return unit_free_[static_cast<std::size_t>(unit)]; }

    // The ranks of that warp's block, from its own on.
    std::uint64_t block_of(unsigned rank) const {
        const std::uint64_t later_firsts = firsts_ & ~std::uint64_t{1} << rank;
        return ((later_firsts & -later_firsts) - 1) & ~std::uint64_t{0} << rank;
    }

    // A block's warps come one after another.
    void make_youngest(unsigned place, bool follows_its_block) {
        const unsigned first = rank_of_[place];
        const std::uint64_t older = (std::uint64_t{1} << first) - 1, youngest = std::uint64_t{1} << (places_ - 1);
        firsts_ = (firsts_ & (older << 1 | 1)) | (firsts_ >> 1 & ~older);  // the next warp inherits the mark
        firsts_ = follows_its_block ? firsts_ & ~youngest : firsts_ | youngest;
        const auto move_last = [&](auto& by_rank) {
            std::rotate(by_rank.begin() + first, by_rank.begin() + first + 1, by_rank.begin() + places_);
        };
        move_last(place_of_), move_last(ready_at_), move_last(ready_), move_last(issue_), move_last(units_);
        for (unsigned rank = first; rank < places_; ++rank) rank_of_[place_of_[rank]] = rank;
    }

    // Returns when the warp can issue, as things stand.
    Cycle add(unsigned rank, Cycle ready, Unit unit) {
        const Cycle issue = std::max(ready, free_at(unit));
        ready_at_[rank] = ready;
        ready_[rank] = offset_of(ready);
        issue_[rank] = offset_of(issue);
        units_[rank] = static_cast<std::uint16_t>(unit);
        return issue;
    }

    void remove(unsigned rank) {
        ready_[rank] = kAbsent;
        // The row is read next, and the host would stall on one of which a single number was just stored.
        std::uint16_t* row = &issue_[rank / Sixteen::kSize * Sixteen::kSize];
        larger(Sixteen::load(row), Sixteen::most_at(rank % Sixteen::kSize)).store(row);
    }

    void set_free(Unit unit, Cycle time) {
        unit_free_[static_cast<std::size_t>(unit)] = time;
        const Sixteen offset = offset_of(time);
        for_each_row([&](unsigned first) {
            const Sixteen issue = larger(Sixteen::load(&ready_[first]), offset);
            where(wants(unit, first), issue, Sixteen::load(&issue_[first])).store(&issue_[first]);
        });
    }

    // The same, but quicker, for a time that is no earlier than the unit's last.
    void delay(Unit unit, Cycle time) {
        unit_free_[static_cast<std::size_t>(unit)] = time;
        const Sixteen offset = offset_of(time);
        for_each_row([&](unsigned first) {
            larger(Sixteen::load(&issue_[first]), wants(unit, first) & offset).store(&issue_[first]);
        });
    }

    // The ranks of the warps that can issue.
    std::uint64_t eligible(Cycle now) {
        if (__builtin_expect(now - origin_ >= kFar / 2, 0)) set_origin(now);
        const Sixteen next_cycle = static_cast<int>(now + 1 - origin_);
        std::uint64_t ranks = 0;
        for_each_row([&](unsigned first) {
            ranks |= std::uint64_t{(Sixteen::load(&issue_[first]) < next_cycle).bits()} << first;
        });
        return ranks;
    }

    // No warp can issue before this.
    Cycle earliest() const {
        Sixteen offsets = Sixteen::load(&issue_[0]);
        for_later_rows([&](unsigned first) { offsets = smaller(offsets, Sixteen::load(&issue_[first])); });
        const int offset = offsets.least();
        return std::max(origin_ + offset, kNever * (offset == kAbsent));  // with no branch to mispredict
    }

private:
    static constexpr std::int16_t kAbsent = INT16_MAX, kFar = kAbsent - 1;
    static constexpr auto kUnits = static_cast<std::size_t>(Unit::Count);
    using Offsets = std::array<std::uint16_t, kPlacesPerSubCore>;

    [[gnu::noinline]] void set_origin(Cycle now) {
        origin_ = now;
        for (unsigned rank = 0; rank < places_; ++rank)
            if (ready_[rank] != kAbsent) add(rank, ready_at_[rank], static_cast<Unit>(units_[rank]));
    }

    template <class Visit>
    void for_each_row(Visit visit) const {
        visit(0), for_later_rows(visit);
    }

    template <class Visit>
    void for_later_rows(Visit visit) const {
        for (unsigned first = Sixteen::kSize; __builtin_expect(first < places_, 0); first += Sixteen::kSize)
            visit(first);
    }

    Sixteen wants(Unit unit, unsigned first) const { return Sixteen::load(&units_[first]) == static_cast<int>(unit); }

    // A time that is too far off is looked at again when the origin has moved.
    std::int16_t offset_of(Cycle time) const {
        const Cycle offset = time - origin_;
        if (__builtin_expect(static_cast<std::uint64_t>(offset) > kFar, 0)) return offset < 0 ? 0 : kFar;
        return static_cast<std::int16_t>(offset);
    }

    Cycle origin_ = 0;
    std::uint64_t firsts_ = 0;  // the ranks at which a block begins
    unsigned places_ = 0;
    std::array<Cycle, kUnits> unit_free_{};
    alignas(32) Offsets ready_, issue_, units_{};
    std::array<std::uint8_t, kPlacesPerSubCore> place_of_, rank_of_;
    std::array<Cycle, kPlacesPerSubCore> ready_at_{};
};

}  // namespace engine
