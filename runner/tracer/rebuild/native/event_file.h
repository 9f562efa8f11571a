// Reads a launch's stored events back, one warp at a time, in bounded memory.
#pragma once
#include <fcntl.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#include <array>
#include <cstring>
#include <stdexcept>
#include <string>
#include <unordered_map>
#include <vector>

#include "../../recording/native/events.h"

namespace tracer {

inline void require(bool condition, const char* problem = "it is corrupt") {
    if (!condition) throw std::runtime_error(problem);
}

template <typename T>
T load(const char* bytes) {
    T value;
    std::memcpy(&value, bytes, sizeof value);
    return value;
}

inline uint32_t count_lanes(uint32_t lanes) { return __builtin_popcount(lanes); }
inline uint32_t first_lane(uint32_t lanes) { return __builtin_ctz(lanes); }

struct Event {
    uint32_t node;  // the recorded instruction number, until the program has turned it into an index
    uint32_t lanes;
    uint64_t base;
    const char* shape;
    uint32_t shape_number;
    uint32_t value_count = 0;
    const Event* values = nullptr;  // of a load: an event for each word that it read, if they were recorded

    uint32_t kind() const { return load<ShapeHeader>(shape).kind; }
    uint32_t words() const { return load<ShapeHeader>(shape).words; }

    uint64_t word(uint32_t number) const {
        require(number < words());
        return load<uint64_t>(shape + sizeof(ShapeHeader) + 8 * number);
    }
};

using Addresses = std::array<int64_t, 32>;

// From the first lane's address, by rank among the event's lanes.
inline Addresses offsets_of(const Event& event) {
    // The ring keeps 63 bits of each word.
    const auto offset = [&](uint32_t word) { return static_cast<int64_t>(event.word(word) << 1) >> 1; };
    const bool linear = event.lanes == kAllLanes && event.words() == kLinearWords - 1;
    Addresses offsets{};
    for (uint32_t rank = 1; rank < count_lanes(event.lanes); ++rank)
        offsets[rank] = linear ? static_cast<uint64_t>(offsets[rank & (rank - 1)]) + offset(first_lane(rank))
                               : offset(rank - 1);
    return offsets;
}

class EventFile {
public:
    EventFile(const std::string& path, uint32_t warps_per_block) : warps_per_block_(warps_per_block) {
        const int file = ::open(path.c_str(), O_RDONLY | O_CLOEXEC);
        struct stat status{};
        if (file >= 0 && ::fstat(file, &status) == 0) {
            size_ = status.st_size;
            data_ = static_cast<char*>(::mmap(nullptr, size_, PROT_READ, MAP_PRIVATE, file, 0));
        }
        if (file >= 0) ::close(file);
        require(data_ != MAP_FAILED, "it is missing, empty or unreadable");
    }

    EventFile(const EventFile&) = delete;
    ~EventFile() { ::munmap(data_, size_); }

    // Calls `visit` with every event, in no useful order, and starts over.
    template <typename Visit>
    void scan(Visit visit) {
        rewind();
        for (Section section; next_section(section);) decode(section, visit);
        rewind();
    }

    void rewind() {
        position_ = 0;
        shapes_.clear();
        blocks_.clear();
    }

    void read_warp(uint32_t block, uint32_t warp, std::vector<Event>& events) {
        events.clear();
        // Blocks finish roughly in order, so only the places of a few are ever held.
        const Block& wanted = blocks_[block];
        for (Section section; wanted.finished_warps < warps_per_block_;) {
            require(next_section(section), "a warp's events are missing");
            Block& owner = blocks_[section.header.block];
            owner.sections.push_back(section);
            owner.finished_warps += section.header.type == kLastEventSection;
        }
        for (const Section& section : wanted.sections) {
            if (section.header.warp == warp) decode(section, [&](const Event& event) { events.push_back(event); });
            require(events.size() < kMaxWarpEvents, "one warp alone has more than 16 million events");
        }
    }

    void forget(uint32_t block) { blocks_.erase(block); }

private:
    static constexpr uint32_t kSectionsInMemory = 4096, kMaxWarpEvents = 16'000'000;

    struct Section {
        SectionHeader header;
        const char* content;
    };

    struct Block {
        std::vector<Section> sections;
        uint32_t finished_warps = 0;
    };

    static const char* skip_shape(const char* shape, const char* end) {
        require(end - shape >= ptrdiff_t{sizeof(ShapeHeader)});
        const auto header = load<ShapeHeader>(shape);
        require(header.lanes && header.kind <= kValues && end - shape >= 8 * (header.words + 1));
        return shape + 8 * (header.words + 1);
    }

    // Mapped pages count towards the process's memory until they are given back.
    void touched() {
        if (++touches_ % kSectionsInMemory == 0) ::madvise(data_, size_, MADV_DONTNEED);
    }

    bool next_section(Section& section) {
        while (position_ < size_) {
            require(size_ - position_ >= sizeof(SectionHeader), "it ends early");
            section = {load<SectionHeader>(data_ + position_), data_ + position_ + sizeof(SectionHeader)};
            position_ += sizeof(SectionHeader) + section.header.bytes;
            require(position_ <= size_, "it ends early");
            touched();
            if (section.header.type != kShapeSection) return true;
            skip_shape(section.content, section.content + section.header.bytes);
            if (shapes_.size() == shape_copies_.size())
                shape_copies_.emplace_back(section.content, section.content + section.header.bytes);
            shapes_.push_back(shape_copies_[shapes_.size()].data());
        }
        return false;
    }

    template <typename Visit>
    void decode(const Section& section, Visit visit) {
        touched();
        const char* const end = section.content + section.header.bytes;
        for (const char* next = section.content; next < end;) {
            require(end - next >= ptrdiff_t{sizeof(StoredEvent)});
            const auto stored = load<StoredEvent>(next);
            const char* shape = next += sizeof stored;
            if (stored.shape == kInlineShape) {
                next = skip_shape(shape, end);
            } else {
                require(stored.shape < shapes_.size());
                shape = shapes_[stored.shape];
            }
            visit(Event{stored.instruction, load<ShapeHeader>(shape).lanes, stored.base, shape, stored.shape});
        }
    }

    const uint32_t warps_per_block_;
    char* data_ = static_cast<char*>(MAP_FAILED);
    size_t size_ = 0, position_ = 0, touches_ = 0;
    std::vector<const char*> shapes_;
    std::vector<std::vector<char>> shape_copies_;  // kept off the mapping, whose pages come and go
    std::unordered_map<uint32_t, Block> blocks_;
};

}  // namespace tracer
