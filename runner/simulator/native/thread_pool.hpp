// Runs numbered tasks on several host threads, many thousand times a second.
//
// Each thread starts with the same share of the tasks every time, whose data is then still in its
// core's cache, and goes on to take what others have left. A round ends when its tasks are done, not
// when every thread has turned up, so a thread that has no core, or has a chore, delays nobody.
#pragma once

#include <atomic>
#include <condition_variable>
#include <deque>
#include <functional>
#include <mutex>
#include <thread>
#include <vector>

namespace engine {

class ThreadPool {
public:
    // Neither may throw.
    using Task = std::function<void(unsigned thread, unsigned task)>;
    using Chore = std::function<void()>;

    // The caller of `run` is thread 0.
    explicit ThreadPool(unsigned threads);
    ~ThreadPool();

    static std::uint64_t first_task(std::uint64_t thread, std::uint64_t threads, unsigned tasks) {
        return thread * tasks / threads;
    }

    void run(unsigned tasks, const Task& task);

    // For a thread that would otherwise wait for the next round.
    void add(Chore chore);
    bool has_chores() const { return unfinished_chores_; }

    // Forgets those that have not begun, and waits for the others.
    void drop_chores();

private:
    struct alignas(64) Share {
        std::atomic<std::uint64_t> range{0};  // the next task in the high half, the end in the low
    };

    struct alignas(64) Sleepers {
        std::atomic<unsigned> count{0};
        std::condition_variable bell;
    };

    void serve(unsigned thread);
    void work(unsigned thread);
    Share* fullest_share(unsigned thread);
    bool claim(Share& share, bool own, unsigned& task);
    void do_chore();
    void stop();
    void wake(Sleepers& sleepers);

    template <class Condition>
    void wait(Sleepers& sleepers, Condition condition);

    std::vector<Share> shares_;
    std::vector<std::thread> threads_;
    const bool spins_;
    alignas(64) std::atomic<unsigned> unfinished_{0};
    alignas(64) std::atomic<std::uint64_t> round_{0};
    const Task* task_ = nullptr;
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

}  // namespace engine
