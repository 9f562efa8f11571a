#include "loop.hpp"

#include <sched.h>

#include <algorithm>
#include <atomic>
#include <cerrno>
#include <chrono>
#include <cmath>
#include <future>
#include <mutex>
#include <thread>

namespace timing {
namespace {

using Clock = std::chrono::steady_clock;
using namespace std::chrono_literals;

double microseconds(Clock::duration duration) {
  return std::chrono::duration<double, std::micro>(duration).count();
}

// The x86-64 and AArch64 conventions let a function ignore surplus integer arguments.
inline Word invoke(const Call& call, const Word* a) {
  using W = Word;
  if (call.operand_count <= 6) {
    return reinterpret_cast<W (*)(W, W, W, W, W, W)>(call.function)(a[0], a[1], a[2], a[3], a[4], a[5]);
  }
  return reinterpret_cast<W (*)(W, W, W, W, W, W, W, W, W, W, W, W)>(call.function)(
      a[0], a[1], a[2], a[3], a[4], a[5], a[6], a[7], a[8], a[9], a[10], a[11]);
}

// A function that returns an int leaves the upper half of the register undefined.
inline bool failed(Call::Rule rule, Word returned) {
  switch (rule) {
    case Call::kNonZero: return static_cast<std::int32_t>(returned) != 0;
    case Call::kNull: return returned == 0;
    case Call::kMinusOne: return static_cast<std::int32_t>(returned) == -1;
    case Call::kMapFailed: return returned == kNone;
    default: return false;
  }
}

// What the threads of one run share.
struct Team {
  std::atomic<bool> stop{false};
  std::atomic<Word> ready{0}, warm{0}, finished{0};
  std::mutex mutex;
  std::optional<Failure> failure;

  void fail(const Failure& cause) {
    std::lock_guard lock(mutex);
    if (!failure) failure = cause;
    stop = true;
  }
};

class Thread {
 public:
  Thread(const Program& program, Team& team, Word index)
      : program_(program), team_(team), index_(index),
        operands_(program.operands + index * program.operand_count) {}

  void run() {
    Word* shared_slots = program_.slots + index_ * program_.slot_count;
    slots_.assign(shared_slots, shared_slots + program_.slot_count);
    slots_.push_back(0);  // what a PlainCall adds to its constants
    holds_.resize(program_.slot_count);
    for (Word step = 0; step < program_.step_count; ++step) plain_.push_back(as_plain(program_.steps[step]));
    span_starts_.resize(program_.timer_count);
    if (pin()) measure();
    std::copy_n(slots_.begin(), program_.slot_count, shared_slots);
    release_what_is_held();
  }

  Clock::time_point began, ended;

 private:
  struct Hold {
    Word order = 0;  // 0: not held
    Word release = 0, iteration = 0;
  };

  // Most calls inside a span are untimed, return a status and have fixed operands. Decoding them beforehand
  // keeps the loop's own cost out of the span. Argument i is slots_[slot[i]] + constant[i].
  struct PlainCall {
    static constexpr Word kArguments = 6;
    Word function = 0;  // 0: the step is not plain
    Word constant[kArguments] = {};
    std::uint32_t slot[kArguments] = {};
  };

  PlainCall as_plain(const Step& step) {
    if (step.kind != Step::kCall || step.timer != kNone || step.when != kNone) return {};
    const Call& call = program_.calls[step.call];
    if (call.fails_on != Call::kNonZero || call.operand_count > PlainCall::kArguments) return {};
    PlainCall plain{call.function};
    for (Word i = 0; i < call.operand_count; ++i) {
      const Operand& operand = operands_[call.first_operand + i];
      if (operand.table_length) return {};
      const bool reads_slot = operand.mode == Operand::kSlotValue;
      plain.slot[i] = reads_slot ? operand.source : program_.slot_count;
      plain.constant[i] = reads_slot ? operand.offset : evaluate(operand, 0);
    }
    return plain;
  }

  Word invoke_plain(const PlainCall& call) const {
    using W = Word;
    const auto a = [&](int i) { return slots_[call.slot[i]] + call.constant[i]; };
    return reinterpret_cast<W (*)(W, W, W, W, W, W)>(call.function)(a(0), a(1), a(2), a(3), a(4), a(5));
  }

  bool pin() {
    if (program_.cpus.empty()) return true;
    const int cpu = program_.cpus[index_ % program_.cpus.size()];
    cpu_set_t set;
    CPU_ZERO(&set);
    CPU_SET(cpu, &set);
    if (sched_setaffinity(0, sizeof set, &set) == 0) return true;
    team_.fail({Failure::kCannotPin, kNone, index_, 0, cpu, errno});
    return false;
  }

  void measure() {
    const auto spin = [] { std::this_thread::yield(); };
    if (!execute(0, program_.body_begin, 0) || !meet(team_.ready, spin)) return;
    if (!iterate(0, program_.warmup) || !meet(team_.warm, spin)) return;
    began = Clock::now();
    if (!iterate(program_.warmup, program_.warmup + program_.iterations)) return;
    ended = Clock::now();
    // An early thread's teardown must not disturb the ones still being timed.
    if (!meet(team_.finished, [] { std::this_thread::sleep_for(200us); })) return;
    execute(program_.body_end, program_.step_count, 0);
  }

