// Reads the bytes of a block (docs/trace-format.md) as its warps execute. Nothing in them is trusted.
#pragma once

#include <string_view>

#include "host.hpp"
#include "program.hpp"

namespace engine {

static_assert(__BYTE_ORDER__ == __ORDER_LITTLE_ENDIAN__, "trace files are little-endian");

class ByteReader {
public:
    ByteReader() = default;
    ByteReader(const std::uint8_t* begin, std::size_t size) : next_(begin), end_(begin + size) {}

    std::size_t left() const { return static_cast<std::size_t>(end_ - next_); }

    const std::uint8_t* skip(std::uint64_t size) {
        if (size > left()) throw InputError("its data ends early");
        next_ += size;
        return next_ - size;
    }

    template <class Value>
    Value read() {
        Value value;
        std::memcpy(&value, skip(sizeof value), sizeof value);
        return value;
    }

    void prefetch_next() const { prefetch(next_), prefetch(next_ + std::min(left(), kHostLineBytes)); }

    ByteReader part(std::uint64_t size) { return {skip(size), static_cast<std::size_t>(size)}; }

private:
    const std::uint8_t *next_ = nullptr, *end_ = nullptr;
};

// As the trace has it: the first lane's address, and the steps from there to the others.
struct Access {
    Space space = Space::None;
    std::uint32_t listed = 0, lanes = 0;  // those that have an address, and those of them that use it
    bool dense = false;                   // neighbouring lanes on neighbouring elements
    unsigned mode = 0;                    // 0 for one stride, else a step of 2^mode bytes for each further lane
    Address base = 0;
    std::string_view steps;

    std::array<Address, kLanes> addresses(Address first) const;  // by lane
};

struct BarrierRecord {
    std::uint32_t id, threads;
};

struct MemoryBarrierRecord {
    enum class Action : std::uint8_t { Nothing, Initialise, Arrive, ArriveAndDrop, ArriveAfterCopies, Wait };

    Action action = Action::Nothing;
    std::uint16_t targets = 0;
    std::uint32_t address = 0, count = 0, bytes = 0;
};

struct Box {
    Address address;
    std::uint32_t row_bytes, rows;
    std::uint64_t pitch;
};

struct BulkCopyRecord {
    enum class Action : std::uint8_t { Load, Store, Reduce, SharedToShared, Prefetch };
    static constexpr std::uint32_t kNoBarrier = ~std::uint32_t{0};

    Action action = Action::Load;
    std::uint16_t targets = 0;
    std::uint32_t barrier = kNoBarrier, bytes = 0;
};

class WarpStream {
public:
    WarpStream() = default;
    WarpStream(ByteReader runs, ByteReader records) : runs_(runs), records_(records) {}

    // Moves to the next instruction. Null at the warp's end. `on_run` is told of the first of each run.
    template <class OnRun>
    const Instruction* advance(const Program& program, OnRun on_run) {
        if (__builtin_expect(next_ != run_end_, 1)) return next_++;
        if (!begin_run(program)) return nullptr;
        on_run(next_);
        return next_++;
    }

    const Instruction* run_end() const { return run_end_; }

    std::uint32_t mask() const { return mask_; }
    unsigned active_lanes() const { return active_lanes_; }
    std::size_t records_left() const { return records_.left(); }

    void prefetch_next() const { runs_.prefetch_next(), records_.prefetch_next(); }

    void read_access(const Instruction& instruction, Access& access);
    BarrierRecord read_barrier();
    MemoryBarrierRecord read_memory_barrier();
    BulkCopyRecord read_bulk_copy(std::vector<Box>& boxes);

private:
    bool begin_run(const Program& program);

    const Instruction *next_ = nullptr, *run_end_ = nullptr;
    std::uint32_t mask_ = 0, active_lanes_ = 0;
    ByteReader runs_, records_;
    std::array<Address, 16> bases_{};
};

// The layout of one block.
class BlockReader {
public:
    static constexpr std::size_t kHeaderBytes = 20;

    BlockReader(ByteReader block, unsigned warps);

    WarpStream next_warp();

private:
    ByteReader entries_, runs_, records_;
};

}  // namespace engine
