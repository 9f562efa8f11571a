#include "replay.hpp"

#include <utility>

namespace memory {
namespace {

class Program {
 public:
  Program(std::size_t block_count, const Settings& settings, Bytes capacity, bool as_recorded)
      : allocator_(settings, capacity), blocks_(block_count), as_recorded_(as_recorded) {}

  // Whether what was held before the history began is within the capacity.
  bool adopt(Table<const Piece> start) {
    Block* last = nullptr;
    for (const Piece* piece = start.rows; piece != start.rows + start.count; ++piece) {
      last = adopt(*piece, last);
      if (piece + 1 == start.rows + start.count || piece[1].segment != piece->segment)
        allocator_.end_adopted_segment(std::exchange(last, nullptr));
    }
    if (allocator_.capacity().holds(allocator_.reserved())) return true;
    retry();
    return allocator_.capacity().holds(allocator_.reserved());
  }

  // Whether the program carries on.
  bool play(const Event& event) {
    const Request& request = event.request;
    switch (event.kind) {
      case kAllocate: return allocate(event);
      case kFatalRequest:
        if (!as_recorded_) return allocate(event);
        if (!request.owner) retry();
        return false;
      case kFree: free(event.block); break;
      case kFreeLater: waiting_.push_back(event.block); break;
      case kCaughtFailure: retry(); break;
      case kEmptyCache: empty_cache(); break;
      case kReleasePrivatePool: allocator_.release_private_pool(request.owner); break;
      case kRecordedRetry:
        if ((retrying_ = as_recorded_)) retry();
        break;
      case kRecordedRelease:
        if (as_recorded_) allocator_.release_segment(request.stream, request.recorded_address, request.size);
        break;
    }
    return true;
  }

  Bytes reserved() const { return allocator_.reserved(); }
  Bytes address(const Event& event) const {
    return event.kind == kAllocate && blocks_[event.block] ? blocks_[event.block]->address : 0;
  }

  void describe_end(Outcome& outcome) {
    outcome.retries = retries_;
    outcome.reserved = allocator_.reserved();
    outcome.used = used_;
    outcome.cached_in_private_pools = allocator_.cached_in_private_pools();
    outcome.same_from = allocator_.capacity().same_from();
    outcome.same_to = allocator_.capacity().same_to();
  }

 private:
  Block* adopt(const Piece& piece, Block* before) {
    Pool& pool = allocator_.pool_of(piece.owner, piece.stream, piece.small);
    if (piece.block < 0) {
      const State state = piece.block == kFreePiece ? State::kFree : State::kUnmapped;
      return allocator_.adopt(pool, before, piece.address, piece.size, state);
    }
    Bytes size = allocator_.rounded(piece.requested);
    if (!allocator_.worth_splitting(piece.small, piece.size, size)) size = piece.size;
    Block* block = blocks_.at(piece.block) = allocator_.adopt(pool, before, piece.address, size, State::kUsed);
    used_ += size;
    if (size == piece.size) return block;
    return allocator_.adopt(pool, block, piece.address + size, piece.size - size, State::kFree);
  }

  bool allocate(const Event& event) {
    // A retry does not look in the cache again, even if the frees that it waited for made room there.
    const bool retried = std::exchange(retrying_, false);
    Block* block = retried ? allocator_.reserve(event.request) : allocator_.allocate(event.request);
    // A private pool is filled during a capture, when nothing may be released.
    if (!block && !event.request.owner) {
      retry();
      block = allocator_.reserve(event.request);
    }
    if (block) used_ += block->size;
    return (blocks_.at(event.block) = block);
  }

  void free(std::int64_t number) {
    if (Block* block = std::exchange(blocks_.at(number), nullptr)) {
      used_ -= block->size;
      allocator_.free(block);
    }
  }

  void empty_cache() {
    for (const std::int64_t number : std::exchange(waiting_, {})) free(number);
    allocator_.empty_cache();
  }

  void retry() {
    ++retries_;
    empty_cache();
  }

  CachingAllocator allocator_;
  std::vector<Block*> blocks_;
  std::vector<std::int64_t> waiting_;  // freed, but in use on another stream until their kFree
  bool as_recorded_;
  bool retrying_ = false;
  Bytes used_ = 0;
  std::int64_t retries_ = 0;
};

}  // namespace

Outcome replay(Table<const Event> events, Table<const Piece> start, std::size_t block_count,
               const Settings& settings, Bytes capacity, bool as_recorded, Table<Sample> samples) {
  Program program(block_count, settings, capacity, as_recorded);
  Outcome outcome;
  outcome.failed = !program.adopt(start);
  if (!outcome.failed) outcome.peak_reserved = program.reserved();
  for (std::size_t at = 0; at < events.count && !outcome.failed; ++at) {
    outcome.failed = !program.play(events.rows[at]);
    if (outcome.failed) outcome.failed_at = static_cast<std::int64_t>(at);
    outcome.peak_reserved = std::max(outcome.peak_reserved, program.reserved());
    if (samples.count) samples.rows[at] = {program.reserved(), program.address(events.rows[at])};
  }
  program.describe_end(outcome);
  return outcome;
}

}  // namespace memory
