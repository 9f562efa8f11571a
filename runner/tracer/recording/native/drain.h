// The host's end of the ring: a thread that empties it while kernels run.
#pragma once
#include <signal.h>

#include <chrono>
#include <condition_variable>
#include <map>
#include <memory>
#include <mutex>
#include <thread>

#include "events.h"
#include "launch_file.h"

namespace tracer {

// Pinned memory that both sides see.
struct HostRing {
    uint64_t words[kRingWords];
    uint64_t consumed;
};

class Drain {
public:
    explicit Drain(HostRing* ring) : ring_(ring) {
        std::memset(ring, 0, sizeof *ring);
        // The program's signals are for its own threads.
        sigset_t all, before;
        sigfillset(&all);
        pthread_sigmask(SIG_SETMASK, &all, &before);
        thread_ = std::thread([this] { run(); });
        pthread_sigmask(SIG_SETMASK, &before, nullptr);
    }

    ~Drain() {
        locked([&] { quit_ = true; });
        thread_.join();
    }

    // False if the slot is taken.
    bool attach(uint32_t slot, std::unique_ptr<LaunchFile> file) {
        bool is_new = false;
        locked([&] { is_new = files_.try_emplace(slot, std::move(file)).second; });
        return is_new;
    }

    // The first slot of a group that no launch is using; 0 if there is none.
    uint32_t free_group() {
        uint32_t group = kGroupSlots;
        locked([&] {
            for (auto used = files_.lower_bound(group); used != files_.end() && used->first < group + kGroupSlots;)
                used = files_.lower_bound(group += kGroupSlots);
        });
        return group % kSlots;
    }

    // Returns the launch's file once the first `reserved` words of the ring have been read.
    std::unique_ptr<LaunchFile> detach(uint32_t slot, uint64_t reserved) {
        while (__atomic_load_n(&ring_->consumed, __ATOMIC_ACQUIRE) < reserved) pause();
        std::unique_ptr<LaunchFile> file;
        locked([&] { file = std::move(files_.extract(slot).mapped()); });
        return file;
    }

private:
    static constexpr int kBatchEvents = 4096;

    static void pause() { std::this_thread::sleep_for(std::chrono::microseconds(20)); }

    template <typename Action>
    void locked(Action action) {
        ++callers_;
        const std::lock_guard lock(mutex_);
        --callers_;
        action();
        changed_.notify_one();
    }

    void run() {
        for (std::unique_lock lock(mutex_); !quit_;) {
            changed_.wait(lock, [&] { return quit_ || !files_.empty(); });
            int events = 0;
            while (events < kBatchEvents && take_event()) ++events;
            __atomic_store_n(&ring_->consumed, position_, __ATOMIC_RELEASE);
            if (events == kBatchEvents && !callers_) continue;
            lock.unlock();
            pause();
            lock.lock();
        }
    }

    bool read(uint64_t position, uint64_t& word) const {
        const uint64_t stored = __atomic_load_n(&ring_->words[position % kRingWords], __ATOMIC_RELAXED);
        word = stored & ~kLapBit;
        return !(stored & kLapBit) != !(position & kRingWords);
    }

    bool take_event() {
        uint64_t words[kHeaderWords + kMaxPayloadWords];
        if (!read(position_, words[0])) return false;
        const uint32_t count = kHeaderWords + (words[0] >> 57);
        for (uint32_t word = 1; word < count; ++word)
            if (!read(position_ + word, words[word])) return false;
        if (const auto file = files_.find(words[1] >> 43); file != files_.end()) file->second->add(words, position_);
        position_ += count;
        return true;
    }

    HostRing* const ring_;
    uint64_t position_ = 0;
    std::mutex mutex_;
    std::condition_variable changed_;
    std::atomic<int> callers_{0};
    bool quit_ = false;
    std::map<uint32_t, std::unique_ptr<LaunchFile>> files_;
    std::thread thread_;
};

}  // namespace tracer
