// Executes call programs. runner/timing/lowering.py writes these structs as rows of 64-bit words.
#pragma once

#include <cstdint>
#include <functional>
#include <optional>
#include <vector>

namespace timing {

using Word = std::uint64_t;
constexpr Word kNone = ~Word{0};
constexpr Word kMaxArguments = 12;

struct Operand {
  enum Mode : Word { kValue, kSlotValue, kSlotAddress } mode;
  Word source;  // a constant, or the address of a table when table_length is not 0
  Word table_length;
  Word offset;
};

struct Call {
  Word function;
  enum Rule : Word { kNonZero, kNull, kMinusOne, kMapFailed, kNever } fails_on;
  Word first_operand;
  Word operand_count;
};

struct Step {
  enum Kind : Word { kCall, kAcquire, kRelease, kStartSpan, kStopSpan } kind;
  Word call;
  Word timer;    // or kNone
  Word when;     // an operand, or kNone for always
  Word slot;     // an operand that gives a slot's index, or kNone
  Word release;  // the call that undoes a kAcquire
};

struct Program {
  const Step* steps;  // set-up, then body, then teardown
  Word body_begin, body_end, step_count;
  const Call* calls;
  const Operand* operands;  // [thread][operand_count]
  Word operand_count;
  Word* slots;  // [thread][slot_count]: the initial values in, the final values out
  Word slot_count;
  double* microseconds;  // [timer][thread][iterations], NaN until written
  Word timer_count, threads, iterations, warmup;
  std::vector<int> cpus;  // empty: not pinned
};

struct Failure {
  enum Cause { kCallFailed, kSlotStillHeld, kSlotNotHeld, kCannotPin } cause;
  Word call, thread, iteration;
  std::int64_t status;
  int error_number;
};

struct Outcome {
  double wall_microseconds = 0;  // from the first thread's first timed iteration to the last thread's last
  std::optional<Failure> failure;
};

// Polls `interrupted` while the threads work, and stops them when it returns true.
Outcome run(const Program& program, const std::function<bool()>& interrupted);

}  // namespace timing
