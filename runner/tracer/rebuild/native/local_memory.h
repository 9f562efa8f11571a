// What each lane of a warp has stored in its local memory, as far as the values are known.
#pragma once
#include <array>
#include <optional>
#include <unordered_map>

namespace tracer {

class LocalMemory {
public:
    struct Value {
        uint32_t bits;
        bool rough;
    };

    // Of 1, 2 or 4 bytes, which are aligned.
    void store(uint32_t lane, uint64_t address, uint32_t bytes, std::optional<Value> value) {
        Word& word = words_[address / 4][lane];
        const uint32_t shift = address % 4 * 8, place = mask_of(bytes) << shift;
        const auto set = [&](uint32_t& bits, uint32_t to) { bits = (bits & ~place) | (to & place); };
        set(word.bits, value ? value->bits << shift : 0);
        set(word.known, value ? place : 0);
        set(word.rough, value && value->rough ? place : 0);
    }

    std::optional<Value> load(uint32_t lane, uint64_t address, uint32_t bytes) const {
        const auto found = words_.find(address / 4);
        const Word word = found == words_.end() ? Word{} : found->second[lane];
        const uint32_t shift = address % 4 * 8, place = mask_of(bytes) << shift;
        if (place & ~word.known) return {};
        return Value{(word.bits & place) >> shift, (word.rough & place) != 0};
    }

    void forget() { words_.clear(); }

private:
    struct Word {
        uint32_t bits = 0, known = 0, rough = 0;
    };

    static uint32_t mask_of(uint32_t bytes) { return ~0U >> (32 - 8 * bytes); }

    std::unordered_map<uint64_t, std::array<Word, 32>> words_;
};

}  // namespace tracer
