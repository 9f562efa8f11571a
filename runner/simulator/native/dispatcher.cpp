#include "dispatcher.hpp"

namespace engine {

Dispatcher::Dispatcher(const Parameters& arch, const Topology& topology, const Kernel& kernel, ChunkSource source,
                       Launcher launcher)
    : topology_(topology),
      kernel_(kernel),
      source_(std::move(source)),
      launcher_(std::move(launcher)),
      sms_(arch.count("sm.count")),
      lead_blocks_(arch.count("launch.lead_blocks")),
      block_latency_(arch.cycles("launch.block_latency")),
      block_interval_(arch.real("launch.block_interval")),
      waiting_(topology.gpcs) {}

// Breadth first: one block for each SM, then a second for each.
Cycle Dispatcher::begin(Cycle start) {
    last_finish_ = start;
    Cycle first = kNever;
    for (unsigned round = 0; round < kernel_.blocks_per_sm && !exhausted_; ++round)
        for (const unsigned sm : order_of_round(round)) first = std::min(first, offer(sm, start));
    if (first == kNever && !exhausted_)
        throw InputError("it does not fit: no GPC (arch.sm.gpcs) has room for a cluster of " +
                         std::to_string(kernel_.cluster_size) + " blocks");
    return first;
}

// The blocks are spread evenly over the GPCs, and neighbours go to the same one. As on a real GPU,
// the order of the SMs within it changes from round to round.
std::vector<unsigned> Dispatcher::order_of_round(unsigned round) const {
    std::vector<unsigned> order(sms_);
    std::iota(order.begin(), order.end(), 0u);
    const auto sort_by = [](auto first, auto last, auto key) {
        std::sort(first, last, [&](unsigned sm, unsigned other) { return key(sm) < key(other); });
    };
    sort_by(order.begin(), order.end(), [&](unsigned sm) {
        const unsigned gpc = topology_.gpc_of(sm), place = sm / 2 / topology_.gpcs * 2 + sm % 2;
        return std::pair(static_cast<int>(place) - static_cast<int>(gpc == 0 && round == 0 ? lead_blocks_ : 0), gpc);
    });
    const auto used = static_cast<std::ptrdiff_t>(std::min<std::uint64_t>(sms_, kernel_.blocks - dispatched_));
    sort_by(order.begin(), order.begin() + used, [&](unsigned sm) {
        const unsigned gpc = topology_.gpc_of(sm);
        return std::tuple(scramble(gpc), scramble(round << 16 | sm), sm);
    });
    return order;
}

void Dispatcher::on_finished(const Vacancy& vacancy) {
    ++finished_;
    last_finish_ = std::max(last_finish_, vacancy.time);
    if (!exhausted_) vacancies_.push(vacancy);
}

Cycle Dispatcher::dispatch(Cycle end) {
    Cycle next = kNever;
    for (; !exhausted_ && !vacancies_.empty() && vacancies_.top().time < end; vacancies_.pop())
        next = std::min(next, offer(vacancies_.top().sm, vacancies_.top().time + block_latency_));
    return exhausted_ || vacancies_.empty() ? next : std::min(next, vacancies_.top().time);
}

// Starts a cluster (without clusters, a block) if this place completes the room for one.
Cycle Dispatcher::offer(unsigned sm, Cycle time) {
    std::vector<unsigned>& places = waiting_[topology_.gpc_of(sm)];
    places.push_back(sm);
    if (exhausted_ || places.size() < kernel_.cluster_size) return kNever;
    cluster_.clear();
    for (BlockLaunch launch; cluster_.size() < places.size() && take_block(launch);)
        cluster_.push_back(std::move(launch));
    const Cycle start = port_.reserve(time, block_interval_ * static_cast<double>(cluster_.size()));
    for (std::size_t rank = 0; rank < cluster_.size(); ++rank) {
        BlockLaunch& launch = cluster_[rank];
        launch.start = start;
        launch.cluster_blocks = static_cast<unsigned>(cluster_.size());
        std::copy(places.begin(), places.end(), launch.cluster_sms.begin());
        launcher_(places[rank], std::move(launch));
    }
    places.clear();
    return cluster_.empty() ? kNever : start;
}

bool Dispatcher::take_block(BlockLaunch& launch) {
    const auto corrupt = [this](const char* fault) {
        return InputError("block " + std::to_string(dispatched_) + " is corrupt: " + fault);
    };
    if (!chunk_.blocks) {
        chunk_ = source_();
        offset_ = 0;
        exhausted_ = !chunk_.blocks;
        if (exhausted_) return false;
    }
    const std::size_t left = chunk_.bytes->size() - offset_;
    if (left < BlockReader::kHeaderBytes) throw corrupt("its chunk ends early");
    const std::size_t size = ByteReader(chunk_.bytes->data() + offset_, left).read<std::uint32_t>();
    if (size < BlockReader::kHeaderBytes || size > left) throw corrupt("its size does not fit its chunk");
    if (chunk_.blocks == 1 && size != left) throw corrupt("its chunk goes on after it");
    launch.chunk = chunk_.bytes;
    launch.offset = offset_;
    launch.size = size;
    launch.number = dispatched_++;
    offset_ += size;
    --chunk_.blocks;
    return true;
}

}  // namespace engine
