// Blocks start in order, so one chunk after another is needed, and all threads would wait for each to be
// decompressed. This reads several ahead, which threads then decompress while others simulate.
#pragma once

#include <atomic>
#include <deque>

#include "chunk.hpp"

namespace engine {

class ReadAhead {
public:
    ReadAhead(const ChunkSource& source, unsigned depth) : source_(source), depth_(depth) {}

    // As a ChunkSource. A fault shows only when its chunk is needed, as it does on one thread.
    std::shared_ptr<Chunk> next() {
        // A chunk of one block can be huge, so none is read beyond it.
        while (!ended_ && (ahead_.empty() || (ahead_.size() <= depth_ && !ends_with_one_block_))) read();
        if (ahead_.empty() && error_) std::rethrow_exception(error_);
        if (ahead_.empty()) return nullptr;
        std::shared_ptr<Chunk> chunk = std::move(ahead_.front());
        ahead_.pop_front();
        return chunk;
    }

    // Any number of threads may call this at once, but none beside `next` or `tidy`.
    void decompress_one() {
        if (claimed_.load(std::memory_order_relaxed) >= held_.size()) return;
        if (const std::size_t index = claimed_++; index < held_.size()) held_[index]->try_to_decompress();
    }

    // Freeing a chunk takes Python's lock, for which the threads would queue. So one frees them all.
    void tidy() {
        const auto claimed = held_.begin() + static_cast<std::ptrdiff_t>(std::min(claimed_.load(), held_.size()));
        const auto kept = std::remove_if(held_.begin(), claimed, [](const auto& one) { return one.use_count() == 1; });
        claimed_ = static_cast<std::size_t>(kept - held_.begin());
        held_.erase(kept, claimed);
    }

private:
    void read() {
        std::shared_ptr<Chunk> chunk;
        try {
            chunk = source_(next_block_);
        } catch (...) {
            error_ = std::current_exception();
        }
        if ((ended_ = !chunk)) return;
        ends_with_one_block_ = chunk->end_block() - std::exchange(next_block_, chunk->end_block()) == 1;
        ahead_.push_back(chunk), held_.push_back(chunk);
    }

    const ChunkSource& source_;
    const unsigned depth_;
    std::uint64_t next_block_ = 0;
    bool ended_ = false, ends_with_one_block_ = false;
    std::exception_ptr error_;
    std::deque<std::shared_ptr<Chunk>> ahead_;
    std::vector<std::shared_ptr<Chunk>> held_;  // all that are still in use; those before `claimed_` are decompressed
    std::atomic<std::size_t> claimed_ = 0;
};

}  // namespace engine
