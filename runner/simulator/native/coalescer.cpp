#include "coalescer.hpp"

namespace engine {
namespace {

constexpr unsigned kWordBytes = 4;
constexpr unsigned kMaxBanks = 64;

LineAccess& entry_for(Address line, std::vector<LineAccess>& lines) {
    for (auto entry = lines.rbegin(); entry != lines.rend(); ++entry)
        if (entry->line == line) return *entry;
    lines.push_back({line});
    return lines.back();
}

void touch_range(Address address, unsigned bytes, std::vector<LineAccess>& lines) {
    while (bytes) {
        const unsigned touched = touch_bytes(entry_for(address / kLineBytes, lines), address, bytes);
        address += touched;
        bytes -= touched;
    }
}

// Wide accesses go twice as many lanes at a time if each lane shares its address with a neighbour.
bool lanes_pair_up(const Access& access, unsigned distance) {
    for (std::uint32_t rest = access.lanes; rest; rest &= rest - 1) {
        const unsigned lane = lowest_bit(rest), partner = lane ^ distance;
        if (access.lanes >> partner & 1 && access.addresses[lane] != access.addresses[partner]) return false;
    }
    return true;
}

// The most elements that any one bank must deliver to `lanes`.
unsigned deepest_bank(const Access& access, std::uint32_t lanes, unsigned shift, unsigned banks, bool broadcast) {
    std::array<std::uint32_t, kMaxBanks> served;  // by bank: a lane for each distinct element
    std::array<std::uint8_t, kMaxBanks> depth{};
    const bool power_of_two = (banks & (banks - 1)) == 0;
    unsigned deepest = 0;
    for (; lanes; lanes &= lanes - 1) {
        const unsigned lane = lowest_bit(lanes);
        const Address element = access.addresses[lane] >> shift;
        const auto bank = static_cast<unsigned>(power_of_two ? element & (banks - 1) : element % banks);
        if (!depth[bank]) served[bank] = 0;
        std::uint32_t others = broadcast ? served[bank] : 0;
        while (others && access.addresses[lowest_bit(others)] >> shift != element) others &= others - 1;
        if (others) continue;
        served[bank] |= 1u << lane;
        deepest = std::max<unsigned>(deepest, ++depth[bank]);
    }
    return deepest;
}

}  // namespace

unsigned touch_bytes(LineAccess& line, Address address, std::uint64_t bytes) {
    const unsigned begin = address % kLineBytes;
    const auto end = static_cast<unsigned>(std::min<std::uint64_t>(kLineBytes, begin + bytes));
    for (unsigned byte = begin; byte < end;) {
        const unsigned sector = byte / kSectorBytes;
        const unsigned count = std::min(end, (sector + 1) * kSectorBytes) - byte;
        line.bytes[sector] |= ~std::uint32_t{0} >> (kSectorBytes - count) << byte % kSectorBytes;
        line.sectors |= 1u << sector;
        byte += count;
    }
    return end - begin;
}

void coalesce(const Access& access, unsigned width, std::vector<LineAccess>& lines) {
    if (access.dense)
        return touch_range(access.addresses[lowest_bit(access.lanes)], width * count_bits(access.lanes), lines);
    for (std::uint32_t rest = access.lanes; rest; rest &= rest - 1)
        touch_range(access.addresses[lowest_bit(rest)], width, lines);
}

void coalesce_local(const Access& access, unsigned width, Address first_line, std::vector<LineAccess>& lines) {
    constexpr Address kOffsetMask = (1 << 24) - 1;
    const unsigned first = lowest_bit(access.lanes);
    for (std::uint32_t rest = access.lanes; rest; rest &= rest - 1) {
        const unsigned lane = lowest_bit(rest);
        const Address offset =
            (access.dense ? access.addresses[first] + (lane - first) * width : access.addresses[lane]) & kOffsetMask;
        for (unsigned byte = 0; byte < width; byte += kWordBytes)
            touch_bytes(entry_for(first_line + (offset + byte) / kWordBytes, lines),
                        lane * kWordBytes + offset % kWordBytes, std::min(width, kWordBytes));
    }
}

void count_atomic_passes(const Access& access, std::vector<LineAccess>& lines) {
    for (LineAccess& line : lines) {
        std::array<std::uint8_t, kLineBytes / kWordBytes> on_word{};
        std::array<std::uint8_t, kSectors> passes{};
        for (std::uint32_t rest = access.dense ? 0 : access.lanes; rest; rest &= rest - 1) {
            const Address address = access.addresses[lowest_bit(rest)];
            if (address / kLineBytes != line.line) continue;
            std::uint8_t& most = passes[address % kLineBytes / kSectorBytes];
            most = std::max(most, ++on_word[address % kLineBytes / kWordBytes]);
        }
        const unsigned total = std::accumulate(passes.begin(), passes.end(), 0u);
        line.passes = static_cast<std::uint8_t>(std::max(total, count_bits(line.sectors)));
    }
}

unsigned count_tag_cycles(const std::vector<LineAccess>& lines, unsigned tag_banks) {
    std::array<std::uint16_t, kLanes> depth{};
    unsigned deepest = 0;
    for (const LineAccess& access : lines) {
        auto folded = static_cast<std::uint32_t>(access.line);  // spreads every power-of-two stride evenly
        for (unsigned shift = 16; shift >= 2; shift /= 2) folded ^= folded >> shift;
        deepest = std::max<unsigned>(deepest, ++depth[folded % tag_banks]);
    }
    return deepest;
}

unsigned count_wavefronts(const Access& access, unsigned width, unsigned banks, Sharing sharing) {
    const bool broadcast = sharing != Sharing::None;
    if (access.dense && (broadcast || width >= kWordBytes))
        return divide_up(count_bits(access.lanes) * width, banks * kWordBytes);
    if (access.dense) return std::min(count_bits(access.lanes), divide_up(kWordBytes, width));
    unsigned shift = 2;
    while (1u << shift < width) ++shift;
    const unsigned words = 1u << (shift - 2);
    unsigned together = std::max(1u, kLanes / words);
    if (words > 1 && sharing == Sharing::WordsAndPairs && (lanes_pair_up(access, 1) || lanes_pair_up(access, 2)))
        together *= 2;
    unsigned wavefronts = 0;
    for (unsigned first = 0; first < kLanes; first += together) {
        const std::uint32_t lanes = access.lanes & ~std::uint32_t{0} >> (kLanes - together) << first;
        wavefronts += deepest_bank(access, lanes, shift, std::max(1u, banks / words), broadcast);
    }
    return wavefronts;
}

}  // namespace engine
