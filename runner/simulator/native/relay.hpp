// Takes a series of windows through their stages, with two under way at once. A stage begins as soon as what it
// needs is there, so a thread that finds no task left in one goes on to another, and need not wait for the slowest.
//
//     GPCs of window n     after memory of n - 2
//     SMs of window n      after GPCs of n; each SM after its own n - 1
//     memory of window n   after SMs of n, and memory of n - 1
#pragma once

#include "crew.hpp"

namespace engine {

enum Stage : unsigned { kGpcs, kSms, kMemory, kStages };

using TaskCounts = std::array<unsigned, kStages>;

class Relay {
public:
    // Windows count from 0 here.
    struct Work {
        std::function<bool(unsigned window, bool must_end)> begin;  // says whether it is the last
        std::function<void(unsigned window, Stage stage, unsigned task, Worker& worker)> run;
        std::function<void(unsigned window, Stage stage)> end;
    };

    Relay(Crew& crew, std::size_t most_sms) : crew_(crew), sm_turns_(most_sms) {}

    void run(const TaskCounts& tasks, const Work& work) {
        tasks_ = tasks, work_ = &work;
        for (unsigned task = 0; task < tasks[kSms]; ++task) sm_turns_[task].window.store(0, std::memory_order_relaxed);
        lanes_ = {Lane{kGpcs, 0, true}, Lane{kSms, 0}, Lane{kSms, 1}, Lane{kMemory, 0}};
        windows_ = kMostWindows;
        work.begin(0, false);
        crew_.pool().run(
            tasks_[kGpcs],
            [this](unsigned thread, unsigned lane, unsigned task) { run_task(thread, lanes_[lane], task); },
            [this](unsigned lane) { hand_over(lanes_[lane]); });
        crew_.rethrow();
    }

private:
    static constexpr unsigned kMostWindows = 4096;  // whose urgencies fit in 16 bits

    struct alignas(64) Lane {
        Stage stage;
        unsigned window;  // that it runs or waits for; the SMs' two lanes take every other
        bool is_open = false;
    };

    struct alignas(64) Turn {
        std::atomic<unsigned> window = 0;
    };

    static std::uint64_t failure_rank(unsigned window, Stage stage, unsigned task) {
        return std::uint64_t{window * kStages + stage} << 32 | task;
    }

    void run_task(unsigned thread, const Lane& lane, unsigned task) {
        const Stage stage = lane.stage;
        const unsigned window = lane.window;
        if (stage == kSms) spin_until([&] { return sm_turns_[task].window.load(std::memory_order_acquire) == window; });
        if (!crew_.has_failed_before(failure_rank(window, stage, 0)))
            crew_.attempt(failure_rank(window, stage, task),
                          [&] { work_->run(window, stage, task, crew_.workers()[thread]); });
        if (stage == kSms) sm_turns_[task].window.store(window + 1, std::memory_order_release);
    }

    void hand_over(Lane& ended) {
        work_->end(ended.window, ended.stage);
        spin_until([&] { return !is_handing_over_.exchange(true, std::memory_order_acquire); });
        ended.window += ended.stage == kSms ? 2 : 1, ended.is_open = false;
        for (unsigned index = 0; index < lanes_.size(); ++index) {
            Lane& lane = lanes_[index];
            if (lane.is_open || lane.window >= windows_ || !can_begin(lane)) continue;
            const bool must_end =
                lane.window + 1 == windows_ || crew_.has_failed_before(failure_rank(lane.window, kGpcs, 0));
            if (lane.stage == kGpcs && work_->begin(lane.window, must_end)) windows_ = lane.window + 1;
            lane.is_open = true;
            crew_.pool().open(index, tasks_[lane.stage], urgency(lane));
        }
        is_handing_over_.store(false, std::memory_order_release);
    }

    bool can_begin(const Lane& lane) const {
        switch (lane.stage) {
            case kGpcs: return lane.window < lanes_.back().window + 2;
            case kSms: return lane.window < lanes_.front().window;
            default: return lane.window < lanes_[1 + lane.window % 2].window;
        }
    }

    // What leads to the window after next comes before the next, whose SMs are there to fill the gaps.
    static std::uint16_t urgency(const Lane& lane) {
        return static_cast<std::uint16_t>(kStages * (lane.window + (lane.stage == kGpcs ? 0 : 1)) + lane.stage);
    }

    Crew& crew_;
    TaskCounts tasks_{};
    const Work* work_ = nullptr;
    std::vector<Turn> sm_turns_;
    std::array<Lane, ThreadPool::kLanes> lanes_{};
    std::atomic<bool> is_handing_over_ = false;
    unsigned windows_ = 0;
};

}  // namespace engine
