// The host's threads, each with its Worker. They last from one kernel to the next.
#pragma once

#include <unistd.h>

#include "thread_pool.hpp"
#include "worker.hpp"

namespace engine {

class Crew {
public:
    Crew(unsigned threads, const Worker& model) : workers_(threads, model) {}
    ~Crew() { leave_parents_threads(); }

    unsigned size() const { return static_cast<unsigned>(workers_.size()); }
    ThreadPool& pool() { return *pool_; }
    std::vector<Worker>& workers() { return workers_; }
    const std::vector<Worker>& workers() const { return workers_; }

    // Calls `task(index, worker)` for each index, on all threads if that is `worth_sharing`.
    template <class Task>
    void run(unsigned tasks, bool worth_sharing, Task task) {
        const auto one = [&](unsigned thread, unsigned, unsigned index) {
            attempt(index, [&] { task(index, workers_[thread]); });
        };
        if (workers_.size() > 1 && worth_sharing) {
            pool_->run(tasks, one, [](unsigned) {});
        } else {
            is_alone_ = true;
            for (unsigned index = 0; index < tasks; ++index) one(0, 0, backwards_ ? tasks - 1 - index : index);
            is_alone_ = false;
        }
        rethrow();
    }

    // Of several failures, that of the lowest `rank` is kept, whichever came first.
    template <class Work>
    void attempt(std::uint64_t rank, Work work) {
        try {
            work();
        } catch (...) {
            const std::lock_guard lock(mutex_);
            if (rank < failed_rank_) error_ = std::current_exception(), failed_rank_ = rank;
        }
    }

    bool has_failed_before(std::uint64_t rank) const { return failed_rank_ < rank; }

    void rethrow() {
        if (!error_) return;
        failed_rank_ = kNoFailure;
        std::rethrow_exception(std::exchange(error_, nullptr));
    }

    // Before each series of `run`.
    void gather() {
        leave_parents_threads();
        if (!pool_) pool_ = std::make_unique<ThreadPool>(workers_.size()), process_ = getpid();
    }

    // One thread then begins with the tasks whose data the host still has in its cache.
    void turn_around() { backwards_ = !backwards_; }

    // The task that most likely follows on the same thread.
    unsigned after(unsigned task) const { return backwards_ && is_alone_ ? task - 1 : task + 1; }

private:
    static constexpr std::uint64_t kNoFailure = ~std::uint64_t{0};

    // A forked process has the pool but not its threads, so it can neither use nor end them.
    void leave_parents_threads() {
        if (process_ != getpid()) static_cast<void>(pool_.release());
    }

    std::vector<Worker> workers_;
    std::unique_ptr<ThreadPool> pool_;
    pid_t process_ = 0;
    bool backwards_ = false, is_alone_ = false;
    std::mutex mutex_;
    std::exception_ptr error_;
    std::atomic<std::uint64_t> failed_rank_ = kNoFailure;
};

}  // namespace engine
