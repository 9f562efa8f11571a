// Several blocks, as they lie together in a kernel's file. The first thread that needs one decompresses them.
#pragma once

#include <atomic>
#include <functional>
#include <memory>
#include <mutex>

#include "stream.hpp"

namespace engine {

class Chunk {
public:
    struct Bytes {
        std::shared_ptr<const std::uint8_t> first;
        std::size_t size = 0;
    };

    Chunk(std::uint64_t first_block, std::uint64_t blocks, std::function<Bytes()> decompress)
        : first_block_(first_block), end_block_(first_block + blocks), decompress_(std::move(decompress)) {}

    std::uint64_t end_block() const { return end_block_; }
    bool is_decompressed() const { return is_split_; }

    // `number` counts the kernel's blocks. The bytes last as long as the chunk.
    ByteReader block(std::uint64_t number) {
        if (!is_split_) {  // all threads come here at once, and one that meets a lock goes to sleep
            const std::lock_guard lock(mutex_);
            if (!is_split_) blocks_ = split(bytes_ = decompress_()), is_split_ = true;
        }
        return blocks_[number - first_block_];
    }

    // If it is corrupt, `block` will say so.
    void try_to_decompress() {
        try {
            block(first_block_);
        } catch (const std::exception&) {
        }
    }

private:
    std::vector<ByteReader> split(const Bytes& bytes) const {
        std::vector<ByteReader> blocks;
        ByteReader rest(bytes.first.get(), bytes.size);
        for (std::uint64_t number = first_block_; number < end_block_; ++number) {
            const auto corrupt = [&](const char* fault) {
                return InputError("block " + std::to_string(number) + " is corrupt: " + fault);
            };
            if (rest.left() < BlockReader::kHeaderBytes) throw corrupt("its chunk ends early");
            const std::size_t size = ByteReader(rest).read<std::uint32_t>();
            if (size < BlockReader::kHeaderBytes || size > rest.left())
                throw corrupt("its size does not fit its chunk");
            blocks.push_back(rest.part(size));
            if (number + 1 == end_block_ && rest.left()) throw corrupt("its chunk goes on after it");
        }
        return blocks;
    }

    const std::uint64_t first_block_, end_block_;
    const std::function<Bytes()> decompress_;
    std::mutex mutex_;
    std::atomic<bool> is_split_ = false;
    Bytes bytes_;
    std::vector<ByteReader> blocks_;
};

// Gives the next chunk, which begins with that block. Null at the end of the kernel.
using ChunkSource = std::function<std::shared_ptr<Chunk>(std::uint64_t first_block)>;

}  // namespace engine
