// The tasks of a round, in the order in which the threads take them.
#pragma once

#include "interconnect.hpp"
#include "thread_pool.hpp"

namespace engine {

struct Task {
    enum class Kind : std::uint8_t { News, Gpc, Group, Sm };

    Kind kind;
    unsigned index;

    unsigned rank() const { return static_cast<unsigned>(kind) << 16 | index; }
};

using Agenda = std::vector<Task>;

// Every thread's share has some tasks of each kind. Its SMs are of as few GPCs as can be, whose replies it passes on.
inline Agenda agenda_of(const Topology& topology, unsigned sms, unsigned groups, unsigned threads) {
    std::vector<unsigned> by_gpc(sms);
    std::iota(by_gpc.begin(), by_gpc.end(), 0u);
    // A small grid takes the first pairs of SMs in each GPC, so those go to different threads.
    const auto site = [&](unsigned sm) { return std::tuple(topology.gpc_of(sm), sm / 2 / topology.gpcs % 2, sm); };
    std::sort(by_gpc.begin(), by_gpc.end(), [&](unsigned sm, unsigned other) { return site(sm) < site(other); });

    std::multimap<double, Task> spread;
    for (unsigned index = 0; index < sms; ++index)
        spread.insert({(index + 0.5) / sms, {Task::Kind::Sm, by_gpc[index]}});
    for (unsigned gpc = 0; threads > 1 && sms && gpc < topology.gpcs; ++gpc)
        spread.insert({(gpc + 0.25) / topology.gpcs, {Task::Kind::Gpc, gpc}});
    for (unsigned group = 0; group < groups; ++group)
        spread.insert({(group + 0.5) / groups, {Task::Kind::Group, group}});
    if (groups) spread.insert({1, {Task::Kind::News, 0}});

    Agenda agenda;
    for (const auto& [place, task] : spread) agenda.push_back(task);
    const auto share = [&](unsigned thread) {
        return agenda.begin() + static_cast<std::ptrdiff_t>(ThreadPool::first_task(thread, threads, agenda.size()));
    };
    for (unsigned thread = 0; thread < threads; ++thread)
        std::stable_sort(share(thread), share(thread + 1), [](Task one, Task other) { return one.kind < other.kind; });
    return agenda;
}

// Work that several tasks of a round need. The first to come does it, and the others wait.
class alignas(64) OnceARound {
public:
    template <class Work>
    void ensure(std::uint64_t round, Work work) {
        if (done_.load(std::memory_order_acquire) == round) return;
        if (begun_.exchange(round) == round) {
            for (unsigned spin = 1; done_.load(std::memory_order_acquire) != round; ++spin)
                spin % 256 ? relax() : std::this_thread::yield();
            return;
        }
        const auto finish = [round](std::atomic<std::uint64_t>* done) {
            done->store(round, std::memory_order_release);
        };
        const std::unique_ptr<std::atomic<std::uint64_t>, decltype(finish)> even_if_it_throws(&done_, finish);
        work();
    }

private:
    std::atomic<std::uint64_t> begun_ = 0, done_ = 0;
};

}  // namespace engine
