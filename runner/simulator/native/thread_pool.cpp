#include "thread_pool.hpp"

#include <sched.h>

#include <chrono>

#include "prefetch.hpp"

namespace engine {
namespace {

// Longer than the usual gap between two kernels, and than waking a sleeping thread takes.
constexpr std::chrono::microseconds kSpinTime{2000};

unsigned usable_cores() {
    cpu_set_t cores;
    if (sched_getaffinity(0, sizeof cores, &cores) != 0) return std::thread::hardware_concurrency();
    return static_cast<unsigned>(CPU_COUNT(&cores));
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
    wake(idle_);
    for (std::thread& thread : threads_) thread.join();
}

void ThreadPool::run(unsigned tasks, const Task& task) {
    task_ = &task;
    unfinished_.store(tasks, std::memory_order_relaxed);
    const std::uint64_t threads = shares_.size();
    for (std::uint64_t thread = 0; thread < threads; ++thread)
        shares_[thread].range.store(first_task(thread, threads, tasks) << 32 | first_task(thread + 1, threads, tasks),
                                    std::memory_order_release);
    ++round_;
    wake(idle_);
    work(0);
    wait(caller_, [this] { return unfinished_ == 0; });
}

void ThreadPool::serve(unsigned thread) {
    for (std::uint64_t seen = 0;;) {
        wait(idle_, [&] { return stopping_ || round_ != seen || free_chores_; });
        if (stopping_) return;
        if (const std::uint64_t round = round_; std::exchange(seen, round) != round) work(thread);
        do_chore();
    }
}

void ThreadPool::work(unsigned thread) {
    const std::uint64_t round = round_;
    unsigned finished = 0, task;
    for (; claim(shares_[thread], true, task); ++finished) (*task_)(thread, task);
    for (Share* share; round_ == round && (share = fullest_share(thread));)
        if (claim(*share, false, task)) (*task_)(thread, task), ++finished;
    if (finished && unfinished_.fetch_sub(finished) == finished) wake(caller_);
}

// Or null, if all tasks have been taken. Of equal ones, each thread prefers its neighbour's.
ThreadPool::Share* ThreadPool::fullest_share(unsigned thread) {
    for (const Share& share : shares_) prefetch(&share);
    Share* fullest = nullptr;
    for (std::uint32_t step = 1, most = 0; step < shares_.size(); ++step) {
        Share& share = shares_[(thread + step) % shares_.size()];
        const std::uint64_t range = share.range;
        if (const auto left = static_cast<std::uint32_t>(range - (range >> 32)); left > most)
            most = left, fullest = &share;
    }
    return fullest;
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

void ThreadPool::add(Chore chore) {
    {
        const std::lock_guard lock(mutex_);
        chores_.push_back(std::move(chore));
        ++unfinished_chores_, ++free_chores_;
    }
    wake(idle_);
}

void ThreadPool::do_chore() {
    // Counting first keeps all but one of the waiting threads from the lock, where they would go to sleep.
    unsigned count = free_chores_;
    if (!count || !free_chores_.compare_exchange_strong(count, count - 1)) return;
    {
        std::unique_lock lock(mutex_);
        const Chore chore = std::move(chores_.front());
        chores_.pop_front();
        lock.unlock();
        chore();
    }
    if (--unfinished_chores_ == 0) wake(caller_);
}

void ThreadPool::drop_chores() {
    unfinished_chores_ -= free_chores_.exchange(0);
    wait(caller_, [this] { return unfinished_chores_ == 0; });
    chores_.clear();
}

void ThreadPool::wake(Sleepers& sleepers) {
    if (!sleepers.count) return;
    { const std::lock_guard lock(mutex_); }  // a thread between its check and its sleep holds this
    sleepers.bell.notify_all();
}

template <class Condition>
void ThreadPool::wait(Sleepers& sleepers, Condition condition) {
    if (condition()) return;
    const auto deadline = std::chrono::steady_clock::now() + kSpinTime;
    while (spins_ && std::chrono::steady_clock::now() < deadline) {
        for (int spin = 0; spin < 256; ++spin) {
            if (condition()) return;
            relax();
        }
        std::this_thread::yield();  // other programs may be using the cores
    }
    std::unique_lock lock(mutex_);
    ++sleepers.count;
    sleepers.bell.wait(lock, condition);
    --sleepers.count;
}

}  // namespace engine
