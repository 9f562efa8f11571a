// Turns a launch's events into the blocks of a kernel file. rebuilder.py calls it through ctypes.
#include <memory>
#include <numeric>
#include <optional>

#include "waits.h"
#include "walker.h"

namespace tracer {

struct Geometry {
    std::array<uint32_t, 3> grid, cluster, block;
    uint32_t blocks;  // that were recorded: the first clusters, in dispatch order

    uint32_t threads() const { return block[0] * block[1] * block[2]; }
};

// Where the code of one function lay when it ran, in instructions.
struct CodeRange {
    uint32_t start, count, first_index;
};

// What the events say about one instruction.
struct Sighting {
    uint64_t events;
    uint32_t kind, is_undecoded;
    uint32_t arguments[2];
};

class Rebuilder {
public:
    Rebuilder(const char* path, const Geometry& geometry, std::vector<CodeRange> code, Bank variables)
        : geometry_(geometry),
          warps_((geometry.threads() + 31) / 32),
          code_(std::move(code)),
          file_(path, warps_),
          variables_(std::move(variables)) {}

    // Returns the number of events from outside the known code.
    uint64_t survey(Sighting* sightings) {
        uint64_t foreign = 0, exits = 0;
        file_.scan([&](const Event& event) {
            if (event.kind() == kExit) exits += count_lanes(event.lanes);
            if (event.kind() == kConstants) bank_.add(event);
            if (event.kind() >= kConstants) return;
            const uint32_t index = index_of(event.node);
            if (index == kNowhere) return void(++foreign);
            Sighting& sighting = sightings[index];
            if (!sighting.events++ || has_addresses(event.kind())) sighting.kind = event.kind();
            if (event.kind() == kWarpgroup)
                for (const uint32_t word : {0, 1}) sighting.arguments[word] = event.word(word);
            if (event.kind() == kTensorCopy) sighting.is_undecoded |= !is_decoded(event);
            has_barriers_ = has_barriers_ || event.kind() == kMemoryBarrier;
        });
        require(exits == uint64_t{geometry_.blocks} * geometry_.threads(),
                "its threads did not each exit once: it is damaged, or the GPU itself launched or repeated kernels");
        return foreign;
    }

    bool has_parameters() const { return bank_.size(); }

    void start(std::vector<Node> nodes, std::vector<Edge> edges, std::vector<uint64_t> counts, int64_t* credit,
               bool paces_loops, const Script* script) {
        program_.emplace(std::move(nodes), std::move(edges));
        if (script) evaluator_.emplace(*script, *program_, bank_, variables_);
        walker_.emplace(*program_, Quotas(*program_, std::move(counts), credit, paces_loops),
                        script ? &*evaluator_ : nullptr);
    }

    // Some more whole blocks; none at the end.
    const std::string& next_blocks() {
        const uint64_t clusters = geometry_.blocks / ranks();
        output_.clear();
        while (output_.size() < kBatchBytes && next_cluster_ < clusters) add_cluster(next_cluster_++);
        return output_;
    }

    const Walker& walker() const { return *walker_; }

private:
    static constexpr size_t kBatchBytes = 120 << 10, kMaxBatchBytes = 512 << 20;

    struct Position {
        std::array<uint32_t, 3> axes;
    };

    uint32_t ranks() const { return geometry_.cluster[0] * geometry_.cluster[1] * geometry_.cluster[2]; }

    uint32_t index_of(uint32_t instruction) const {
        for (const CodeRange& range : code_)
            if (const uint32_t offset = (instruction - range.start) & kInstructionMask; offset < range.count)
                return range.first_index + offset;
        return kNowhere;
    }

    Position position_of(uint64_t cluster, uint32_t rank) const {
        Position position{};
        for (int axis = 0; axis < 3; ++axis) {
            const uint32_t size = geometry_.cluster[axis], clusters = geometry_.grid[axis] / size;
            position.axes[axis] = cluster % clusters * size + rank % size;
            cluster /= clusters;
            rank /= size;
        }
        return position;
    }

    uint32_t number_of(const Position& position) const {
        return position.axes[0] + geometry_.grid[0] * (position.axes[1] + geometry_.grid[1] * position.axes[2]);
    }

    // Other lanes' events may come between a load's values and its addresses. Its values are then left unknown.
    static bool is_same_load(const Event& a, const Event& b) { return a.node == b.node && a.lanes == b.lanes; }

    void join_parts() {
        size_t kept = 0;
        for (const Event& event : events_) {
            Event* last = kept ? &events_[kept - 1] : nullptr;
            if (last && last->node == event.node && !(last->lanes & event.lanes) &&
                (*program_)[event.node].flags & kConverged)
                last->lanes |= event.lanes;
            else
                events_[kept++] = event;
        }
        events_.resize(kept);
    }

