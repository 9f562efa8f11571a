// Plays a program's history through the model. runner/memory/caching/history.py describes the tables.
#pragma once

#include <cstddef>

#include "caching_allocator.hpp"

namespace memory {

enum Kind : std::int64_t {
  kAllocate,
  kFree,
  kFreeLater,
  kFatalRequest,
  kCaughtFailure,
  kEmptyCache,
  kReleasePrivatePool,
  kRecordedRetry,
  kRecordedRelease,
};

struct Event {
  Kind kind;
  std::int64_t block;
  Request request;
};

constexpr std::int64_t kFreePiece = -1, kUnmappedPiece = -2;

// A piece of a segment at the start of the history. Its size reaches to the next piece.
struct Piece {
  std::int64_t segment, owner, stream, small;
  Bytes address, size;
  std::int64_t block;
  Bytes requested;
};

template <class T>
struct Table {
  T* rows = nullptr;
  std::size_t count = 0;
};

struct Sample {
  Bytes reserved, address;
};

struct Outcome {
  bool failed = false;
  std::int64_t failed_at = -1;  // stays so if the start is already too much
  std::int64_t retries = 0;
  Bytes peak_reserved = 0;
  Bytes reserved = 0, used = 0, cached_in_private_pools = 0;  // at the end
  Bytes same_from = 0, same_to = 0;
};

// With `as_recorded`, the cache is released and requests fail where they did in the recording.
// `samples` is empty, or has a row for each event.
Outcome replay(Table<const Event> events, Table<const Piece> start, std::size_t block_count,
               const Settings& settings, Bytes capacity, bool as_recorded, Table<Sample> samples);

}  // namespace memory
