// Blocks start in order, so one chunk after another is needed, and all threads would wait for each to be
// decompressed. This reads several ahead, which threads decompress when they have nothing else to do.
#pragma once

#include <deque>

#include "chunk.hpp"
#include "thread_pool.hpp"

namespace engine {

class ReadAhead {
public:
    ReadAhead(const ChunkSource& source, unsigned depth, ThreadPool& pool)
        : source_(source), depth_(depth), pool_(pool) {}
    ~ReadAhead() { pool_.drop_chores(); }

    // As a ChunkSource. A fault shows only when its chunk is needed, as it does on one thread.
    std::shared_ptr<Chunk> next() {
        const std::size_t known = ahead_.size();
        // A chunk of one block can be huge, so none is read beyond it.
        while (!ended_ && (ahead_.empty() || (ahead_.size() <= depth_ && !ends_with_one_block_))) read();
        for (std::size_t index = known; depth_ && index < ahead_.size(); ++index)
            pool_.add([chunk = ahead_[index]] { chunk->try_to_decompress(); });
        if (ahead_.empty() && error_) std::rethrow_exception(error_);
        if (ahead_.empty()) return nullptr;
        std::shared_ptr<Chunk> chunk = std::move(ahead_.front());
        ahead_.pop_front();
        return chunk;
    }

    // Freeing a chunk takes Python's lock, for which the threads would queue. So one frees them all.
    void tidy() {
        held_.erase(std::remove_if(held_.begin(), held_.end(), [](const auto& one) { return one.use_count() == 1; }),
                    held_.end());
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
    ThreadPool& pool_;
    std::uint64_t next_block_ = 0;
    bool ended_ = false, ends_with_one_block_ = false;
    std::exception_ptr error_;
    std::deque<std::shared_ptr<Chunk>> ahead_;
    std::vector<std::shared_ptr<Chunk>> held_;  // all that are still in use
};

}  // namespace engine
