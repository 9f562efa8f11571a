// What changes the GPU's memory between kernels: allocations, copies, and warming or flushing the L2.
#include "filling_order.hpp"
#include "gpu.hpp"

namespace engine {
namespace {

constexpr std::size_t kLinesWorthSharing = 2048;

Address end_of(Address address, std::uint64_t size) { return address + std::min(size, ~address); }

}  // namespace

std::uint32_t Gpu::allocate(Address address, std::uint64_t size) {
    return allocations_.add(address, end_of(address, size));
}

std::uint64_t Gpu::copy(Address address, std::uint64_t size, CopyKind kind) {
    if (!size) return 0;
    const Address first = address / kLineBytes, end = (end_of(address, size) - 1) / kLineBytes + 1;
    // Of a long copy only the last part can still be in the cache.
    const Address most_lines = 2 * Address{arch_.count("l2.size")} / kLineBytes;
    const Lines last{end - std::min(end - first, most_lines), end};
    if (kind != CopyKind::FromHost) {
        finish_uploads();
        return (last.first - first) * kLineBytes + copy_lines(last, kind);
    }

    // The same holds for a series of uploads, such as a model's weights. So they wait until the cache is next used.
    uploads_.push(last);
    for (uploaded_lines_ += last.size(); uploaded_lines_ - uploads_.front().size() >= most_lines; uploads_.pop())
        uploaded_lines_ -= uploads_.front().size();
    return 0;
}

void Gpu::finish_uploads() {
    for (uploaded_lines_ = 0; !uploads_.empty(); uploads_.pop()) copy_lines(uploads_.front(), CopyKind::FromHost);
}

// Gives each group its items in order. Taking one group at a time keeps its state in the host's cache.
template <class ItemAt, class Visit>
void Gpu::visit_by_group(std::size_t count, ItemAt item_at, Visit visit) {
    const bool shared = count >= kLinesWorthSharing;
    const unsigned pieces = shared ? crew_.size() : 1;
    std::vector<Mail<Touch>> sorted(pieces, Mail<Touch>(topology_.groups));
    crew_.gather();
    crew_.run(pieces, shared, [&](unsigned piece, Worker&) {
        for (auto [index, end] = share_of(piece, pieces, count); index < end; ++index) {
            const Touch item = item_at(index);
            sorted[piece].to(topology_.locate(item.line).group).push_back(item);
        }
    });
    crew_.run(topology_.groups, shared, [&](unsigned group, Worker&) {
        for (Mail<Touch>& piece : sorted) visit(groups_[group], piece.to(group));
    });
}

std::uint64_t Gpu::copy_lines(Lines lines, CopyKind kind) {
    std::atomic<std::uint64_t> moved = 0;
    const auto copy_all = [&](MemoryGroup& group, const std::vector<Touch>& touches) {
        std::uint64_t sectors = 0;
        for (const Touch& touch : touches) sectors += group.copy(touch.line, kind);
        moved += sectors * kSectorBytes;
    };
    visit_by_group(
        lines.size(), [&](std::size_t index) { return Touch{lines.first + index}; }, copy_all);
    return moved;
}

void Gpu::warm(const Footprint& footprint, std::size_t last_lines) {
    finish_uploads();
    const std::size_t count = std::min(last_lines, footprint.touches.size()), first = footprint.touches.size() - count;
    // A short kernel's time depends on whether the one before left its data on the near side.
    const std::vector<unsigned> sms = filling_order(arch_, topology_, footprint.blocks, 1);
    std::array<std::uint32_t, 2> blocks_on{};
    for (unsigned block = 0; block < kFirstBlocks; ++block)
        blocks_on[topology_.partition_of(sms[block % sms.size()]) % 2] |= 1u << block;
    const auto placed = [&](std::size_t index) {
        Touch touch = footprint.touches[first + index];
        for (unsigned side = 0; side < 2; ++side) touch.sides |= !!(touch.first_blocks & blocks_on[side]) << side;
        return touch;
    };
    const auto warm_all = [](MemoryGroup& group, const std::vector<Touch>& touches) {
        for (const Touch& touch : touches) group.warm(touch);
    };
    visit_by_group(count, placed, warm_all);
}

void Gpu::flush() {
    finish_uploads();
    for (MemoryGroup& group : groups_) group.flush();
}

}  // namespace engine
