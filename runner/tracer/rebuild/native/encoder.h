// Writes a warp's runs and records as docs/trace-format.md lays them out.
#pragma once
#include <array>
#include <string>
#include <vector>

#include "copies.h"
#include "evaluator.h"
#include "phases.h"
#include "program.h"

namespace tracer {

enum RecordType : uint32_t { kNoRecord, kAccessRecord, kBarrierRecord = 3, kMemoryBarrierRecord, kBulkCopyRecord };

template <typename T>
void append(std::string& bytes, const T& value) {
    bytes.append(reinterpret_cast<const char*>(&value), sizeof value);
}

class WarpEncoder {
public:
    struct Run {
        uint32_t first, count, lanes;
    };

    explicit WarpEncoder(const Phases& phases) : phases_(phases) {}

    // `rank` is the block's in its cluster.
    void start(uint32_t rank) {
        rank_ = rank;
        runs.clear();
        late_.clear();
        records.clear();
        bases_.fill(0);
        owners_.fill(kNowhere);
        latest_.fill(0);
    }

    // Puts a run after the first `place` runs, or with kNowhere after all. Returns the place of one that follows it.
    // A run that has a record must come after all.
    uint32_t execute(Run run, uint32_t place) {
        require(runs.size() + late_.size() < kMaxRuns, "one warp alone is too long for the trace format");
        if (place < runs.size()) return late_.push_back({place, run}), place;
        extend(runs, run);
        return runs.size();
    }

    // Once the warp has ended, `runs` then has them all.
    void finish() {
        if (late_.empty()) return;
        std::stable_sort(late_.begin(), late_.end(), [](const Late& a, const Late& b) { return a.place < b.place; });
        std::vector<Run> all;
        auto late = late_.begin();
        for (uint32_t place = 0; place < runs.size(); extend(all, runs[place++]))
            for (; late != late_.end() && late->place == place; ++late) extend(all, late->run);
        runs.swap(all);
    }

    void add_record(const Event& event, const Node& node) {
        if (node.record == kAccessRecord) return add_access(event);
        if (node.record == kMemoryBarrierRecord) return append(records, phases_.record_of(event));
        if (node.record == kBarrierRecord) {
            append<uint32_t>(records, event.word(0));
            append<uint32_t>(records, event.word(1));
        } else if (node.record == kBulkCopyRecord) {
            add_copy(describe_copy(event, rank_));
        }
    }

    // For an instruction with no hook, from the evaluator's outputs. False if they do not give its addresses.
    bool add_computed(uint32_t index, const Node& node, uint32_t lanes, const Evaluator& evaluator) {
        return node.record == kAccessRecord ? add_offsets(index, node.flags & kSpills, lanes, evaluator.output(0))
                                            : add_tensor_store(first_lane(lanes), evaluator);
    }

    std::vector<Run> runs;
    std::string records;

private:
    static constexpr size_t kMaxRuns = (512 << 20) / sizeof(Run);
    static constexpr uint8_t kHasMask = 4;

    struct Late {
        uint32_t place;
        Run run;
    };

    static void extend(std::vector<Run>& runs, Run run) {
        if (!runs.empty() && runs.back().lanes == run.lanes && runs.back().first + runs.back().count == run.first)
            runs.back().count += run.count;
        else
            runs.push_back(run);
    }

    // The part of an access after its base: the mode, and the stride or the differences.
    struct Spread {
        uint8_t mode = 0;
        std::string bytes;
    };

    static Spread spread_of(const Addresses& offsets, uint32_t lanes) {
        Addresses differences{};
        const uint32_t count = lanes ? count_lanes(lanes) - 1 : 0;
        int64_t stride = 0;
        uint64_t largest = 0;
        bool strided = true;
        for (uint32_t rank = 0; rank < count; ++rank, lanes &= lanes - 1) {
            const int64_t gap = first_lane(lanes & (lanes - 1)) - first_lane(lanes);
            const int64_t difference = differences[rank] = static_cast<uint64_t>(offsets[rank + 1]) - offsets[rank];
            if (rank == 0) stride = static_cast<int32_t>(difference / gap);
            strided = strided && difference == stride * gap;
            largest |= difference < 0 ? ~difference : difference;
        }
        Spread spread;
        if (strided) return append<int32_t>(spread.bytes, stride), spread;
        spread.mode = largest <= INT16_MAX ? 1 : largest <= INT32_MAX ? 2 : 3;
        for (uint32_t rank = 0; rank < count; ++rank)
            spread.bytes.append(reinterpret_cast<const char*>(&differences[rank]), 1 << spread.mode);
        return spread;
    }

    void add_copy(const BulkCopy& copy) {
        append(records, copy.head);
        for (const Box& box : copy.boxes) append(records, box);
    }

