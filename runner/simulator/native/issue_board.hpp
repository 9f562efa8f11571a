// When each warp of a sub-core can issue: once its operands are ready and its unit is free.
//
// This is asked in every cycle, so the times are also kept as small offsets from a recent cycle, the
// origin, of which sixteen are compared at once. They are in order of rank: the oldest warp has rank 0.
#pragma once

#include <numeric>

#include "host.hpp"
#include "program.hpp"

namespace engine {

class IssueBoard {
public:
    static constexpr std::int16_t kAbsent = INT16_MAX, kFar = kAbsent - 1;

    void prepare(unsigned places) {
        places_ = places;
        std::iota(place_of_.begin(), place_of_.end(), 0);
        rank_of_ = place_of_;
        ready_at_.fill(kNever);
    }

    unsigned place_of(unsigned rank) const { return place_of_[rank]; }
    unsigned rank_of(unsigned place) const { return rank_of_[place]; }
    Cycle ready_at(unsigned place) const { return ready_at_[place]; }
    Cycle free_at(Unit unit) const { return unit_free_[static_cast<std::size_t>(unit)]; }

    // `set_origin` must follow.
    void make_youngest(unsigned place) {
        for (unsigned rank = rank_of_[place]; rank + 1 < places_; ++rank)
            rank_of_[place_of_[rank] = place_of_[rank + 1]] = rank;
        place_of_[rank_of_[place] = places_ - 1] = place;
    }

    void set_origin(Cycle now) {
        origin_ = now;
        for (std::size_t unit = 0; unit < kUnits; ++unit) unit_offsets_[unit] = offset_of(unit_free_[unit]);
        for (unsigned place = 0; place < places_; ++place) add(place, ready_at_[place], wanted_[place]);
    }

    void add(unsigned place, Cycle ready, Unit unit) {
        const unsigned rank = rank_of_[place];
        ready_at_[place] = ready;
        wanted_[place] = unit;
        ready_[rank] = offset_of(ready);
        free_[rank] = unit_offsets_[static_cast<std::size_t>(unit)];
        units_[rank] = static_cast<std::uint16_t>(unit);
    }

    void remove(unsigned place) {
        ready_at_[place] = kNever;
        ready_[rank_of_[place]] = kAbsent;
    }

    void set_free(Unit unit, Cycle time) {
        const std::int16_t offset = unit_offsets_[static_cast<std::size_t>(unit)] = offset_of(time);
        unit_free_[static_cast<std::size_t>(unit)] = time;
        for_each_row([&](unsigned first) {
            const Sixteen waits = Sixteen::load(&units_[first]) == static_cast<int>(unit);
            where(waits, offset, Sixteen::load(&free_[first])).store(&free_[first]);
        });
    }

    // The ranks of the warps that can issue before that offset.
    std::uint64_t eligible(Sixteen offset) const {
        std::uint64_t ranks = 0;
        for_each_row([&](unsigned first) { ranks |= std::uint64_t{(issue_offsets(first) < offset).bits()} << first; });
        return ranks;
    }

    void lower_to_earliest(Sixteen& offsets) const {
        for_each_row([&](unsigned first) { offsets = smaller(offsets, issue_offsets(first)); });
    }

private:
    static constexpr auto kUnits = static_cast<std::size_t>(Unit::Count);
    using Offsets = std::array<std::uint16_t, kPlacesPerSubCore>;

    template <class Visit>
    void for_each_row(Visit visit) const {
        visit(0);
        for (unsigned first = Sixteen::kSize; __builtin_expect(first < places_, 0); first += Sixteen::kSize)
            visit(first);
    }

    Sixteen issue_offsets(unsigned first) const {
        return larger(Sixteen::load(&ready_[first]), Sixteen::load(&free_[first]));
    }

    std::int16_t offset_of(Cycle time) const {
        const Cycle offset = time - origin_;
        if (__builtin_expect(offset > kFar, 0)) return time == kNever ? kAbsent : kFar;
        return static_cast<std::int16_t>(offset & ~(offset >> 63));
    }

    static constexpr Offsets all_absent() {
        Offsets offsets{};
        for (std::uint16_t& offset : offsets) offset = kAbsent;
        return offsets;
    }

    Cycle origin_ = 0;
    unsigned places_ = 0;
    std::array<std::int16_t, kUnits> unit_offsets_{};
    std::array<Cycle, kUnits> unit_free_{};
    alignas(Sixteen) Offsets ready_ = all_absent(), free_{}, units_{};  // by rank
    std::array<std::uint8_t, kPlacesPerSubCore> place_of_, rank_of_;
    std::array<Unit, kPlacesPerSubCore> wanted_{};
    std::array<Cycle, kPlacesPerSubCore> ready_at_;
};

}  // namespace engine
