// Lines that a store keeps busy for a short time. Of two that share an entry, the earlier is forgotten.
#pragma once

#include "common.hpp"
#include "prefetch.hpp"

namespace engine {

class BusyLines {
public:
    struct Wait {
        Cycle cycles = 0;
        unsigned holder = 0;
    };

    explicit BusyLines(unsigned entries) : count_(entries) {}

    void hold(Address line, Cycle until, unsigned holder = 0) {
        if (entries_.empty()) entries_.resize(count_);
        entries_[place_of(line)] = {static_cast<std::uint32_t>(line), holder, until};
        last_ = std::max(last_, until);
    }

    Wait wait_for(Address line, Cycle now) const {
        if (last_ <= now) return {};
        const Entry& entry = entries_[place_of(line)];
        if (entry.line != static_cast<std::uint32_t>(line) || entry.until <= now) return {};
        return {entry.until - now, entry.holder};
    }

    void prefetch_for(Address line) const { prefetch(entries_.data() + place_of(line) * !entries_.empty()); }

private:
    struct Entry {
        std::uint32_t line = 0, holder = 0;
        Cycle until = 0;
    };

    std::size_t place_of(Address line) const { return (line * 0x9E3779B97F4A7C15 >> 32) * count_ >> 32; }

    Cycle last_ = 0;
    unsigned count_;
    std::vector<Entry> entries_;
};

}  // namespace engine