    // Lanes whose address is unknown get the start of the constant bank, or of their local memory.
    bool add_offsets(uint32_t index, bool is_local, uint32_t lanes, const Slot& address) {
        const uint8_t space = is_local ? 3 : 4;
        const uint32_t window = is_local ? 0xFFFFFF : 0xFFFF;
        Addresses addresses{};
        uint32_t rank = 0;
        for (uint32_t rest = lanes; rest; rest &= rest - 1)
            addresses[rank++] = address.known & rest & -rest ? address.lanes[first_lane(rest)] & window : 0;
        const Spread spread = spread_of(addresses, lanes);
        add_base(index, space, space << 4 | spread.mode, addresses[0]);
        records += spread.bytes;
        return !(lanes & ~address.known);
    }

    bool add_tensor_store(uint32_t lane, const Evaluator& evaluator) {
        enum { kReduces, kMapLow, kMapHigh, kSource, kCoordinates, kEnd = kCoordinates + TensorMap::kMaxRank };
        const auto output = [&](uint32_t number) { return evaluator.output(number).lanes[lane]; };
        const auto is_known = [&](uint32_t number) { return evaluator.output(number).known >> lane & 1; };
        const auto action = static_cast<uint8_t>(output(kReduces) ? kBulkReduce : kBulkStore);
        BulkCopy copy{{action, 0, 0, is_known(kSource) ? offset_of(output(kSource)) : 0, kNoBarrier, 0, 0}, {}};
        const Bank& bank = evaluator.bank();
        const uint64_t offset = bank.offset_of(output(kMapLow) | output(kMapHigh) << 32);
        bool has_all = offset < bank.size() && is_known(kMapLow) && is_known(kMapHigh);
        TensorMap::Axes start{};
        for (uint32_t number = kCoordinates; number < kEnd; ++number) {
            start[number - kCoordinates] = static_cast<int32_t>(output(number));
            has_all = has_all && is_known(number);
        }
        const auto word = [&](uint32_t number) -> uint64_t { return bank.word(offset + 4 * number); };
        if (has_all) add_boxes(copy, TensorMap(word), start, 0);
        add_copy(copy);
        return !copy.boxes.empty();
    }

    void add_access(const Event& event) {
        constexpr uint8_t kSpaces[] = {1, 2, 3, 5};
        require(has_addresses(event.kind()));
        const uint8_t space = kSpaces[event.kind()];
        const bool shared = event.kind() == kShared || event.kind() == kRemoteShared;
        const uint64_t base = shared ? offset_of(event.base) : event.base;
        if (event.shape_number != kInlineShape && event.shape_number >= spreads_.size())
            spreads_.resize(event.shape_number + 1);
        Spread uncached;
        Spread& spread = event.shape_number == kInlineShape ? uncached : spreads_[event.shape_number];
        if (spread.bytes.empty()) spread = spread_of(offsets_of(event), event.lanes);
        // An async copy that only fills with zeros has a null source, far from every real address.
        if (event.kind() == kGlobal && (base == 0 || spread.mode == 3)) return add_without_nulls(event, space);
        add_base(event.node, space, space << 4 | spread.mode, base);
        records += spread.bytes;
    }

    void add_without_nulls(const Event& event, uint8_t space) {
        const Addresses offsets = offsets_of(event);
        Addresses addresses{};
        uint32_t kept = 0, rank = 0;
        for (uint32_t lanes = event.lanes; lanes; lanes &= lanes - 1) {
            const uint64_t address = event.base + offsets[rank++];
            if (!address) continue;
            addresses[count_lanes(kept)] = address;
            kept |= lanes & -lanes;
        }
        const Spread spread = spread_of(addresses, kept);
        add_base(event.node, space, space << 4 | spread.mode | (kept == event.lanes ? 0 : kHasMask), addresses[0]);
        if (kept != event.lanes) append(records, kept);
        records += spread.bytes;
    }

    // Codes against the instruction's previous base, so that a loop repeats the same bytes.
    void add_base(uint32_t index, uint8_t space, uint8_t form, uint64_t base) {
        const uint8_t to = space == 1 ? index % 11 : 9 + space;
        const uint8_t from = owners_[to] == index ? to : latest_[space];
        char bytes[10] = {static_cast<char>(form), static_cast<char>(to << 4 | from)};
        const uint64_t delta = base - bases_[from];
        std::memcpy(bytes + 2, &delta, sizeof delta);
        records.append(bytes, sizeof bytes);
        bases_[to] = base;
        owners_[to] = index;
        latest_[space] = to;
    }

    const Phases& phases_;
    uint32_t rank_ = 0;
    std::vector<Late> late_;
    std::array<uint64_t, 16> bases_{};
    std::array<uint32_t, 16> owners_{};
    std::array<uint8_t, 8> latest_{};
    std::vector<Spread> spreads_;  // by shape number
};

}  // namespace tracer
