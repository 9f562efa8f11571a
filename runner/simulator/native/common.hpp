// Time, errors, parameters and the few helpers that every part of the engine uses.
#pragma once

#include <algorithm>
#include <array>
#include <cstdint>
#include <map>
#include <memory_resource>
#include <stdexcept>
#include <string>
#include <string_view>
#include <unordered_map>
#include <utility>
#include <vector>

namespace engine {

using Cycle = std::int64_t;
using Address = std::uint64_t;

// Far enough from overflow that a latency can be added to it, and an index appended.
constexpr Cycle kNever = Cycle{1} << 56;

constexpr unsigned kLanes = 32;
constexpr unsigned kMostSubCores = 16, kMostWarpsInBlock = 32;  // as in arch.py and the trace format
constexpr unsigned kLineBytes = 128;
constexpr unsigned kSectorBytes = 32;
constexpr unsigned kSectors = kLineBytes / kSectorBytes;
constexpr unsigned kAllSectors = (1u << kSectors) - 1;

// A fault of the trace or the arch. Python reports it as InputError.
struct InputError : std::runtime_error {
    using std::runtime_error::runtime_error;
};

// The arch under its dotted keys, already checked by arch.py. Each part reads the ones it needs.
class Parameters {
public:
    Parameters(std::map<std::string, double> numbers, std::map<std::string, std::string> names)
        : names(std::move(names)), numbers_(std::move(numbers)), hashed_(numbers_.begin(), numbers_.end()) {}
    Parameters(Parameters&&) = default;

    std::map<std::string, std::string> names;

    double real(std::string_view key) const { return hashed_.at(key); }
    unsigned count(std::string_view key) const { return static_cast<unsigned>(real(key)); }
    Cycle cycles(std::string_view key) const { return static_cast<Cycle>(real(key)); }
    bool flag(std::string_view key) const { return real(key) != 0; }

    // What `key` names. `choices` are in the order of the enumeration.
    template <class Choice>
    Choice choice(const std::string& key, std::initializer_list<const char*> choices) const {
        const auto found = std::find(choices.begin(), choices.end(), names.at(key));
        if (found == choices.end()) throw InputError("arch." + key + " has no policy " + names.at(key));
        return static_cast<Choice>(found - choices.begin());
    }

private:
    std::map<std::string, double> numbers_;                // owns the keys of the next
    std::unordered_map<std::string_view, double> hashed_;  // every SM asks anew for each kernel
};

inline unsigned count_bits(std::uint32_t bits) { return static_cast<unsigned>(__builtin_popcount(bits)); }

inline unsigned count_sectors(unsigned sectors) { return count_bits(sectors); }

inline unsigned lowest_bit(std::uint64_t bits) { return static_cast<unsigned>(__builtin_ctzll(bits)); }

// These two choose without a branch, which the host would mispredict.
inline std::uint64_t all_bits_if(bool condition) { return -std::uint64_t{condition}; }
inline std::uint64_t first_with_bits(std::uint64_t first, std::uint64_t second) {
    return first | (second & all_bits_if(!first));
}

constexpr unsigned divide_up(unsigned value, unsigned divisor) { return (value + divisor - 1) / divisor; }

// Something that serves one user at a time, in order of asking: a port, a bus, a queue's head.
class Port {
public:
    // Holds the port for `cycles`, from `now` or when it is next free. Returns when that begins.
    Cycle reserve(Cycle now, double cycles) {
        const double start = std::max(free_at_, static_cast<double>(now));
        free_at_ = start + cycles;
        booked_ += cycles;
        return static_cast<Cycle>(start);
    }

    void hold_until(Cycle now, Cycle end) { reserve(now, std::max(0.0, end - std::max<double>(free_at_, now))); }

    Cycle free_at() const { return static_cast<Cycle>(free_at_); }

