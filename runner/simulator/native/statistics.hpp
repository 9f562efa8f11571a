// What is counted. Each host thread has its own copy; all are sums of integers, so order cannot matter.
#pragma once

#include <array>
#include <cstring>

#include "common.hpp"

namespace engine {

// Why a warp did not issue in a cycle. From kStallLoadStore on, its operands were ready.
enum Stall : std::uint8_t {
    kStallDependency,
    kStallMemory,
    kStallSharedMemory,
    kStallBarrier,
    kStallFetch,
    kStallLoadStore,
    kStallPipeline,
    kStallNotSelected,
    kStallCount
};

constexpr std::array<const char*, kStallCount> kStallNames{
    "stall_dependency", "stall_memory",          "stall_shared_memory", "stall_barrier",
    "stall_fetch",      "busy_stall_load_store", "busy_stall_pipeline", "busy_stall_not_selected"};

// A METRIC becomes a row of the results under its name. A PART is only for statistics.py to derive from.
#define ENGINE_COUNTERS(METRIC, PART) \
    METRIC(global_load_requests)      \
    METRIC(global_store_requests)     \
    METRIC(global_atomic_requests)    \
    METRIC(shared_requests)           \
    METRIC(shared_wavefronts)         \
    METRIC(shared_conflicts)          \
    PART(local_requests)              \
    PART(shared_cycles)               \
    PART(dram_row_hits)               \
    PART(dram_row_misses)             \
    PART(warp_cycles)                 \
    PART(sm_active_cycles)

// The same, but counted for each allocation.
#define ENGINE_TRAFFIC(METRIC)  \
    METRIC(l1_read_sectors)     \
    METRIC(l1_read_hits)        \
    METRIC(l1_read_misses)      \
    METRIC(l1_write_sectors)    \
    METRIC(l2_read_sectors)     \
    METRIC(l2_read_hits)        \
    METRIC(l2_read_misses)      \
    METRIC(l2_write_sectors)    \
    METRIC(l2_atomic_sectors)   \
    METRIC(l2_remote_sectors)   \
    METRIC(merged_read_sectors) \
    METRIC(dram_read_bytes)     \
    METRIC(dram_write_bytes)

#define ENGINE_MEMBER(name) std::uint64_t name = 0;

struct Counters {
    ENGINE_COUNTERS(ENGINE_MEMBER, ENGINE_MEMBER)
    std::array<std::uint64_t, kStallCount> stalls{};
};

struct Traffic {
    ENGINE_TRAFFIC(ENGINE_MEMBER)
};

struct Executions {
    std::uint64_t warps = 0, threads = 0;
};

// Stalls belong to the instruction that waits, as in PC sampling.
struct InstructionCounters {
    std::array<std::uint64_t, kStallCount> stalls{};
    std::uint64_t sectors = 0, shared_wavefronts = 0, shared_conflicts = 0;
};

struct Statistics {
    Counters counters;
    std::vector<Traffic> traffic;                   // by allocation; 0 is memory outside all of them
    std::vector<Executions> executions;             // by static instruction; a worker's are steps from the one before
    std::vector<InstructionCounters> instructions;  // likewise, if they were asked for
};

// `Sums` is a struct of nothing but counters.
template <class Sums>
void add_to(Sums& total, const Sums& part) {
    std::array<std::uint64_t, sizeof(Sums) / sizeof(std::uint64_t)> sums, terms;
    std::memcpy(sums.data(), &total, sizeof total);
    std::memcpy(terms.data(), &part, sizeof part);
    for (std::size_t index = 0; index < sums.size(); ++index) sums[index] += terms[index];
    std::memcpy(static_cast<void*>(&total), sums.data(), sizeof total);
}

// Which allocation an address belongs to.
class Allocations {
public:
    // The last answer, which is nearly always the next one too. Valid until the next `add`.
    struct Range {
        Address begin = 0, end = 0;
        std::uint32_t id = 0;

        bool contains(Address address) const { return address - begin < end - begin; }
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
        if (!last.contains(address)) last = range_around(address);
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
