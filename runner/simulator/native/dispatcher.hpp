// Hands the kernel's blocks, in order, to the places that come free, and streams them in as it goes.
#pragma once

#include <functional>

#include "block.hpp"
#include "worker.hpp"

namespace engine {

class Dispatcher {
public:
    using Launcher = std::function<void(unsigned sm, BlockLaunch)>;

    Dispatcher(const Parameters& arch, const Topology& topology, const Kernel& kernel, ChunkSource source,
               Launcher launcher);

    // Starts to fill the empty GPU. Returns the first block's start, or kNever.
    Cycle begin(Cycle start);

    void on_finished(std::uint64_t blocks, Cycle last);
    void on_vacancy(const Vacancy& vacancy);

    // Fills places, knowing of those that came free before `end`. Returns when it, or a new block, next has work.
    Cycle dispatch(Cycle end);

    std::uint64_t finished_blocks() const { return finished_; }
    bool all_dispatched() const { return dispatched_ == kernel_.blocks; }
    bool all_finished() const { return finished_ == dispatched_ && exhausted_; }
    Cycle last_finish() const { return last_finish_; }

private:
    bool has_room() const { return most_room_ || filled_ < filling_.size(); }
    unsigned take_place();
    Cycle offer(unsigned sm, Cycle time);
    bool take_block(BlockLaunch& launch);

    const Topology& topology_;
    const Kernel& kernel_;
    ChunkSource source_;
    Launcher launcher_;
    Cycle block_latency_;
    double block_interval_;

    Port port_;
    EventQueue<Vacancy> vacancies_;
    Cycle now_ = 0;
    std::vector<unsigned> room_;     // by SM: its free places
    std::vector<unsigned> filling_;  // the places of the empty GPU, of which `filled_` are taken
    std::size_t filled_ = 0;
    std::vector<Fifo<unsigned>> by_room_;  // places that have come free since, by how many their SM then had
    unsigned most_room_ = 0;
    std::vector<std::vector<unsigned>> waiting_;  // by GPC: free places, too few for a cluster so far
    std::vector<BlockLaunch> cluster_;
    std::shared_ptr<Chunk> chunk_;
    std::uint64_t dispatched_ = 0, finished_ = 0;
    bool exhausted_ = false;
    Cycle last_finish_ = 0;
};

}  // namespace engine