  template <class Pause>
  bool meet(std::atomic<Word>& arrived, Pause pause) {
    ++arrived;
    while (arrived < program_.threads && !team_.stop) pause();
    return !team_.stop;
  }

  bool iterate(Word first, Word end) {
    for (Word iteration = first; iteration < end; ++iteration) {
      if (team_.stop.load(std::memory_order_relaxed)) return false;
      if (!execute(program_.body_begin, program_.body_end, iteration)) return false;
    }
    return true;
  }

  bool execute(Word first, Word end, Word iteration) {
    for (Word index = first; index != end; ++index) {
      const Step* step = program_.steps + index;
      if (plain_[index].function) {
        const Word status = invoke_plain(plain_[index]);
        if (failed(Call::kNonZero, status)) return fail(Failure::kCallFailed, step->call, iteration, status);
        continue;
      }
      if (step->when != kNone && !evaluate(operands_[step->when], iteration)) continue;
      if (step->kind == Step::kStartSpan) {
        span_starts_[step->timer] = Clock::now();
      } else if (step->kind == Step::kStopSpan) {
        record(step->timer, iteration, Clock::now() - span_starts_[step->timer]);
      } else if (!perform(*step, iteration)) {
        return false;
      }
    }
    return true;
  }

  bool perform(const Step& step, Word iteration) {
    const Word slot = step.slot == kNone ? kNone : evaluate(operands_[step.slot], iteration);
    if (step.kind == Step::kAcquire && holds_[slot].order) return fail(Failure::kSlotStillHeld, step.call, iteration);
    if (step.kind == Step::kRelease && !holds_[slot].order) return fail(Failure::kSlotNotHeld, step.call, iteration);
    Word returned;
    if (!call(step.call, iteration, step.timer, returned)) return false;
    if (step.kind == Step::kRelease) {
      holds_[slot].order = 0;
      return true;
    }
    const Call::Rule rule = program_.calls[step.call].fails_on;
    if (slot != kNone && rule != Call::kNonZero) {
      slots_[slot] = rule == Call::kMinusOne ? static_cast<std::int32_t>(returned) : returned;
    }
    if (step.kind == Step::kAcquire) holds_[slot] = {++acquisitions_, step.release, iteration};
    return true;
  }

  bool call(Word index, Word iteration, Word timer, Word& returned) {
    const Call call = program_.calls[index];
    for (Word i = 0; i < call.operand_count; ++i) arguments_[i] = evaluate(operands_[call.first_operand + i], iteration);
    if (timer == kNone) {
      returned = invoke(call, arguments_);
    } else {
      const auto start = Clock::now();
      returned = invoke(call, arguments_);
      record(timer, iteration, Clock::now() - start);
    }
    return !failed(call.fails_on, returned) || fail(Failure::kCallFailed, index, iteration, returned);
  }

  Word evaluate(const Operand& operand, Word iteration) {
    Word value = operand.source;
    if (const Word length = operand.table_length) {
      value = reinterpret_cast<const Word*>(value)[iteration < length ? iteration : iteration % length];
    }
    if (operand.mode == Operand::kSlotValue) value = slots_[value];
    if (operand.mode == Operand::kSlotAddress) value = reinterpret_cast<Word>(&slots_[value]);
    return value + operand.offset;
  }

  void record(Word timer, Word iteration, Clock::duration duration) {
    if (iteration < program_.warmup) return;
    const Word row = timer * program_.threads + index_;
    double& cell = program_.microseconds[row * program_.iterations + iteration - program_.warmup];
    cell = (std::isnan(cell) ? 0 : cell) + microseconds(duration);
  }

  bool fail(Failure::Cause cause, Word call, Word iteration, Word returned = 0) {
    team_.fail({cause, call, index_, iteration, static_cast<std::int32_t>(returned), errno});
    return false;
  }

  void release_what_is_held() {
    std::sort(holds_.begin(), holds_.end(), [](const Hold& a, const Hold& b) { return a.order > b.order; });
    Word returned;
    for (const Hold& hold : holds_) {
      if (hold.order) call(hold.release, hold.iteration, kNone, returned);
    }
  }

  const Program& program_;
  Team& team_;
  const Word index_;
  const Operand* const operands_;
  std::vector<Word> slots_;
  std::vector<Hold> holds_;
  std::vector<PlainCall> plain_;
  std::vector<Clock::time_point> span_starts_;
  Word acquisitions_ = 0;
  Word arguments_[kMaxArguments] = {};
};

}  // namespace

Outcome run(const Program& program, const std::function<bool()>& interrupted) {
  using Interval = std::pair<Clock::time_point, Clock::time_point>;
  Team team;
  std::vector<std::future<Interval>> threads;
  auto began = Clock::time_point::max(), ended = Clock::time_point::min();
  try {
    for (Word index = 0; index < program.threads; ++index) {
      threads.push_back(std::async(std::launch::async, [&, index] {
        Thread thread(program, team, index);
        thread.run();
        return Interval{thread.began, thread.ended};
      }));
    }
    for (auto& thread : threads) {
      while (thread.wait_for(100ms) != std::future_status::ready) {
        if (!team.stop && interrupted()) team.stop = true;
      }
      const auto [first, last] = thread.get();
      began = std::min(began, first);
      ended = std::max(ended, last);
    }
  } catch (...) {
    team.stop = true;  // the threads that did start wait at the barrier
    throw;
  }
  return {microseconds(ended - began), team.failure};
}

}  // namespace timing
