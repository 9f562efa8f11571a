// What is counted. Each host thread has its own copy; all are sums of integers, so order cannot matter.
#pragma once

#include <array>

#include "common.hpp"

namespace engine {

// Why a warp did not issue in a cycle.
enum Stall : std::uint8_t {
    kStallDependency,
    kStallMemory,
    kStallSharedMemory,
    kStallBarrier,
    kStallFetch,
    kStallBusy,
    kStallCount
};

struct Counters {
    std::uint64_t thread_instructions = 0;
    std::uint64_t global_load_requests = 0, global_store_requests = 0, atomic_requests = 0;
    std::uint64_t shared_requests = 0, shared_wavefronts = 0;
    std::uint64_t dram_row_hits = 0, dram_row_misses = 0;
    std::uint64_t warp_cycles = 0, sm_active_cycles = 0;
    std::array<std::uint64_t, kStallCount> stalls{};
};

// Sectors, for one allocation.
struct Traffic {
    std::uint64_t l1_reads = 0, l1_read_hits = 0, l1_read_misses = 0, l1_writes = 0;
    std::uint64_t l2_reads = 0, l2_read_hits = 0, l2_read_misses = 0, l2_writes = 0, l2_atomics = 0;
    std::uint64_t merged_reads = 0, l2_remote = 0, dram_reads = 0, dram_writes = 0;
};

struct Statistics {
    Counters counters;
    std::vector<Traffic> traffic;           // by allocation; 0 is memory outside all of them
    std::vector<std::uint64_t> executions;  // by static instruction
};

// Which allocation an address belongs to.
class Allocations {
public:
    // The last answer, which is nearly always the next one too. Valid until the next `add`.
    struct Range {
        Address begin = 0, end = 0;
        std::uint32_t id = 0;
    };

    // Earlier allocations that this one overlaps must have been freed.
    std::uint32_t add(Address begin, Address end) {
        auto first = by_end_.upper_bound(begin);
        while (first != by_end_.end() && first->second.begin < end) first = by_end_.erase(first);
        if (begin < end) by_end_[end] = {begin, end, count_};
        return count_++;
    }

    std::uint32_t count() const { return count_; }

    std::uint32_t owner(Address address, Range& last) const {
        if (address < last.begin || address >= last.end) last = range_around(address);
        return last.id;
    }

private:
    Range range_around(Address address) const {
        const auto next = by_end_.upper_bound(address);
        if (next != by_end_.end() && next->second.begin <= address) return next->second;
        return {next == by_end_.begin() ? 0 : std::prev(next)->first,
                next == by_end_.end() ? ~Address{0} : next->second.begin, 0};
    }

    std::map<Address, Range> by_end_;
    std::uint32_t count_ = 1;
};

}  // namespace engine
