// Shortens loops that only wait for another warp. Tracing slows that warp, so they spin far too often.
#pragma once
#include <algorithm>
#include <vector>

#include "program.h"

namespace tracer {

// Removes each poll that its lanes repeat, at the same address, before they do anything else.
inline void keep_last_polls(const Program& program, std::vector<Event>& events) {
    std::vector<Event> later;  // for each instruction, the poll that comes next, with the lanes that go straight to it
    auto kept = events.end();
    for (auto event = events.rbegin(); event != events.rend(); ++event) {
        if (program[event->node].flags & kWaits) {
            const uint64_t address = has_addresses(event->kind()) ? event->base : 0;
            auto next = std::find_if(later.begin(), later.end(), [&](const Event& e) { return e.node == event->node; });
            if (next == later.end()) next = later.insert(next, Event{event->node, 0, 0, nullptr, 0});
            if (next->base == address && !(event->lanes & ~next->lanes)) continue;
            next->base = address;
            next->lanes = event->lanes;
        } else {
            for (Event& next : later) next.lanes &= ~event->lanes;
        }
        *--kept = *event;
    }
    events.erase(events.begin(), kept);
}

}  // namespace tracer
