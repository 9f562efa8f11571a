// A cache of a few lines of constants, which replaces its oldest.
#pragma once

#include "program.hpp"

namespace engine {

class RecentLines {
public:
    explicit RecentLines(std::size_t bytes) : capacity_(bytes / kConstantLineBytes) {}

    // When the line is there. `fill` says so for one that is absent. With no room, all are.
    template <class Fill>
    Cycle fetch(std::uint32_t line, Fill fill) {
        if (!capacity_) return 0;
        for (const auto& [held, ready] : lines_)
            if (held == line) return ready;
        if (lines_.size() == capacity_) lines_.erase(lines_.begin());
        return lines_.emplace_back(line, fill()).second;
    }

private:
    std::size_t capacity_;
    std::vector<std::pair<std::uint32_t, Cycle>> lines_;
};

}  // namespace engine
