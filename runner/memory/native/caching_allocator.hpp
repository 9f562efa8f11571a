// A model of PyTorch's CUDA caching allocator. docs/fit.md states its rules.
#pragma once

#include <array>
#include <deque>
#include <map>
#include <set>
#include <tuple>
#include <vector>

#include "capacity.hpp"

namespace memory {

constexpr Bytes kMiB = 1 << 20;

struct Settings {
  bool expandable = false;
  Bytes max_split = kUnlimited;
  Bytes max_unsplit_slack = 20 * kMiB;
  Bytes large_segment = 20 * kMiB;
  double collection_threshold = 0;
  std::array<Bytes, 16> divisions{};  // for sizes under 2 MiB, under 4 MiB, and so on
  bool oldest_segment_first = false;  // how later releases break a tie, instead of by address
};

struct Block;
struct Pool;

struct BestFitFirst {
  using is_transparent = void;
  bool operator()(const Block* a, const Block* b) const;
  bool operator()(const Block* block, Bytes size) const;
};

using FreeList = std::set<Block*, BestFitFirst>;

enum class State { kFree, kUsed, kUnmapped };

// A piece of a segment, linked to its neighbours there.
struct Block {
  Pool* pool;
  std::int64_t segment_rank;  // among free blocks of one size, the lowest is taken
  std::int64_t segment;       // counts up as they are made
  Bytes address;
  Bytes size;
  State state;
  Block* before = nullptr;
  Block* after = nullptr;
  std::int64_t cached_at = 0;  // the number of large requests by then
  FreeList::iterator place{};  // while it is listed

  bool is_whole_segment() const { return !before && !after; }
};

inline bool BestFitFirst::operator()(const Block* a, const Block* b) const {
  return std::tie(a->size, a->segment_rank, a->segment, a->address) <
         std::tie(b->size, b->segment_rank, b->segment, b->address);
}

inline bool BestFitFirst::operator()(const Block* block, Bytes size) const { return block->size < size; }

// The small or the large blocks of one stream. Owner 0 is the program; the others are graphs and MemPools.
struct Pool {
  std::int64_t owner;
  std::int64_t stream;
  bool small;
  FreeList free;
  std::map<Bytes, Block*> unmapped;  // the gaps and the end of its one expandable segment, by address
};

struct Request {
  Bytes size;
  std::int64_t stream;
  std::int64_t owner;
  Bytes recorded_address;  // where a new segment for it is taken to lie, since the driver is not modelled
};

class CachingAllocator {
 public:
  CachingAllocator(const Settings& settings, Bytes capacity) : settings_(settings), capacity_(capacity) {}

  // Null if there is no room. The caller may then empty the cache and call `reserve`, as PyTorch does.
  Block* allocate(const Request& request);
  Block* reserve(const Request& request);
  void free(Block* block);

  void empty_cache();
  void release_private_pool(std::int64_t owner);
  void release_segment(std::int64_t stream, Bytes address, Bytes size);

  // Adds a piece that is older than the history. `before` is the piece before it in its segment.
  Block* adopt(Pool& pool, Block* before, Bytes address, Bytes size, State state);
  void end_adopted_segment(Block* last);

  Pool& pool_of(std::int64_t owner, std::int64_t stream, bool small);
  Bytes rounded(Bytes size) const;
  bool worth_splitting(bool small, Bytes available, Bytes size) const;
  Bytes reserved() const { return reserved_; }
  Bytes cached_in_private_pools() const;
  Capacity& capacity() { return capacity_; }

 private:
  Pool& pool_for(const Request& request, Bytes size);
  Block* take_cached(Pool& pool, Bytes size);
  Block* add_segment(Pool& pool, Bytes size, Bytes address);
  Block* expand(Pool& pool, Bytes size);
  Block* hand_out(Block* block, Bytes size);

  void collect_garbage();
  bool release_oversize(Pool& pool, Bytes size);
  void release_cached(Pool& pool);
  void release(Block* block);
  void unmap_whole_pages(Block* block);

  Block* make(const Block& block);
  Block* cut_after(Block* block, Bytes size);
  void merge_neighbours(Block* block);
  void list(Block* block);
  FreeList::iterator insert(FreeList& free, Block* block);
  void unlist(Block* block);
  Bytes page_size(const Pool& pool) const;

  Settings settings_;
  Capacity capacity_;
  Bytes reserved_ = 0;
  std::int64_t segments_made_ = 0;
  std::int64_t large_requests_ = 0;
  std::map<std::tuple<std::int64_t, std::int64_t, bool>, Pool> pools_;
  std::array<Pool*, 2> last_pools_{};  // large and small, to spare most requests the look-up
  std::set<std::int64_t> released_owners_;
  std::deque<Block> blocks_;
  std::vector<Block*> spare_;
  std::vector<FreeList::node_type> spare_nodes_;
};

}  // namespace memory
