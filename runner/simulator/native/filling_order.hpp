// The SMs to which the first blocks of a grid go.
//
// The GPCs take turns, and in each turn every SM of one gets a block. A chip with unequal GPCs keeps a few SMs apart,
// which lead: their turn comes first, and more often. Blocks too few for all SMs are spread over the GPCs and their
// pairs.
#pragma once

#include "interconnect.hpp"

namespace engine {

inline std::vector<unsigned> filling_order(const Parameters& arch, const Topology& topology, std::uint64_t blocks,
                                           unsigned blocks_per_sm) {
    const unsigned sms = arch.count("sm.count"), gpcs = topology.gpcs;
    const unsigned most_leading = sms % (2 * gpcs) ? arch.count("launch.lead_blocks") : 0;
    std::vector<unsigned> leading;
    std::vector<std::vector<unsigned>> turns(gpcs);
    for (unsigned sm = 0; sm < sms; ++sm) {
        const unsigned gpc = topology.gpc_of(sm);
        (gpc == gpcs - 1 && leading.size() < most_leading ? leading : turns[gpc]).push_back(sm);
    }

    std::vector<unsigned> order;
    const auto append = [&](const std::vector<unsigned>& some) { order.insert(order.end(), some.begin(), some.end()); };
    const auto rounds = static_cast<unsigned>(std::min<std::uint64_t>(blocks / sms, blocks_per_sm));
    const unsigned lead_period = divide_up(3 * gpcs, 4);  // an H200's lead after five turns, and then after every six
    for (unsigned turn = 0, led = 0; turn < rounds * gpcs; ++turn) {
        for (; led < rounds && led * lead_period <= turn + 1; ++led) append(leading);
        append(turns[turn % gpcs]);
    }
    if (rounds == blocks_per_sm) return order;

    // The first SM of each pair goes before the second of any.
    std::vector<std::tuple<unsigned, unsigned, unsigned>> wanted;
    for (unsigned gpc = 0; gpc < gpcs; ++gpc)
        for (unsigned place = 0; place < turns[gpc].size(); ++place)
            wanted.emplace_back(place % 2, place, turns[gpc][place]);
    std::sort(wanted.begin(), wanted.end());
    const std::size_t left = blocks % sms;
    std::vector<bool> gets_one(sms);
    for (std::size_t index = 0; leading.size() + index < left; ++index) gets_one[std::get<2>(wanted[index])] = true;
    append(leading);
    for (const bool chosen : {true, false})  // the others follow, as clusters may leave places unused
        for (const std::vector<unsigned>& turn : turns)
            std::copy_if(turn.begin(), turn.end(), std::back_inserter(order),
                         [&](unsigned sm) { return gets_one[sm] == chosen; });
    for (unsigned round = rounds + 1; round < blocks_per_sm; ++round) {
        append(leading);
        for (const std::vector<unsigned>& turn : turns) append(turn);
    }
    return order;
}

}  // namespace engine
