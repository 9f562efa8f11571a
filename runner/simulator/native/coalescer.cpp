#include "coalescer.hpp"

#include <numeric>

namespace engine {
namespace {

constexpr unsigned kWordBytes = 4;
constexpr unsigned kMaxBanks = 64;
constexpr unsigned kLinesTogether = 4;
constexpr unsigned kPatterns = 512;

using Addresses = std::array<Address, kLanes>;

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
bool lanes_pair_up(const Addresses& addresses, std::uint32_t lanes, unsigned distance) {
    for (std::uint32_t rest = lanes; rest; rest &= rest - 1) {
        const unsigned lane = lowest_bit(rest), partner = lane ^ distance;
        if (lanes >> partner & 1 && addresses[lane] != addresses[partner]) return false;
    }
    return true;
}

// The most elements that any one bank must deliver to `lanes`.
unsigned deepest_bank(const Addresses& addresses, std::uint32_t lanes, unsigned shift, unsigned banks, bool broadcast) {
    std::array<std::uint32_t, kMaxBanks> served;  // by bank: a lane for each distinct element
    std::array<std::uint8_t, kMaxBanks> depth{};
    const bool power_of_two = (banks & (banks - 1)) == 0;
    unsigned deepest = 0;
    for (; lanes; lanes &= lanes - 1) {
        const unsigned lane = lowest_bit(lanes);
        const Address element = addresses[lane] >> shift;
        const auto bank = static_cast<unsigned>(power_of_two ? element & (banks - 1) : element % banks);
        if (!depth[bank]) served[bank] = 0;
        std::uint32_t others = broadcast ? served[bank] : 0;
        while (others && addresses[lowest_bit(others)] >> shift != element) others &= others - 1;
        if (others) continue;
        served[bank] |= 1u << lane;
        deepest = std::max<unsigned>(deepest, ++depth[bank]);
    }
    return deepest;
}

unsigned wavefronts_of_dense(const Access& access, unsigned width, unsigned banks, Sharing sharing) {
    const unsigned lanes = count_bits(access.lanes);
    if (sharing == Sharing::None && width < kWordBytes) return std::min(lanes, divide_up(kWordBytes, width));
    return divide_up(lanes * width, banks * kWordBytes);
}

unsigned wavefronts_of(const Addresses& addresses, std::uint32_t lanes, unsigned width, unsigned banks,
                       Sharing sharing) {
    unsigned shift = 2;
    while (1u << shift < width) ++shift;
    const unsigned words = 1u << (shift - 2);
    unsigned together = std::max(1u, kLanes / words);
    if (words > 1 && sharing == Sharing::WordsAndPairs &&
        (lanes_pair_up(addresses, lanes, 1) || lanes_pair_up(addresses, lanes, 2)))
        together *= 2;
    unsigned wavefronts = 0;
    for (unsigned first = 0; first < kLanes; first += together) {
        const std::uint32_t part = lanes & ~std::uint32_t{0} >> (kLanes - together) << first;
        wavefronts += deepest_bank(addresses, part, shift, std::max(1u, banks / words), sharing != Sharing::None);
    }
    return wavefronts;
}

// Lanes on one word take turns, and each turn makes requests of its own.
void touch_in_turns(const Addresses& addresses, std::uint32_t lanes, unsigned width, std::vector<LineAccess>& lines) {
    for (std::vector<LineAccess> turn; lanes; turn.clear()) {
        for (std::uint32_t rest = lanes; rest; rest &= rest - 1) {
            const Address address = addresses[lowest_bit(rest)];
            const std::uint32_t taken =
                entry_for(address / kLineBytes, turn).bytes[address % kLineBytes / kSectorBytes];
            if (taken >> address % kSectorBytes & 1) continue;
            touch_range(address, width, turn);
            lanes ^= rest & -rest;
        }
        // Lines are looked up four at a time, and go without a mask only if each of those has a single word.
        const auto has_one_word = [&](const LineAccess& line) { return count_bytes(line) <= width; };
        for (auto first = turn.begin(); first != turn.end();) {
            const auto last = first + std::min<std::ptrdiff_t>(kLinesTogether, turn.end() - first);
            for (const bool is_bare = std::all_of(first, last, has_one_word); first != last; ++first)
                first->is_bare = is_bare;
        }
        lines.insert(lines.end(), turn.begin(), turn.end());
    }
}

// Enough to tell most patterns apart, and far quicker than hashing all of them.
std::uint64_t sample_of(std::string_view steps) {
    if (steps.size() < sizeof(std::uint64_t))
        return std::accumulate(steps.begin(), steps.end(), std::uint64_t{0},
                               [](std::uint64_t word, char byte) { return word * 257 + byte; });
    const auto word_at = [&](std::size_t offset) {
        std::uint64_t word;
        std::memcpy(&word, steps.data() + offset, sizeof word);
        return word;
    };
    const std::size_t last = steps.size() - sizeof(std::uint64_t);
    return word_at(0) + 3 * word_at(last / 3) + 5 * word_at(2 * last / 3) + 7 * word_at(last);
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

unsigned Coalescer::coalesce(const Access& access, unsigned width, bool is_atomic, std::vector<LineAccess>& lines) {
    lines.clear();
    if (access.dense && !is_atomic) {
        touch_range(access.base, width * count_bits(access.lanes), lines);
        return wavefronts_of_dense(access, width, banks_, Sharing::Words);
    }
    const Pattern& pattern = pattern_of(access, width, Sharing::Words, is_atomic ? Wanted::AtomicLines : Wanted::Lines);
    const Address origin = origin_of(access, width);
    lines = pattern.lines;
    for (LineAccess& line : lines) line.line = (origin + line.line * kLineBytes) / kLineBytes;
    return pattern.wavefronts;
}

unsigned Coalescer::coalesce_local(const Access& access, unsigned width, Address first_line,
                                   std::vector<LineAccess>& lines) {
    constexpr Address kOffsetMask = (1 << 24) - 1;
    const Addresses addresses = access.addresses(access.base);
    lines.clear();
    for (std::uint32_t rest = access.lanes; rest; rest &= rest - 1) {
        const unsigned lane = lowest_bit(rest);
        const Address offset = addresses[lane] & kOffsetMask;
        for (unsigned byte = 0; byte < width; byte += kWordBytes)
            touch_bytes(entry_for(first_line + (offset + byte) / kWordBytes, lines),
                        lane * kWordBytes + offset % kWordBytes, std::min(width, kWordBytes));
    }
    return divide_up(width, kWordBytes);  // each lane has a bank to itself
}

unsigned Coalescer::count_wavefronts(const Access& access, unsigned width, Sharing sharing) {
    if (access.dense) return wavefronts_of_dense(access, width, banks_, sharing);
    return pattern_of(access, width, sharing, Wanted::Wavefronts).wavefronts;
}

unsigned Coalescer::fewest_wavefronts(const Access& access, unsigned width) const {
    return wavefronts_of_dense(access, width, banks_, Sharing::Words);
}

// One word a cycle.
unsigned Coalescer::count_constant_cycles(const Access& access, unsigned width) {
    width = std::max(width, kWordBytes);
    if (access.dense) return wavefronts_of_dense(access, width, 1, Sharing::Words);
    return wavefronts_of(access.addresses(access.base), access.lanes, width, 1, Sharing::Words);
}

Address Coalescer::origin_of(const Access& access, unsigned width) const {
    const bool repeats = banks_ * kWordBytes <= kLineBytes && (banks_ & (banks_ - 1)) == 0 && width <= kLineBytes;
    return repeats ? access.base / kLineBytes * kLineBytes : 0;
}

const Coalescer::Pattern& Coalescer::pattern_of(const Access& access, unsigned width, Sharing sharing, Wanted wanted) {
    const Address first = access.base - origin_of(access, width);
    const unsigned use = static_cast<unsigned>(sharing) << 2 | static_cast<unsigned>(wanted);
    const std::array<std::uint64_t, 3> key{first, std::uint64_t{access.listed} << 32 | access.lanes,
                                           (width << 2 | access.mode) << 4 | use};
    if (patterns_.empty()) patterns_.resize(kPatterns);
    const std::size_t hash = sample_of(access.steps) + key[0] + key[1] * 131 + (key[2] << 20);
    Pattern& pattern = patterns_[scramble(hash) % kPatterns];
    // Word by word, since comparing the arrays calls memcmp.
    if (!((pattern.key[0] ^ key[0]) | (pattern.key[1] ^ key[1]) | (pattern.key[2] ^ key[2])) &&
        pattern.steps == access.steps)
        return pattern;

    const Addresses addresses = access.addresses(first);
    pattern.key = key;
    pattern.steps = access.steps;
    pattern.lines.clear();
    for (std::uint32_t rest = wanted == Wanted::Lines ? access.lanes : 0; rest; rest &= rest - 1)
        touch_range(addresses[lowest_bit(rest)], width, pattern.lines);
    pattern.wavefronts = wavefronts_of(addresses, access.lanes, width, banks_, sharing);
    if (wanted == Wanted::AtomicLines) touch_in_turns(addresses, access.lanes, width, pattern.lines);
    return pattern;
}

}  // namespace engine
