// Runs batches of numbered tasks on several host threads, many thousand times a second.
//
// Each thread starts with the same share of a batch every time, whose data is then still in its
// core's cache, and goes on to take what others have left. A batch ends when its tasks are done, not
// when every thread has turned up, so a thread that has no core, or has a chore, delays nobody.
#pragma once

#include <array>
#include <atomic>
#include <condition_variable>
#include <deque>
#include <functional>
#include <mutex>
#include <thread>
#include <vector>

namespace engine {

// The first and the end of the items that one of several `owners` gets. The first owner's are never none.
inline std::pair<std::size_t, std::size_t> share_of(std::size_t owner, std::size_t owners, std::size_t items) {
    return {(owner * items + owners - 1) / owners, ((owner + 1) * items + owners - 1) / owners};
}

inline std::size_t owner_of(std::size_t item, std::size_t owners, std::size_t items) { return item * owners / items; }

class ThreadPool {
public:
    static constexpr unsigned kLanes = 4;  // each holds one batch at a time

    // None may throw.
    using Task = std::function<void(unsigned thread, unsigned lane, unsigned task)>;
    using Sequel = std::function<void(unsigned lane)>;
    using Chore = std::function<void()>;

    // The caller of `run` is thread 0.
    explicit ThreadPool(unsigned threads);
    ~ThreadPool();

    // Opens a batch in lane 0, and returns when none is open. Whoever ends a batch calls `sequel`.
    void run(unsigned tasks, const Task& task, const Sequel& sequel);

    // For one sequel at a time. Threads turn to the open batch of the lowest rank.
    void open(unsigned lane, unsigned tasks, std::uint16_t rank);

    // For any thread but the caller, between two tasks.
    void add(Chore chore);
    bool has_chores() const { return unfinished_chores_; }

    // Forgets those that have not begun, and waits for the others.
    void drop_chores();

private:
    using Range = std::atomic<std::uint64_t>;  // of Tasks

    struct Tasks {
        Tasks(unsigned from, unsigned to) : first(from), end(to) {}
        explicit Tasks(std::uint64_t range = 0) : Tasks(range >> 32, static_cast<std::uint32_t>(range)) {}

        std::uint64_t range() const { return std::uint64_t{first} << 32 | end; }
        unsigned size() const { return end - first; }

        unsigned first, end;
    };

    struct alignas(64) Shares {
        std::array<Range, kLanes> ranges{};
    };

    struct alignas(64) Count {
        std::atomic<unsigned> value{0};
    };

    struct alignas(64) Sleepers {
        std::atomic<unsigned> count{0};
        std::condition_variable bell;
    };

    void serve(unsigned thread);
    void work(unsigned thread);
    unsigned most_urgent(unsigned thread, std::uint64_t& ticket) const;
    bool has_work() const;
    Tasks steal(unsigned thread, unsigned lane);
    static Tasks claim(Range& range, bool own);
    void report(unsigned lane, unsigned finished);
    void do_chore();
    void stop();
    void wake(Sleepers& sleepers);

    template <class Condition>
    void wait(Sleepers& sleepers, Condition condition);

    std::vector<Shares> shares_;  // by thread
    std::vector<std::thread> threads_;
    const bool spins_;
    std::array<Count, kLanes> unfinished_;
    Count open_batches_;
    std::atomic<std::uint64_t> opened_{0};
    // A batch's rank, and below it a serial number. It is 0 once all of the lane's tasks have been taken.
    alignas(64) std::array<std::atomic<std::uint64_t>, kLanes> tickets_{};
    const Task* task_ = nullptr;
    const Sequel* sequel_ = nullptr;
    std::atomic<unsigned> free_chores_{0};
    std::atomic<bool> stopping_{false};
    Sleepers idle_, caller_;
    std::mutex mutex_;
    std::deque<Chore> chores_;
    std::atomic<unsigned> unfinished_chores_{0};
};

// Lets the other half of a shared core work, in a loop that waits.
inline void relax() {
#if defined(__x86_64__)
    __builtin_ia32_pause();
#elif defined(__aarch64__)
    asm volatile("yield");
#endif
}

// For waits too short to sleep through.
template <class Condition>
void spin_until(Condition condition) {
    for (unsigned spin = 1; !condition(); ++spin) spin % 256 ? relax() : std::this_thread::yield();
}

}  // namespace engine
