// A window goes through far more state than the host's cache holds, so the engine says what it will need next.
// Nothing here changes a result.
#pragma once

#include "common.hpp"

namespace engine {

constexpr std::size_t kHostLineBytes = 64;

// As an instruction of its own, since GCC drops a loop or a function that does nothing but prefetch.
inline void prefetch(const void* address) {
    __builtin_prefetch(address);
    asm volatile("");
}

// Takes the line from any other core's cache. Processors without this instruction skip it.
inline void prefetch_to_write(const void* address) {
#ifdef __x86_64__
    asm volatile("prefetchw (%0)" ::"r"(address));
#else
    __builtin_prefetch(address, 1);
#endif
}

// For a list that grows: where it will soon be written.
inline void prefetch_beyond(const void* last) {
    prefetch_to_write(reinterpret_cast<const void*>(reinterpret_cast<std::uintptr_t>(last) + 2 * kHostLineBytes));
}

template <class Item>
void prefetch(const Item* first, std::size_t count) {
    const auto* bytes = reinterpret_cast<const char*>(first);
    for (std::size_t offset = 0; offset < count * sizeof(Item); offset += kHostLineBytes) prefetch(bytes + offset);
}

template <class Item, class Allocator>
void prefetch(const std::vector<Item, Allocator>& items) {
    prefetch(items.data(), items.size());
}

// A list of each owner. They lie in other cores' caches, so one after another would be slow.
template <class Owners, class ListOf>
void prefetch_lists(const Owners& owners, ListOf list_of) {
    for (const auto& owner : owners) prefetch(&list_of(owner));
    for (const auto& owner : owners) prefetch(list_of(owner).data());
    for (const auto& owner : owners) prefetch(list_of(owner));
}

// The first items, and the place of the next.
template <class Item>
void prefetch(const Fifo<Item>& queue) {
    constexpr std::size_t kInLine = kHostLineBytes / sizeof(Item), kMostLines = 16;
    static_assert(kInLine > 0);
    if (!queue.has_storage()) return;
    for (std::size_t index = 0; index < std::min(queue.size(), kMostLines * kInLine); index += kInLine)
        prefetch(&queue[index]);
    prefetch(&queue[queue.size()]);
}

template <class Item>
void prefetch(const Pool<Item>& pool) {
    prefetch(pool.items()), prefetch(pool.free_ids());
}

}  // namespace engine
