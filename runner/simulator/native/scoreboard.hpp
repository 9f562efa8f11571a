// What a warp's next instruction may have to wait for.
#pragma once

#include "program.hpp"
#include "statistics.hpp"

namespace engine {

// The latest cycle that a dependency can name.
constexpr Cycle kLastCycle = Cycle{1} << 44;

// A time and the reason for it, in one word, so that the latest of several is a plain maximum.
// The top bits count results whose time is not known yet, which makes those later than any other.
class Dependency {
public:
    Dependency() = default;
    Dependency(Cycle time, Stall reason) : word_(static_cast<std::uint64_t>(time) << kReasonBits | reason) {}

    bool known() const { return word_ < kOneUnknown; }
    Cycle time() const { return static_cast<Cycle>(word_ >> kReasonBits); }
    Stall reason() const { return static_cast<Stall>(word_ & ((1 << kReasonBits) - 1)); }

    void include(Dependency other) { word_ = std::max(word_, other.word_); }
    void hold() { word_ += kOneUnknown; }
    void hold_until(Dependency other) { word_ = std::max(word_, (word_ & ~(kOneUnknown - 1)) | other.word_); }

    void resolve(Dependency other) {
        word_ -= kOneUnknown;
        hold_until(other);
    }

private:
    static constexpr unsigned kReasonBits = 3;
    static constexpr std::uint64_t kOneUnknown = std::uint64_t{1} << 48;

    std::uint64_t word_ = 0;
};

// Asynchronous work that is committed in groups and waited for in order: async and bulk copies,
// warpgroup matrix instructions, and loads on a barrier that the compiler counts down.
class CompletionGroups {
public:
    // Adds work to the open group, and returns the group's number.
    std::uint64_t begin_work() {
        ++open_.unknown;
        return retired_ + closed_.size();
    }

    void end_work(std::uint64_t number, Cycle time) {
        Group& group = number - retired_ < closed_.size() ? closed_[number - retired_] : open_;
        --group.unknown;
        group.done = std::max(group.done, time);
    }

    void commit(Cycle now) {
        for (; !closed_.empty() && !closed_.front().unknown && closed_.front().done <= now; ++retired_) closed_.pop();
        closed_.push(open_);
        open_ = {};
    }

    // When no more than the newest `pending` groups are left; kNever if that is not known yet.
    Cycle done_but(std::size_t pending) const {
        Cycle done = 0;
        for (std::size_t index = 0; index + pending < closed_.size(); ++index) {
            if (closed_[index].unknown) return kNever;
            done = std::max(done, closed_[index].done);
        }
        return done;
    }

private:
    struct Group {
        unsigned unknown = 0;
        Cycle done = 0;
    };

    Fifo<Group> closed_;
    Group open_;
    std::uint64_t retired_ = 0;
};

}  // namespace engine
