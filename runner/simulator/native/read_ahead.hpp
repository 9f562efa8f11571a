// Blocks start in order, so one chunk after another is needed, and all threads would wait for each to be
// decompressed. This reads several ahead, which threads decompress when they have nothing else to do.
#pragma once

#include <deque>

#include "chunk.hpp"
#include "thread_pool.hpp"

namespace engine {

// Does a little for a later kernel, and says whether there is more. It needs Python's lock, and must not throw.
using Preparation = std::function<bool()>;

class ReadAhead {
public:
    ReadAhead(const ChunkSource& source, const Preparation& prepare, unsigned depth, ThreadPool& pool)
        : source_(source), prepare_(prepare), depth_(depth), pool_(pool) {}

    ~ReadAhead() {
        stop_preparing();
        pool_.drop_chores();
    }

    // For when the kernel's end is near, which would have to wait for a step under way.
    void stop_preparing() { is_over_.store(true, std::memory_order_relaxed); }

    // As a ChunkSource. A fault shows only when its chunk is needed, as it does on one thread.
    std::shared_ptr<Chunk> next() {
        const std::size_t known = ahead_.size();
        // A chunk of one block can be huge, so none is read beyond it.
        while (!ended_ && (ahead_.empty() || (ahead_.size() <= depth_ && !ends_with_one_block_))) read();
        for (std::size_t index = known; depth_ && index < ahead_.size(); ++index)
            if (!ahead_[index]->is_decompressed()) pool_.add([chunk = ahead_[index]] { chunk->try_to_decompress(); });
        if (ahead_.empty() && error_) std::rethrow_exception(error_);
        if (ahead_.empty()) return nullptr;
        std::shared_ptr<Chunk> chunk = std::move(ahead_.front());
        ahead_.pop_front();
        return chunk;
    }

    // Freeing a chunk takes Python's lock, for which the threads would queue. So one frees them all.
    // When the last has been decompressed, no task needs that lock, and one thread can prepare later kernels.
    void tidy() {
        if (prepares_) return;
        held_.erase(std::remove_if(held_.begin(), held_.end(), [](const auto& one) { return one.use_count() == 1; }),
                    held_.end());
        if ((prepares_ = ended_ && depth_ && !pool_.has_chores()))
            pool_.add([this] {
                while (!is_over_.load(std::memory_order_relaxed) && prepare_()) continue;
            });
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
    const Preparation& prepare_;
    const unsigned depth_;
    ThreadPool& pool_;
    std::uint64_t next_block_ = 0;
    bool ended_ = false, ends_with_one_block_ = false, prepares_ = false;
    std::atomic<bool> is_over_ = false;
    std::exception_ptr error_;
    std::deque<std::shared_ptr<Chunk>> ahead_;
    std::vector<std::shared_ptr<Chunk>> held_;  // all that are still in use
};

}  // namespace engine
