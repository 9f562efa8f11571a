// What the L1 knows of a line's sectors. The host reloads these for every window, so they are packed.
#pragma once

#include "interconnect.hpp"

namespace engine {

// Each sector has a field. A valid one's names the miss that brought it. Another's has the words that stores wrote.
struct L1Sectors {
    static constexpr unsigned kBits = 15;  // arch.py keeps the two miss queues within that
    static constexpr std::uint64_t kField = (1 << kBits) - 1;
    static constexpr unsigned kAllWords = 0xFF, kWritten = 0x100;  // if only a byte

    unsigned field(unsigned sector) const { return fields >> kBits * sector & kField; }

    // The miss that brought, or brings, a valid sector; all ones if none did.
    std::uint32_t fetched_by(unsigned sector) const { return field(sector) - 1; }

    bool are_fetched_by(unsigned sectors, std::uint32_t miss) const {
        return (fields & ones_in(sectors) * kField) == ones_in(sectors) * (miss + 1);
    }

    void set_fetched_by(unsigned sectors, std::uint32_t miss) { set_fields(sectors, miss + 1); }

    // Of sectors that are not valid.
    bool are_any_written(unsigned sectors) const { return fields & ones_in(sectors) * kField; }
    bool has_words(unsigned sector, std::uint32_t bytes) const {
        return ((field(sector) | whole_words(~bytes)) & kAllWords) == kAllWords;
    }

    // Whole words add up to a valid sector. Smaller pieces do not.
    void write(const LineAccess& access) {
        const unsigned whole = whole_sectors(access.bytes) & ~valid;
        valid |= whole, set_fields(whole, 0);
        for (unsigned rest = access.sectors & ~valid; rest; rest &= rest - 1) {
            const unsigned sector = lowest_bit(rest), words = field(sector) | whole_words(access.bytes[sector]);
            const bool is_whole = (words & kAllWords) == kAllWords;
            valid |= unsigned{is_whole} << sector;
            set_fields(1 << sector, is_whole ? 0 : words | kWritten);
        }
    }

    std::uint64_t valid : kSectors, fields : kSectors *kBits;

private:
    // A 1 in the field of each of those sectors.
    static std::uint64_t ones_in(unsigned sectors) {
        constexpr auto ones = [](unsigned step) { return 1ull | 1ull << step | 1ull << 2 * step | 1ull << 3 * step; };
        return sectors * ones(kBits - 1) & ones(kBits);
    }

    // A bit for each word of a sector whose four bits are set in `bytes`.
    static unsigned whole_words(std::uint32_t bytes) {
        bytes &= bytes >> 1, bytes &= bytes >> 2 & 0x11111111;
        bytes = (bytes | bytes >> 3) & 0x03030303, bytes = (bytes | bytes >> 6) & 0x000F000F;
        return (bytes | bytes >> 12) & kAllWords;
    }

    void set_fields(unsigned sectors, std::uint32_t value) {
        fields = (fields & ~(ones_in(sectors) * kField)) | ones_in(sectors) * value;
    }
};

}  // namespace engine
