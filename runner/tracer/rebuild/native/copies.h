// The global memory that a bulk or tensor-map copy touches.
#pragma once
#include <algorithm>
#include <array>
#include <vector>

#include "event_file.h"

namespace tracer {

inline uint32_t rank_of(uint64_t shared_address) { return shared_address >> kRankShift & 15; }
inline uint32_t offset_of(uint64_t shared_address) { return shared_address % (1U << kRankShift); }

// Both laid out as in the trace format.
struct CopyHead {
    uint8_t action, unused;
    uint16_t targets;
    uint32_t shared_address, barrier, bytes, boxes;
};
struct Box {
    uint64_t address;
    uint32_t row_bytes, rows;
    uint64_t pitch;
};

struct BulkCopy {
    CopyHead head;
    std::vector<Box> boxes;
};

// A CUtensorMap is opaque. This is how cuTensorMapEncodeTiled fills it for Hopper; a GPU test checks it.
struct TensorMap {
    static constexpr uint32_t kMaxRank = 5;

    explicit TensorMap(const Event& event) {
        constexpr uint32_t kElementBytes[16] = {1, 2, 4, 4, 8, 8, 2, 4, 4, 8, 2, 4, 4, 1, 1, 1};
        const auto word = [&](uint32_t number) { return event.word(kTensorArguments + number); };
        address = word(0) | word(1) << 32;
        rank = std::min<uint32_t>((word(2) >> 4 & 7) + 1, kMaxRank);
        strides[0] = kElementBytes[word(2) >> 7 & 15];
        for (uint32_t axis = 0; axis < rank; ++axis) {
            if (axis) strides[axis] = (word(2 + axis) | (word(7) >> 4 * (axis - 1) & 15) << 32) * 16;
            sizes[axis] = word(8 + axis) + 1;
            steps[axis] = (word(13) >> 3 * axis & 7) + 1;
            box[axis] = ((axis ? word(14) >> 8 * (axis - 1) : word(13) >> 24) & 255) + 1;
        }
    }

    uint64_t address;
    uint32_t rank;
    std::array<int64_t, kMaxRank> strides{}, sizes{1, 1, 1, 1, 1}, steps{1, 1, 1, 1, 1}, box{1, 1, 1, 1, 1};
};

inline void add_tile(BulkCopy& copy, const Event& event) {
    constexpr uint32_t kFirstCoordinate = 5, kMaxBytes = 256 << 10;
    const TensorMap map(event);
    std::array<int64_t, TensorMap::kMaxRank> inside{};
    uint64_t address = map.address, bytes = map.strides[0];
    for (uint32_t axis = 0; axis < inside.size(); ++axis) {
        const int64_t step = map.steps[axis];
        int64_t first = axis < map.rank ? static_cast<int32_t>(event.word(kFirstCoordinate + axis)) : 0;
        const int64_t end = std::min(first + map.box[axis], map.sizes[axis]);
        if (first < 0) first += (step - 1 - first) / step * step;
        inside[axis] = std::max<int64_t>(0, (end - first + step - 1) / step);
        address += static_cast<uint64_t>(first) * map.strides[axis];
        bytes *= (map.box[axis] + step - 1) / step;
    }
    if (bytes > kMaxBytes) return;
    copy.head.bytes = bytes;
    const auto pitch = [&](uint32_t axis) -> uint64_t { return map.strides[axis] * map.steps[axis]; };
    const int64_t planes = inside[0] && inside[1] ? inside[2] * inside[3] * inside[4] : 0;
    for (int64_t plane = 0; plane < planes; ++plane) {
        const uint64_t offset = plane % inside[2] * pitch(2) + plane / inside[2] % inside[3] * pitch(3) +
                                plane / inside[2] / inside[3] * pitch(4);
        copy.boxes.push_back({address + offset, static_cast<uint32_t>(inside[0] * pitch(0)),
                              static_cast<uint32_t>(inside[1]), pitch(1)});
    }
    // No boxes at all would mean that the addresses are unknown.
    if (!planes) copy.boxes.push_back({map.address, 0, 0, 0});
}

inline bool is_tiled(const Event& event) { return event.word(4) == 0; }

// `rank` is that of the block which issues the copy.
inline BulkCopy describe_copy(const Event& event, uint32_t rank) {
    const uint32_t barrier = event.word(2), multicast = event.word(3);
    BulkCopy copy{{static_cast<uint8_t>(event.word(0)), 0, static_cast<uint16_t>(multicast), offset_of(event.word(1)),
                   barrier == kNoBarrier ? kNoBarrier : offset_of(barrier), 0, 0},
                  {}};
    if (!multicast && barrier != kNoBarrier && rank_of(barrier) != rank) copy.head.targets = 1U << rank_of(barrier);
    if (event.kind() == kBulkCopy) {
        copy.head.bytes = event.word(5);
        if (copy.head.action != kBulkSharedToShared) copy.boxes.push_back({event.word(4), copy.head.bytes, 1, 0});
    } else if (is_tiled(event)) {
        add_tile(copy, event);
    }
    copy.head.boxes = copy.boxes.size();
    return copy;
}

}  // namespace tracer
