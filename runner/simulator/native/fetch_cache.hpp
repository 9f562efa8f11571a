// An SM's instruction cache, or one bank of its constant cache. It starts each kernel cold and replaces its
// oldest line. A miss takes a fixed time, and causes no traffic in L2.
#pragma once

#include "prefetch.hpp"

namespace engine {

class FetchCache {
public:
    FetchCache(const Parameters& arch, const std::string& group, unsigned line_bytes, bool cold)
        : capacity_(arch.count(group + ".size") / line_bytes),
          prefetch_lines_(arch.count(group + ".prefetch_lines")),
          miss_latency_(arch.cycles(group + ".miss_latency")),
          first_miss_latency_(cold ? arch.cycles(group + ".cold_miss_latency") : miss_latency_),
          line_interval_(arch.cycles(group + ".line_interval")) {}

    // Lines are numbered from 0 in order of address. The table grows if there are more.
    void prepare(unsigned lines) { lines_.resize(lines + prefetch_lines_ + 1); }

    // The first miss in each run of so many lines takes this long, and brings the others nearer.
    void set_first_miss(Cycle latency, unsigned lines) { first_miss_latency_ = latency, run_lines_ = lines; }

    // The lines from `first` on are further off than those before it.
    void set_far_miss(Cycle latency, unsigned first) { far_miss_latency_ = latency, first_far_line_ = first; }

    // A line that the launch itself brings along.
    void preload(std::uint32_t number) { lines_[number] = {0, ++fills_, false}; }

    // When the line is there.
    Cycle fetch(Cycle now, std::uint32_t number) {
        if (number >= lines_.size()) return fill(now, number);
        const Line& line = lines_[number];
        return line.used && holds(line) ? line.ready : fill(now, number);
    }

    // Of a line that `prepare` made room for. Fetching it would then change nothing.
    bool has_at_hand(Cycle now, std::uint32_t number) const {
        const Line& line = lines_[number];
        return line.used && fills_ - line.fill < capacity_ && line.ready < now;
    }

    void prefetch_after(std::uint32_t number) const {
        if (number < lines_.size()) prefetch(&lines_[number] + 1);
    }

private:
    [[gnu::noinline]] Cycle fill(Cycle now, std::uint32_t number) {
        const std::size_t end = std::size_t{number} + prefetch_lines_ + 1;
        if (end + run_lines_ > lines_.size()) lines_.resize(end + run_lines_);
        Line& line = lines_[number];
        Cycle ready = now + std::max(first_miss_latency_, number < first_far_line_ ? 0 : far_miss_latency_);
        for (unsigned first = number / run_lines_ * run_lines_, other = first; other < first + run_lines_; ++other)
            if (lines_[other].fill && (other != number || !holds(line)))
                ready = std::min(ready, std::max(now + miss_latency_, lines_[other].ready));
        for (std::size_t next = number; next < end; ++next) {
            if (!holds(lines_[next])) lines_[next] = {ready, ++fills_, false};
            lines_[next].ready = std::min(lines_[next].ready, ready);  // a jump does not wait for the lines before it
            ready = std::max(ready, lines_[next].ready + line_interval_);
        }
        line.used = true;
        return line.ready;
    }

    struct Line {
        Cycle ready = 0;
        std::uint64_t fill = 0;
        bool used = false;  // the first use of a line prefetches those after it
    };

    bool holds(const Line& line) const { return line.fill && fills_ - line.fill < capacity_; }

    unsigned capacity_, prefetch_lines_, run_lines_ = 1, first_far_line_ = 0;
    Cycle miss_latency_, first_miss_latency_, line_interval_, far_miss_latency_ = 0;
    std::vector<Line> lines_;
    std::uint64_t fills_ = 0;
};

}  // namespace engine
