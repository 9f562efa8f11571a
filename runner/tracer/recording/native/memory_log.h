// Journal entries for allocations, copies and memsets.
#pragma once
#include <sanitizer.h>

#include <algorithm>
#include <map>
#include <mutex>

#include "session.h"

namespace tracer {

// The driver may hold its own locks when it reports these, so nothing here waits for a thread that calls it.
class MemoryLog {
public:
    explicit MemoryLog(Session& session) : session_(session) {}

    void allocation(const Sanitizer_ResourceMemoryData& memory, const char* kind) {
        constexpr uint32_t kDriversOwn =
            SANITIZER_MEMORY_FLAG_MODULE | SANITIZER_MEMORY_FLAG_CG_RUNTIME | SANITIZER_MEMORY_FLAG_CNP;
        if (memory.flags & kDriversOwn) return;
        log(Entry("allocate").add("address", memory.address).add("size", memory.size).add("kind", kind),
            memory.hStream);
    }

    void free(uint64_t address, Sanitizer_StreamHandle stream) { log(Entry("free").add("address", address), stream); }

    void copy(const Sanitizer_MemcpyData& copy) {
        static constexpr const char* kDirections[] = {"host_to_device", "device_to_host", "device_to_device"};
        const unsigned direction = copy.direction - SANITIZER_MEMCPY_DIRECTION_HOST_TO_DEVICE;
        if (direction >= std::size(kDirections)) return;
        Entry entry("copy");
        entry.add("direction", kDirections[direction]).add("size", copy.size);
        log(entry.add("destination", copy.dstAddress).add("source", copy.srcAddress), copy.hApiStream);
    }

    void memset(const Sanitizer_MemsetData& fill) {
        const uint64_t size = fill.width * std::max<uint64_t>(fill.height, 1) * std::max(fill.elementSize, 1U);
        log(Entry("memset").add("address", fill.address).add("size", size), fill.hStream);
    }

    // Streams are numbered in order of first use.
    uint64_t number_of(Sanitizer_StreamHandle stream) {
        const std::lock_guard lock(mutex_);
        const auto [entry, is_new] = streams_.try_emplace(stream, next_stream_);
        next_stream_ += is_new;
        return entry->second;
    }

    void forget(Sanitizer_StreamHandle stream) {
        const std::lock_guard lock(mutex_);
        streams_.erase(stream);
    }

private:
    void log(Entry& entry, Sanitizer_StreamHandle stream) {
        session_.log(entry.add("stream", stream ? number_of(stream) : 0));
    }

    Session& session_;
    std::mutex mutex_;
    std::map<Sanitizer_StreamHandle, uint64_t> streams_;
    uint64_t next_stream_ = 0;
};

}  // namespace tracer
