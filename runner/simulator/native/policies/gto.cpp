// Greedy, then oldest: the warp that issued last goes on while it can.
#include "../warp_scheduler.hpp"

namespace engine {
namespace {

class GreedyThenOldest final : public WarpScheduler {
public:
    using WarpScheduler::WarpScheduler;

    unsigned pick(std::uint64_t eligible, unsigned last, const SubCoreWarps& warps) override {
        const std::uint64_t same = eligible & std::uint64_t{1} << warps.rank_of(last);
        return warps.place_of(lowest_bit(eligible & (same | -std::uint64_t{!same})));  // a branch would be mispredicted
    }
};

const Registration<GreedyThenOldest> gto("gto");

}  // namespace
}  // namespace engine
