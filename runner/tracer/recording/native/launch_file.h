// Sorts one launch's events by warp and stores them, holding only a few KiB for each running warp.
#pragma once
#include <algorithm>
#include <deque>
#include <string>
#include <string_view>
#include <unordered_map>

#include "events.h"
#include "session.h"

namespace tracer {

class LaunchFile {
public:
    LaunchFile(Session& session, uint64_t id, uint64_t blocks, uint32_t block_threads)
        : session_(session),
          id_(id),
          block_threads_(block_threads),
          warps_left_(blocks * ((block_threads + 31) / 32)) {}

    // `words` is an event as the ring holds it. It is used as scratch space.
    void add(uint64_t* words, uint64_t position) {
        if (failed_) return;
        const uint32_t instruction = words[0] & kInstructionMask, lanes = words[0] >> 25;
        const uint32_t kind = words[1] >> 37 & 63;
        const uint64_t key = words[1] & ((1ULL << 37) - 1);
        uint64_t* payload = words + kHeaderWords;
        uint32_t count = words[0] >> 57;
        StoredEvent event{instruction, 0, position};
        if (has_addresses(kind)) event.base = *payload++, --count;
        if (kind == kExit) dynamic_shared_bytes_ = payload[0];

        const ShapeHeader header{static_cast<uint16_t>(kind), static_cast<uint16_t>(count), lanes};
        std::memcpy(payload - 1, &header, sizeof header);
        const std::string_view shape(reinterpret_cast<char*>(payload - 1), (count + 1) * sizeof *payload);
        event.shape = number_of(shape, instruction);

        Warp& warp = warps_[key];
        warp.events.append(reinterpret_cast<char*>(&event), sizeof event);
        if (event.shape == kInlineShape) warp.events.append(shape);
        if (kind == kExit) warp.exited += __builtin_popcount(lanes);
        if (warp.exited >= std::min<uint32_t>(32, block_threads_ - 32 * (key >> 32))) {
            write_events(key, warp, kLastEventSection);
            warps_.erase(key);
            if (--warps_left_ == 0) release();
        } else if (warp.events.size() >= kWarpBytes) {
            write_events(key, warp, kEventSection);
        }
    }

    // True if every event is on disk.
    bool close() {
        for (auto& [key, warp] : warps_) write_events(key, warp, kLastEventSection);
        flush();
        if (failed_) ::unlink(session_.path(name()).c_str());
        return !failed_;
    }

    uint64_t dynamic_shared_bytes() const { return dynamic_shared_bytes_; }

private:
    static constexpr size_t kWarpBytes = 6 << 10, kFileBytes = 256 << 10;
    static constexpr size_t kMaxShapes = 1 << 16, kShapesPerInstruction = 512;

    struct Warp {
        std::string events;
        uint32_t exited = 0;
    };

    std::string name() const { return "launch-" + std::to_string(id_) + ".events"; }

    uint32_t number_of(std::string_view shape, uint32_t instruction) {
        if (const auto known = numbers_.find(shape); known != numbers_.end()) return known->second;
        // One instruction with random addresses must not use up the table.
        if (shapes_.size() == kMaxShapes || ++shapes_of_[instruction] > kShapesPerInstruction) return kInlineShape;
        write({kShapeSection, 0, 0, static_cast<uint32_t>(shape.size())}, shape);
        const uint32_t number = shapes_.size();
        return numbers_[shapes_.emplace_back(shape)] = number;
    }

    void write_events(uint64_t key, Warp& warp, SectionType type) {
        const uint32_t bytes = warp.events.size();
        write({type, static_cast<uint16_t>(key >> 32), static_cast<uint32_t>(key), bytes}, warp.events);
        warp.events.clear();
    }

    void write(const SectionHeader& header, std::string_view content) {
        pending_.append(reinterpret_cast<const char*>(&header), sizeof header).append(content);
        if (pending_.size() >= kFileBytes) flush();
    }

    void flush() {
        failed_ = failed_ || (!pending_.empty() && !session_.append(name(), pending_));
        pending_.clear();
    }

    // A graph's finished launches must not hold memory while its others run.
    void release() {
        flush();
        pending_.shrink_to_fit();
        decltype(warps_)().swap(warps_);
        decltype(numbers_)().swap(numbers_);
        decltype(shapes_of_)().swap(shapes_of_);
        decltype(shapes_)().swap(shapes_);
    }

    Session& session_;
    const uint64_t id_;
    const uint32_t block_threads_;
    uint64_t warps_left_;
    bool failed_ = false;
    uint64_t dynamic_shared_bytes_ = 0;
    std::string pending_;
    std::unordered_map<uint64_t, Warp> warps_;
    std::deque<std::string> shapes_;
    std::unordered_map<std::string_view, uint32_t> numbers_;
    std::unordered_map<uint32_t, uint64_t> shapes_of_;
};

}  // namespace tracer
