#include "caching_allocator.hpp"

#include <stdexcept>

namespace memory {
namespace {

constexpr Bytes kGranule = 512;
constexpr Bytes kLargestSmall = kMiB;
constexpr Bytes kSmallSegment = 2 * kMiB;
constexpr Bytes kOwnSegmentFrom = 10 * kMiB;
constexpr Bytes kSegmentGranule = 2 * kMiB;

Bytes round_up(Bytes size, Bytes multiple) { return (size + multiple - 1) / multiple * multiple; }

bool is(const Block* block, State state) { return block && block->state == state; }

Bytes size_with_room_to_grow(const Block* block) {
  return block->size + (is(block->after, State::kUnmapped) ? block->after->size : 0);
}

bool has_unused_addresses(const Block* block, Bytes size) {
  for (; size > 0 && block && block->state != State::kUsed; block = block->after) size -= block->size;
  return size <= 0;
}

}  // namespace

Bytes CachingAllocator::rounded(Bytes size) const {
  const int power = 63 - __builtin_clzll(size);
  const Bytes divisions = settings_.divisions[std::clamp(power - 20, 0, 15)];
  const Bytes step = divisions > 1 && size > kGranule * divisions ? (Bytes{1} << power) / divisions : kGranule;
  return (size + step - 1) & -step;
}

Block* CachingAllocator::allocate(const Request& request) {
  const Bytes size = rounded(request.size);
  Pool& pool = pool_for(request, size);
  large_requests_ += !pool.small && !pool.owner;
  if (Block* cached = take_cached(pool, size)) return hand_out(cached, size);
  if (settings_.collection_threshold > 0) collect_garbage();
  if (Block* block = reserve(request)) return block;
  return release_oversize(pool, size) ? reserve(request) : nullptr;
}

Block* CachingAllocator::reserve(const Request& request) {
  const Bytes size = rounded(request.size);
  Pool& pool = pool_for(request, size);
  const Bytes segment_size = size < kOwnSegmentFrom ? page_size(pool) : round_up(size, kSegmentGranule);
  // PyTorch asks this of an expandable segment too, though that may then map less, or a page more.
  if (!capacity_.holds(reserved_ + segment_size)) return nullptr;
  return hand_out(
      settings_.expandable ? expand(pool, size) : add_segment(pool, segment_size, request.recorded_address), size);
}

void CachingAllocator::free(Block* block) {
  block->state = State::kFree;
  merge_neighbours(block);
  list(block);
}

Block* CachingAllocator::take_cached(Pool& pool, Bytes size) {
  auto best = pool.free.lower_bound(size);
  if (best == pool.free.end()) return nullptr;
  if (settings_.expandable) {
    for (auto next = std::next(best);
         next != pool.free.end() && size_with_room_to_grow(*next) < size_with_room_to_grow(*best);)
      best = next++;
  }
  Block* block = *best;
  const Bytes too_large = size < settings_.max_split ? settings_.max_split : size + settings_.max_unsplit_slack;
  if (block->size >= too_large) return nullptr;
  unlist(block);
  return block;
}

Block* CachingAllocator::add_segment(Pool& pool, Bytes size, Bytes address) {
  reserved_ += size;
  const std::int64_t rank = settings_.oldest_segment_first ? 0 : address;
  return make({&pool, rank, segments_made_++, address, size, State::kFree});
}

// Maps pages at the lowest address where they, with the free blocks beside them, make room.
Block* CachingAllocator::expand(Pool& pool, Bytes size) {
  if (pool.unmapped.empty()) list(make({&pool, 0, segments_made_++, 0, kUnlimited, State::kUnmapped}));
  Block* block = nullptr;
  for (const auto& [address, gap] : pool.unmapped) {
    block = is(gap->before, State::kFree) ? gap->before : gap;
    if (has_unused_addresses(block, size)) break;
  }
  while (block->state == State::kUnmapped || block->size < size) {
    const Bytes missing = block->state == State::kUnmapped ? size : size - block->size;
    if (block->state != State::kUnmapped) block = block->after;
    if (!is(block, State::kUnmapped)) throw std::length_error("the requests span more than an address space");
    unlist(block);
    if (const Bytes pages = round_up(missing, page_size(pool)); pages < block->size) list(cut_after(block, pages));
    reserved_ += block->size;
    free(block);
  }
  unlist(block);
  return block;
}

bool CachingAllocator::worth_splitting(bool small, Bytes available, Bytes size) const {
  if (small || settings_.expandable) return available - size >= kGranule;
  return size < settings_.max_split && available - size > kLargestSmall;
}

Block* CachingAllocator::hand_out(Block* block, Bytes size) {
  if (worth_splitting(block->pool->small, block->size, size)) list(cut_after(block, size));
  block->state = State::kUsed;
  return block;
}

// Releases the idle large segments of at least average age, in rounds, until little enough is reserved.
void CachingAllocator::collect_garbage() {
  const auto done = [this] { return capacity_.share_holds(settings_.collection_threshold, reserved_); };
  if (settings_.expandable || done()) return;
  std::vector<Block*> idle;
  for (auto& [key, pool] : pools_) {
    if (pool.owner || pool.small) continue;
    for (Block* block : pool.free)
      if (block->is_whole_segment()) idle.push_back(block);
  }
  while (!idle.empty() && !done()) {
    std::int64_t total = 0;
    for (const Block* block : idle) total += block->cached_at;
    const auto count = static_cast<std::int64_t>(idle.size());
    const auto old = std::partition(idle.begin(), idle.end(), [&](Block* b) { return b->cached_at * count > total; });
    std::for_each(old, idle.end(), [this](Block* block) { release(block); });
    idle.erase(old, idle.end());
  }
}

// Releases one unsplittable block that is large enough, or else the largest ones until they add up.
bool CachingAllocator::release_oversize(Pool& pool, Bytes size) {
  if (settings_.max_split == kUnlimited || settings_.expandable) return false;
  Bytes wanted = std::max(size, settings_.max_split);
  while (wanted > 0 && !pool.free.empty()) {
    const bool first = wanted == std::max(size, settings_.max_split);
    const auto enough = first ? pool.free.lower_bound(wanted) : pool.free.end();
    Block* block = enough != pool.free.end() ? *enough : *pool.free.rbegin();
    if (block->size < settings_.max_split || !block->is_whole_segment()) break;
    wanted -= block->size;
    release(block);
  }
  return wanted <= 0;
}

void CachingAllocator::empty_cache() {
  for (auto& [key, pool] : pools_)
    if (!pool.owner || released_owners_.count(pool.owner)) release_cached(pool);
}

void CachingAllocator::release_private_pool(std::int64_t owner) {
  released_owners_.insert(owner);
  for (auto& [key, pool] : pools_)
    if (pool.owner == owner) release_cached(pool);
}

void CachingAllocator::release_segment(std::int64_t stream, Bytes address, Bytes size) {
  Pool& pool = pool_of(0, stream, size == kSmallSegment);
  for (auto at = pool.free.lower_bound(size); at != pool.free.end() && (*at)->size == size; ++at)
    if ((*at)->address == address && (*at)->is_whole_segment()) return release(*at);
}

void CachingAllocator::release_cached(Pool& pool) {
  for (Block* block : std::vector<Block*>(pool.free.begin(), pool.free.end())) {
    if (settings_.expandable)
      unmap_whole_pages(block);
    else if (block->is_whole_segment())
      release(block);
  }
}

void CachingAllocator::release(Block* block) {
  unlist(block);
  reserved_ -= block->size;
  spare_.push_back(block);
}

void CachingAllocator::unmap_whole_pages(Block* block) {
  const Bytes page = page_size(*block->pool);
  const Bytes begin = round_up(block->address, page), end = (block->address + block->size) / page * page;
  if (begin >= end) return;
  unlist(block);
  if (begin > block->address) {
    Block* rest = cut_after(block, begin - block->address);
    list(block);
    block = rest;
  }
  if (end - begin < block->size) list(cut_after(block, end - begin));
  reserved_ -= block->size;
  block->state = State::kUnmapped;
  merge_neighbours(block);
  list(block);
}

Block* CachingAllocator::adopt(Pool& pool, Block* before, Bytes address, Bytes size, State state) {
  Block* block = before ? make({&pool, before->segment_rank, before->segment, address, size, state, before})
                        : add_segment(pool, 0, address);
  if (before) before->after = block;
  block->size = size;
  block->state = state;
  if (state != State::kUnmapped) reserved_ += size;
  if (state != State::kUsed) list(block);
  return block;
}

void CachingAllocator::end_adopted_segment(Block* last) {
  const Bytes end = last->address + last->size;
  if (settings_.expandable) adopt(*last->pool, last, end, kUnlimited - end, State::kUnmapped);
}

Bytes CachingAllocator::cached_in_private_pools() const {
  Bytes total = 0;
  for (const auto& [key, pool] : pools_)
    if (pool.owner)
      for (const Block* block : pool.free) total += block->size;
  return total;
}

Pool& CachingAllocator::pool_of(std::int64_t owner, std::int64_t stream, bool small) {
  const std::tuple key{owner, stream, small};
  if (const auto found = pools_.find(key); found != pools_.end()) return found->second;
  return pools_.emplace(key, Pool{owner, stream, small, {}, {}}).first->second;
}

Pool& CachingAllocator::pool_for(const Request& request, Bytes size) {
  const bool small = size <= kLargestSmall;
  Pool*& last = last_pools_[small];
  if (!last || last->owner != request.owner || last->stream != request.stream)
    last = &pool_of(request.owner, request.stream, small);
  return *last;
}

Bytes CachingAllocator::page_size(const Pool& pool) const {
  return pool.small ? kSmallSegment : settings_.large_segment;
}

Block* CachingAllocator::make(const Block& block) {
  if (spare_.empty()) return &blocks_.emplace_back(block);
  Block* reused = spare_.back();
  spare_.pop_back();
  *reused = block;
  return reused;
}

// Leaves an unlisted block with `size` bytes, and returns the rest.
Block* CachingAllocator::cut_after(Block* block, Bytes size) {
  Block* rest = make(*block);
  rest->address += size;
  rest->size -= size;
  rest->before = block;
  if (rest->after) rest->after->before = rest;
  block->after = rest;
  block->size = size;
  return rest;
}

void CachingAllocator::merge_neighbours(Block* block) {
  if (Block* before = block->before; is(before, block->state)) {
    unlist(before);
    block->address = before->address;
    block->size += before->size;
    if ((block->before = before->before)) block->before->after = block;
    spare_.push_back(before);
  }
  if (Block* after = block->after; is(after, block->state)) {
    unlist(after);
    block->size += after->size;
    if ((block->after = after->after)) block->after->before = block;
    spare_.push_back(after);
  }
}

void CachingAllocator::list(Block* block) {
  block->cached_at = large_requests_;
  if (block->state == State::kUnmapped)
    block->pool->unmapped.emplace(block->address, block);
  else
    block->place = insert(block->pool->free, block);
}

// Reusing the set's nodes keeps malloc out of a replay.
FreeList::iterator CachingAllocator::insert(FreeList& free, Block* block) {
  if (spare_nodes_.empty()) return free.insert(block).first;
  spare_nodes_.back().value() = block;
  const auto place = free.insert(std::move(spare_nodes_.back())).position;
  spare_nodes_.pop_back();
  return place;
}

void CachingAllocator::unlist(Block* block) {
  if (block->state == State::kUnmapped)
    block->pool->unmapped.erase(block->address);
  else
    spare_nodes_.push_back(block->pool->free.extract(block->place));
}

}  // namespace memory
