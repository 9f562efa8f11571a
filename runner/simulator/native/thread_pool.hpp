// Runs numbered tasks on several host threads, many thousand times a second.
//
// Each thread starts with the same share of the tasks every time, whose data is then still in its
// core's cache, and goes on to take what others have left. A round ends when its tasks are done, not
// when every thread has turned up, so a thread that has no core delays nobody.
#pragma once

#include <atomic>
#include <condition_variable>
#include <functional>
#include <mutex>
#include <thread>
#include <vector>

namespace engine {

class ThreadPool {
public:
    using Task = std::function<void(unsigned thread, unsigned task)>;  // must not throw

    // The caller of `run` is thread 0.
    explicit ThreadPool(unsigned threads);
    ~ThreadPool();

    void run(unsigned tasks, const Task& task);

private:
    struct alignas(64) Share {
        std::atomic<std::uint64_t> range{0};  // the next task in the high half, the end in the low
    };

    void serve(unsigned thread);
    void work(unsigned thread);
    bool claim(Share& share, bool own, unsigned& task);
    void stop();
    void wake(std::condition_variable& sleepers);

    template <class Condition>
    void wait(std::condition_variable& sleepers, Condition condition);

    std::vector<Share> shares_;
    std::vector<std::thread> threads_;
    const Task* task_ = nullptr;
    bool spins_;
    alignas(64) std::atomic<unsigned> unfinished_{0};
    alignas(64) std::atomic<std::uint64_t> round_{0};
    std::atomic<bool> stopping_{false};
    std::mutex mutex_;
    std::condition_variable round_began_, round_ended_;
};

}  // namespace engine
