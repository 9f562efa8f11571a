// Memory for the large tables. They are read at random, and with the usual small pages the host would
// spend a twentieth of its time on translating their addresses.
#pragma once

#include <sys/mman.h>

#include <memory>
#include <mutex>

#include "host.hpp"

namespace engine {

class HugePages {
public:
    // The items are not initialised. They last until `rewind`.
    template <class Item>
    Item* take(std::size_t count) {
        static_assert(std::is_trivially_destructible_v<Item>);
        const std::size_t bytes = round_up(count * sizeof(Item), kHostLineBytes);
        const std::lock_guard lock(mutex_);
        while (current_ < regions_.size() && used_ + bytes > regions_[current_].size) ++current_, used_ = 0;
        if (current_ == regions_.size()) add_region(round_up(bytes, kPageBytes));
        return reinterpret_cast<Item*>(regions_[current_].bytes.get() + std::exchange(used_, used_ + bytes));
    }

    void rewind() { current_ = used_ = 0; }

private:
    static constexpr std::size_t kPageBytes = 2 << 20;

    struct Region {
        std::unique_ptr<char, void (*)(void*)> bytes;
        std::size_t size;
    };

    static std::size_t round_up(std::size_t value, std::size_t step) { return (value + step - 1) / step * step; }

    void add_region(std::size_t size) {
        Region region{{static_cast<char*>(std::aligned_alloc(kPageBytes, size)), std::free}, size};
        if (!region.bytes) throw std::bad_alloc();
        madvise(region.bytes.get(), size, MADV_HUGEPAGE);  // a host without them is only slower
        regions_.push_back(std::move(region));
    }

    std::mutex mutex_;
    std::vector<Region> regions_;
    std::size_t current_ = 0, used_ = 0;
};

}  // namespace engine
