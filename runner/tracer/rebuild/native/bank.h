// One of a launch's constant banks. Bank 0 has the driver's constants, then the kernel's parameters.
#pragma once
#include <string>

#include "event_file.h"

namespace tracer {

class Bank {
public:
    explicit Bank(std::string bytes = "") : bytes_(std::move(bytes)) {}

    void add(const Event& event) {
        constexpr uint64_t kMaxBytes = 64 << 10;
        address_ = event.word(0);
        const uint64_t offset = event.word(1), words = event.words() - 2;
        require(offset < kMaxBytes);
        if (bytes_.size() < offset + 4 * words) bytes_.resize(offset + 4 * words);
        for (uint32_t number = 0; number < words; ++number) {
            const uint32_t word = event.word(2 + number);
            std::memcpy(&bytes_[offset + 4 * number], &word, sizeof word);
        }
    }

    uint64_t size() const { return bytes_.size(); }

    // The bank is also mapped into global memory, which is how a kernel hands on a tensor map from its parameters.
    uint64_t offset_of(uint64_t address) const { return address - address_; }

    // 0 past the end.
    uint32_t word(uint64_t offset) const {
        uint32_t word = 0;
        if (offset < size()) bytes_.copy(reinterpret_cast<char*>(&word), sizeof word, offset);
        return word;
    }

private:
    uint64_t address_ = 0;
    std::string bytes_;
};

}  // namespace tracer