    // For how long it has been held between `restart` and `now`.
    double busy_until(Cycle now) const { return booked_ - std::max(0.0, free_at_ - static_cast<double>(now)); }
    void restart(Cycle now) { booked_ = std::max(0.0, free_at_ - static_cast<double>(now)); }

private:
    double free_at_ = 0, booked_ = 0;
};

// The share of the last few hundred cycles for which something was busy.
class RecentLoad {
public:
    // Returns the share before this work.
    double add(Cycle now, double cycles) {
        const double kept = share_ * std::max(0.0, 1 - static_cast<double>(now - std::exchange(last_, now)) / kCycles);
        share_ = kept + cycles / kCycles;
        return std::min(1.0, kept);
    }

private:
    static constexpr double kCycles = 512;

    double share_ = 0;
    Cycle last_ = 0;
};

// A first-in, first-out queue in one growing ring, which allocates far less often than std::deque.
template <class Item>
class Fifo {
public:
    Fifo() = default;
    explicit Fifo(std::pmr::memory_resource* memory) : items_(memory) {}

    bool empty() const { return head_ == tail_; }
    bool has_storage() const { return !items_.empty(); }
    std::size_t size() const { return tail_ - head_; }
    Item& operator[](std::size_t index) { return items_[(head_ + index) & mask_]; }
    const Item& operator[](std::size_t index) const { return items_[(head_ + index) & mask_]; }
    Item& front() { return (*this)[0]; }
    const Item& front() const { return (*this)[0]; }
    Item& back() { return (*this)[size() - 1]; }
    const Item& back() const { return (*this)[size() - 1]; }

    void pop(std::size_t count = 1) {
        if ((head_ += count) == tail_)
            head_ = tail_ = 0;  // a queue that is mostly short then stays in the host's cache
    }

    Item& push(const Item& item) {
        if (size() == mask_ + 1) grow();
        return items_[tail_++ & mask_] = item;
    }

    // Adds so many, of which `fill(index, item)` gives each its value.
    template <class Fill>
    void push(std::size_t count, Fill fill) {
        while (size() + count > mask_ + 1) grow();
        Item* const items = items_.data();
        const std::size_t first = std::exchange(tail_, tail_ + count), mask = mask_;
        for (std::size_t index = 0; index < count; ++index) fill(index, items[(first + index) & mask]);
    }

private:
    [[gnu::noinline]] void grow() {
        std::pmr::vector<Item> larger(std::max<std::size_t>(4, 2 * items_.size()), items_.get_allocator());
        for (std::size_t index = 0; index < size(); ++index) larger[index] = (*this)[index];
        tail_ = size();
        head_ = 0;
        items_.swap(larger);
        mask_ = items_.size() - 1;
    }

    std::pmr::vector<Item> items_;
    std::size_t head_ = 0, tail_ = 0, mask_ = ~std::size_t{0};
};

// Items that are known by a number, which is used again after release.
template <class Item>
class Pool {
public:
    explicit Pool(std::pmr::memory_resource* memory) : items_(memory), free_(memory) {}

    // The item is as its last user left it.
    std::uint32_t take() {
        if (free_.empty()) {
            free_.push_back(static_cast<std::uint32_t>(items_.size()));
            items_.emplace_back();
        }
        const std::uint32_t id = free_.back();
        free_.pop_back();
        if (free_.size() >= kAhead) __builtin_prefetch(&items_[free_[free_.size() - kAhead]]);
        ++in_use_;
        return id;
    }

    void release(std::uint32_t id) { free_.push_back(id), --in_use_; }
    Item& operator[](std::uint32_t id) { return items_[id]; }
    const Item& operator[](std::uint32_t id) const { return items_[id]; }
    std::size_t in_use() const { return in_use_; }
    const std::pmr::vector<Item>& items() const { return items_; }
    const std::pmr::vector<std::uint32_t>& free_ids() const { return free_; }

private:
    static constexpr std::size_t kAhead = 4;

    std::pmr::vector<Item> items_;
    std::pmr::vector<std::uint32_t> free_;
    std::size_t in_use_ = 0;
};

}  // namespace engine
