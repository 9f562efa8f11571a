#include "footprint.hpp"

#include <unordered_map>

#include "coalescer.hpp"

namespace engine {
namespace {

class Gatherer {
public:
    Gatherer(const Program& program, std::uint64_t wave) : program_(program), wave_(wave) {}

    void add_block(ByteReader bytes, unsigned warps) {
        BlockReader block(bytes, warps);
        for (unsigned warp = 0; warp < warps; ++warp) add_warp(block.next_warp());
        ++block_;
    }

    Footprint finish(std::size_t most_lines) const {
        Footprint footprint;
        footprint.blocks = block_;
        std::vector<std::pair<float, const Touch*>> lines;
        for (const auto& [number, page] : pages_)
            for (const Seen& seen : page)
                if (seen.touch.sectors) lines.emplace_back(seen.when, &seen.touch);
        if (!lines.empty()) footprint.sharing = static_cast<double>(visits_) / static_cast<double>(lines.size());
        std::sort(lines.begin(), lines.end(), [](const auto& a, const auto& b) {
            return a.first != b.first ? a.first < b.first : a.second->line < b.second->line;
        });
        const std::size_t kept = std::min(most_lines, lines.size());
        footprint.touches.reserve(kept);
        for (std::size_t index = lines.size() - kept; index < lines.size(); ++index)
            footprint.touches.push_back(*lines[index].second);
        return footprint;
    }

private:
    static constexpr unsigned kPageLines = 16;

    struct Seen {
        Touch touch;
        std::uint64_t last_block = 0;
        float when = 0;  // of the last touch, in waves of blocks
    };
    using Page = std::array<Seen, kPageLines>;

    // A warp's progress through its records stands for the time within its wave.
    void add_warp(WarpStream warp) {
        const auto records = static_cast<float>(warp.records_left());
        while (const Instruction* instruction = warp.advance(program_, [](const Instruction*) {})) {
            if (!warp.mask() || instruction->record == Record::None) continue;
            when_ = static_cast<float>(block_ / wave_ + 1) - static_cast<float>(warp.records_left()) / (records + 1);
            switch (instruction->record) {
                case Record::Barrier: warp.read_barrier(); break;
                case Record::MemoryBarrier: warp.read_memory_barrier(); break;
                case Record::BulkCopy: add_bulk_copy(warp.read_bulk_copy(boxes_)); break;
                case Record::AsyncCopy: add_access(warp, *instruction); [[fallthrough]];
                default: add_access(warp, *instruction);
            }
        }
    }

    void add_access(WarpStream& warp, const Instruction& instruction) {
        warp.read_access(instruction, access_);
        if (access_.space != Space::Global || !access_.lanes) return;
        coalescer_.coalesce(access_, instruction.width, false, lines_);
        const bool writes = instruction.action != Action::Load && instruction.action != Action::AsyncCopy;
        for (const LineAccess& line : lines_) add(line, writes);
    }

    void add_bulk_copy(const BulkCopyRecord& copy) {
        const bool writes =
            copy.action == BulkCopyRecord::Action::Store || copy.action == BulkCopyRecord::Action::Reduce;
        for (const Box& box : boxes_) {
            for (std::uint64_t row = 0; row < box.rows; ++row) {
                for (std::uint64_t done = 0; done < box.row_bytes;) {
                    const Address address = box.address + row * box.pitch + done;
                    LineAccess line{address / kLineBytes};
                    done += touch_bytes(line, address, box.row_bytes - done);
                    add(line, writes);
                }
            }
        }
    }

    void add(const LineAccess& line, bool writes) {
        if (!page_ || page_number_ != line.line / kPageLines) page_ = &pages_[page_number_ = line.line / kPageLines];
        auto& [touch, last_block, when] = (*page_)[line.line % kPageLines];
        visits_ += !touch.sectors || last_block != block_;
        last_block = block_;
        touch.line = line.line;
        when = std::max(when, when_);
        touch.sectors |= line.sectors;
        if (writes) touch.written |= line.sectors;
        if (block_ < kFirstBlocks)
            touch.first_blocks |= 1u << block_;
        else
            touch.sides |= 1 << (scramble(block_) >> 16 & 1);
    }

    const Program& program_;
    const std::uint64_t wave_;
    std::uint64_t block_ = 0, visits_ = 0;
    float when_ = 0;
    std::unordered_map<Address, Page> pages_;
    Page* page_ = nullptr;
    Address page_number_ = 0;
    Access access_;
    Coalescer coalescer_{kLanes};
    std::vector<LineAccess> lines_;
    std::vector<Box> boxes_;
};

}  // namespace

Footprint find_footprint(const Program& program, unsigned warps_per_block, std::uint64_t wave, std::size_t most_lines,
                         const ChunkSource& source) {
    Gatherer gatherer(program, std::max<std::uint64_t>(wave, 1));
    for (std::uint64_t number = 0; const std::shared_ptr<Chunk> chunk = source(number);)
        for (; number < chunk->end_block(); ++number) gatherer.add_block(chunk->block(number), warps_per_block);
    return gatherer.finish(most_lines);
}

}  // namespace engine
