// Loose round-robin: the next eligible warp after the one that issued last.
#include "../warp_scheduler.hpp"

namespace engine {
namespace {

class LooseRoundRobin final : public WarpScheduler {
public:
    using WarpScheduler::WarpScheduler;

    unsigned pick(std::uint64_t eligible, unsigned last, const SubCoreWarps& warps) override {
        std::uint64_t places = 0;
        for (; eligible; eligible &= eligible - 1) places |= std::uint64_t{1} << warps.place_of(lowest_bit(eligible));
        const std::uint64_t later = places & ~std::uint64_t{1} << last;
        return lowest_bit(later ? later : places);
    }
};

const Registration<LooseRoundRobin> lrr("lrr");

}  // namespace
}  // namespace engine
