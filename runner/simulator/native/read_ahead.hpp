// Blocks start in order, so one chunk after another is needed, and all threads would wait for each to be
// decompressed. This reads several ahead, to be decompressed side by side.
#pragma once

#include "chunk.hpp"
#include "crew.hpp"

namespace engine {

class ReadAhead {
public:
    ReadAhead(const ChunkSource& source, Crew& crew) : source_(source), crew_(crew) {}

    // As a ChunkSource. A fault shows only when its chunk is needed, as it does on one thread.
    std::shared_ptr<Chunk> next(std::uint64_t first_block) {
        if (taken_ == chunks_.size() && !error_) read_from(first_block);
        if (taken_ == chunks_.size()) std::rethrow_exception(error_);
        return std::move(chunks_[taken_++]);
    }

private:
    void read_from(std::uint64_t block) {
        chunks_.clear(), taken_ = 0;
        try {
            // A chunk of one block can be huge, and is only ever needed by one thread.
            for (bool is_small = true; is_small && chunks_.size() < crew_.workers().size();) {
                const std::shared_ptr<Chunk>& chunk = chunks_.emplace_back(source_(block));
                is_small = chunk && chunk->end_block() - block > 1;
                if (chunk) block = chunk->end_block();
            }
        } catch (...) {
            error_ = std::current_exception();
        }
        if (chunks_.size() < 2) return;
        crew_.run(chunks_.size(), true, [&](unsigned index, Worker&) {
            if (chunks_[index]) chunks_[index]->try_to_decompress();
        });
    }

    const ChunkSource& source_;
    Crew& crew_;
    std::vector<std::shared_ptr<Chunk>> chunks_;
    std::size_t taken_ = 0;
    std::exception_ptr error_;
};

}  // namespace engine