    void read_warp(uint32_t block, uint32_t warp) {
        file_.read_warp(block, warp, events_);
        values_.clear();
        values_.reserve(events_.size());  // events point into it
        size_t kept = 0, waiting = 0;
        for (Event event : events_) {
            if (event.kind() == kValues) {
                waiting = event.word(0) == waiting && waiting && is_same_load(values_.back(), event) ? waiting : 0;
                if (event.word(0) == waiting) values_.push_back(event), ++waiting;
                continue;
            }
            if (waiting && is_same_load(values_.back(), event)) {
                event.value_count = waiting;
                event.values = &values_[values_.size() - waiting];
            }
            waiting = 0;
            event.node = index_of(event.node);
            // Where two hooks fire for one instruction, the one with its addresses stands for it.
            if (event.node != kNowhere && event.kind() != kConstants &&
                (has_addresses(event.kind()) || (*program_)[event.node].record != kAccessRecord))
                events_[kept++] = event;
        }
        events_.resize(kept);
        keep_last_polls(*program_, events_);
    }

    void add_cluster(uint64_t cluster) {
        phases_.clear();
        for (uint32_t rank = 0; has_barriers_ && rank < ranks(); ++rank) {
            for (uint32_t warp = 0; warp < warps_; ++warp) {
                read_warp(number_of(position_of(cluster, rank)), warp);
                for (const Event& event : events_) phases_.add(event, (*program_)[event.node], rank);
            }
        }
        phases_.resolve();
        for (uint32_t rank = 0; rank < ranks(); ++rank) add_block(position_of(cluster, rank), rank);
    }

    void add_block(const Position& position, uint32_t rank) {
        const size_t start = output_.size();
        append(output_, uint32_t{0});
        append(output_, position);
        append(output_, warps_);
        const size_t entries = output_.size();
        output_.resize(entries + 8 * warps_);
        records_.clear();
        for (uint32_t warp = 0; warp < warps_; ++warp) {
            read_warp(number_of(position), warp);
            join_parts();
            walker_->walk(events_, {geometry_.block, position.axes, rank, warp}, encoder_);
            const uint32_t entry[] = {static_cast<uint32_t>(encoder_.runs.size()),
                                      static_cast<uint32_t>(encoder_.records.size())};
            std::memcpy(&output_[entries + sizeof entry * warp], entry, sizeof entry);
            output_.append(reinterpret_cast<const char*>(encoder_.runs.data()), sizeof(WarpEncoder::Run) * entry[0]);
            records_ += encoder_.records;
            require(output_.size() + records_.size() <= kMaxBatchBytes,
                    "one block alone is too long for the trace format");
        }
        output_ += records_;
        const uint32_t size = output_.size() - start;
        std::memcpy(&output_[start], &size, sizeof size);
        file_.forget(number_of(position));
    }

    const Geometry geometry_;
    const uint32_t warps_;
    const std::vector<CodeRange> code_;
    EventFile file_;
    bool has_barriers_ = false;
    std::optional<Program> program_;
    Bank bank_, variables_;
    std::optional<Evaluator> evaluator_;
    std::optional<Walker> walker_;
    Phases phases_;
    WarpEncoder encoder_{phases_};
    uint64_t next_cluster_ = 0;
    std::vector<Event> events_, values_;
    std::string output_, records_;
};

// Returns what went wrong, or null.
template <typename Action>
const char* guarded(Action action) {
    thread_local std::string problem;
    try {
        action();
        return nullptr;
    } catch (const std::exception& error) {
        return (problem = error.what()).c_str();
    }
}

struct Progress {
    const char* blocks;
    uint64_t bytes;
    Tally tally;
    uint64_t wants_counts;
};

}  // namespace tracer

using namespace tracer;

#pragma GCC visibility push(default)
extern "C" {

const char* rebuild_open(Rebuilder** rebuilder, const char* path, const Geometry* geometry, const CodeRange* code,
                         uint32_t ranges, const char* variables, uint32_t variable_bytes) {
    return guarded(
        [&] { *rebuilder = new Rebuilder(path, *geometry, {code, code + ranges}, Bank({variables, variable_bytes})); });
}

const char* rebuild_survey(Rebuilder* rebuilder, Sighting* sightings, uint64_t* foreign_events) {
    return guarded([&] { *foreign_events = rebuilder->survey(sightings); });
}

bool rebuild_has_parameters(const Rebuilder* rebuilder) { return rebuilder->has_parameters(); }

// `counts` has one number for each node, or is null. `credit` has one for each edge, and is updated in place.
// `script` is null if nothing is to be evaluated.
const char* rebuild_start(Rebuilder* rebuilder, const Node* nodes, uint32_t node_count, const Edge* edges,
                          uint32_t edge_count, const uint64_t* counts, int64_t* credit, bool paces_loops,
                          const Script* script) {
    return guarded([&] {
        rebuilder->start({nodes, nodes + node_count}, {edges, edges + edge_count},
                         {counts, counts + (counts ? node_count : 0)}, credit, paces_loops, script);
    });
}

const char* rebuild_next(Rebuilder* rebuilder, Progress* progress) {
    return guarded([&] {
        const std::string& blocks = rebuilder->next_blocks();
        *progress = {blocks.data(), blocks.size(), rebuilder->walker().tally, rebuilder->walker().wants_counts()};
    });
}

void rebuild_executions(const Rebuilder* rebuilder, uint64_t* executions) {
    const std::vector<uint64_t>& edges = rebuilder->walker().run_edges;
    std::partial_sum(edges.begin(), edges.end() - 1, executions);
}

void rebuild_close(Rebuilder* rebuilder) { delete rebuilder; }

}  // extern "C"
#pragma GCC visibility pop
