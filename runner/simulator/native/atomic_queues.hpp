// A slice's atomics pass through a few queues, and leave each in order. So one that misses holds up those behind it.
// Only so many can wait for one line, and the next stops the slice: a popular line and many misses are slow together.
#pragma once

#include "set_hash.hpp"

namespace engine {

class AtomicQueues {
public:
    explicit AtomicQueues(const Parameters& arch)
        : most_for_a_line_(arch.count("l2.atomics_per_line")),
          lines_together_(arch.count("l2.interleave") / kLineBytes),
          queues_(arch.count("l2.atomic_queues")) {}

    bool exist() const { return !queues_.empty(); }

    // Adds an atomic whose turn comes at `now`. It can leave at `ready`, and no sooner than `stay` after it enters.
    // `line` counts the lines of this group and partition alone.
    struct Passage {
        Cycle enters, leaves;
    };
    Passage pass(Address line, Cycle now, Cycle ready, Cycle stay) {
        Fifo<Waiting>& queue = queues_[scramble(line / lines_together_) % queues_.size()];
        while (!queue.empty() && queue.front().leaves <= now) queue.pop();
        const Cycle enters = std::max(now, room_at(queue, line));
        const Cycle leaves = std::max({ready, enters + stay, queue.empty() ? now : queue.back().leaves});
        if (leaves > now) queue.push({line, leaves});
        return {enters, leaves};
    }

private:
    struct Waiting {
        Address line;
        Cycle leaves;
    };

    Cycle room_at(const Fifo<Waiting>& queue, Address line) const {
        for (std::size_t index = queue.size(), lacking = most_for_a_line_; index >= lacking;)
            if (queue[--index].line == line && !--lacking) return queue[index].leaves;
        return 0;
    }

    unsigned most_for_a_line_, lines_together_;
    std::vector<Fifo<Waiting>> queues_;
};

}  // namespace engine
