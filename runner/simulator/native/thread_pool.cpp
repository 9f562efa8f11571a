#include "thread_pool.hpp"

#include <sched.h>

#include <algorithm>
#include <chrono>

#include "prefetch.hpp"

namespace engine {
namespace {

// Longer than the usual gap between two kernels, and than waking a sleeping thread takes.
constexpr std::chrono::microseconds kSpinTime{2000};
constexpr unsigned kMostAtOnce = 3;  // each claim waits for all of the thread's stores to land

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

void ThreadPool::run(unsigned tasks, const Task& task, const Sequel& sequel) {
    task_ = &task, sequel_ = &sequel;
    open(0, tasks, 0);
    while (open_batches_.value) {
        work(0);
        wait(caller_, [this] { return !open_batches_.value || has_work(); });
    }
}

void ThreadPool::open(unsigned lane, unsigned tasks, std::uint16_t rank) {
    for (Shares& shares : shares_) prefetch_to_write(&shares.ranges);
    ++open_batches_.value;
    unfinished_[lane].value.store(tasks, std::memory_order_relaxed);
    const std::uint64_t ticket = std::uint64_t{rank} << 48 | ++opened_, threads = shares_.size();
    // The first share, which is never empty, comes last. So the batch cannot end before all are out.
    for (std::uint64_t thread = threads; thread--;) {
        const auto [first, end] = share_of(thread, threads, tasks);
        shares_[thread].ranges[lane].store(Tasks(first, end).range(), std::memory_order_release);
    }
    tickets_[lane] = ticket;
    wake(idle_), wake(caller_);
}

void ThreadPool::serve(unsigned thread) {
    while (!stopping_) {
        work(thread);
        do_chore();
        wait(idle_, [&] { return stopping_ || free_chores_ || has_work(); });
    }
}

void ThreadPool::work(unsigned thread) {
    unsigned lane = 0, finished = 0;
    for (std::uint64_t ticket = 0; !(thread && free_chores_);) {
        const unsigned urgent = most_urgent(thread, ticket);
        if (urgent != lane && finished) {  // which may open a more urgent one
            report(lane, std::exchange(finished, 0));
            continue;
        }
        if ((lane = urgent) == kLanes) return;
        Tasks tasks = claim(shares_[thread].ranges[lane], true);
        if (!tasks.size()) tasks = steal(thread, lane);
        if (!tasks.size()) tickets_[lane].compare_exchange_strong(ticket, 0);  // unless a new batch has come
        for (unsigned task = tasks.first; task < tasks.end; ++task) (*task_)(thread, lane, task);
        finished += tasks.size();
    }
    if (finished) report(lane, finished);
}

// A thread's own tasks come before any that it would take from others. Gives kLanes if all have been taken.
unsigned ThreadPool::most_urgent(unsigned thread, std::uint64_t& ticket) const {
    unsigned urgent = kLanes;
    std::pair<bool, std::uint64_t> lowest;
    for (unsigned lane = 0; lane < kLanes; ++lane) {
        const std::uint64_t its = tickets_[lane];
        if (!its) continue;
        const std::pair rank(Tasks(shares_[thread].ranges[lane]).size() == 0, its);
        if (urgent == kLanes || rank < lowest) urgent = lane, lowest = rank;
    }
    ticket = lowest.second;
    return urgent;
}

bool ThreadPool::has_work() const {
    return std::any_of(tickets_.begin(), tickets_.end(), [](const auto& ticket) { return ticket != 0; });
}

// From the fullest share. Of equal ones, each thread prefers its neighbour's.
ThreadPool::Tasks ThreadPool::steal(unsigned thread, unsigned lane) {
    for (;;) {
        for (const Shares& shares : shares_) prefetch(&shares.ranges);
        Range* fullest = nullptr;
        for (std::uint32_t step = 1, most = 0; step < shares_.size(); ++step) {
            Range& other = shares_[(thread + step) % shares_.size()].ranges[lane];
            if (const unsigned left = Tasks(other).size(); left > most) most = left, fullest = &other;
        }
        if (!fullest) return Tasks();
        if (const Tasks tasks = claim(*fullest, false); tasks.size()) return tasks;
    }
}

// The owner takes from the front and the others from the back, so the same tasks change hands each time.
ThreadPool::Tasks ThreadPool::claim(Range& share, bool own) {
    for (std::uint64_t range = share;;) {
        const Tasks left(range);
        if (!left.size()) return Tasks();
        const unsigned cut = own ? left.first + std::clamp((left.size() + 1) / 3, 1u, kMostAtOnce) : left.end - 1;
        const Tasks front(left.first, cut), back(cut, left.end);
        if (share.compare_exchange_weak(range, (own ? back : front).range())) return own ? front : back;
    }
}

void ThreadPool::report(unsigned lane, unsigned finished) {
    if (unfinished_[lane].value.fetch_sub(finished) != finished) return;
    (*sequel_)(lane);
    if (--open_batches_.value == 0) wake(caller_);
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
