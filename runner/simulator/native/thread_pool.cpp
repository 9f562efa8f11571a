#include "thread_pool.hpp"

#include <sched.h>

#include <chrono>

#include "common.hpp"

namespace engine {
namespace {

// Longer than the usual gap between two rounds, and than waking a sleeping thread takes.
constexpr std::chrono::microseconds kSpinTime{500};

unsigned usable_cores() {
    cpu_set_t cores;
    if (sched_getaffinity(0, sizeof cores, &cores) != 0) return std::thread::hardware_concurrency();
    return static_cast<unsigned>(CPU_COUNT(&cores));
}

void relax() {
#if defined(__x86_64__)
    __builtin_ia32_pause();
#elif defined(__aarch64__)
    asm volatile("yield");
#endif
}

}  // namespace

ThreadPool::ThreadPool(unsigned threads) : shares_(threads), spins_(threads <= usable_cores()) {
    try {
        for (unsigned thread = 1; thread < threads; ++thread) threads_.emplace_back(&ThreadPool::serve, this, thread);
    } catch (const std::system_error& error) {
        stop();
        throw InputError("cannot start " + std::to_string(threads) + " threads: " + error.what());
    }
}

ThreadPool::~ThreadPool() { stop(); }

void ThreadPool::stop() {
    stopping_ = true;
    wake(round_began_);
    for (std::thread& thread : threads_) thread.join();
}

void ThreadPool::run(unsigned tasks, const Task& task) {
    task_ = &task;
    unfinished_ = tasks;
    const std::uint64_t threads = shares_.size();
    for (std::uint64_t thread = 0; thread < threads; ++thread)
        shares_[thread].range = (thread * tasks / threads) << 32 | (thread + 1) * tasks / threads;
    ++round_;
    wake(round_began_);
    work(0);
    wait(round_ended_, [this] { return unfinished_ == 0; });
}

void ThreadPool::serve(unsigned thread) {
    for (std::uint64_t seen = 0;;) {
        wait(round_began_, [&] { return stopping_ || round_ != seen; });
        if (stopping_) return;
        seen = round_;
        work(thread);
    }
}

void ThreadPool::work(unsigned thread) {
    unsigned finished = 0;
    for (std::size_t step = 0; step < shares_.size(); ++step) {
        Share& share = shares_[(thread + step) % shares_.size()];
        for (unsigned task; claim(share, step == 0, task); ++finished) (*task_)(thread, task);
    }
    if (finished && unfinished_.fetch_sub(finished) == finished && thread != 0) wake(round_ended_);
}

// The owner takes from the front and the others from the back, so the same tasks change hands each round.
bool ThreadPool::claim(Share& share, bool own, unsigned& task) {
    for (std::uint64_t range = share.range;;) {
        const auto next = static_cast<std::uint32_t>(range >> 32), end = static_cast<std::uint32_t>(range);
        if (next >= end) return false;
        task = own ? next : end - 1;
        if (share.range.compare_exchange_weak(range, own ? range + (std::uint64_t{1} << 32) : range - 1)) return true;
    }
}

void ThreadPool::wake(std::condition_variable& sleepers) {
    {
        const std::lock_guard<std::mutex> lock(mutex_);
    }  // a thread between its check and its sleep holds this
    sleepers.notify_all();
}

template <class Condition>
void ThreadPool::wait(std::condition_variable& sleepers, Condition condition) {
    const auto deadline = std::chrono::steady_clock::now() + kSpinTime;
    while (spins_ && std::chrono::steady_clock::now() < deadline) {
        for (int spin = 0; spin < 256; ++spin) {
            if (condition()) return;
            relax();
        }
        std::this_thread::yield();  // other programs may be using the cores
    }
    std::unique_lock<std::mutex> lock(mutex_);
    sleepers.wait(lock, condition);
}

}  // namespace engine
