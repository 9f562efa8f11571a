// SHiP-PC over SRRIP (Wu et al., MICRO 2011): learns which instructions bring lines that are used again,
// and replaces the others' lines first.
#include "../replacement.hpp"
#include "../set_hash.hpp"

namespace engine {
namespace {

class Ship final : public Replacement {
public:
    using Replacement::Replacement;

    State on_fill(const CacheAccess& access) override {
        const unsigned signature = scramble(access.pc << 3 | static_cast<unsigned>(access.kind)) % reuse_.size();
        // A few lines are kept whatever was learnt, or an instruction once written off could never recover.
        const bool is_distant = reuse_[signature] == 0 && ++written_off_ % kSecondChance != 0;
        distant_fills_ += is_distant;
        return signature << kSignatureShift | (is_distant ? kDistant : kDistant - 1);
    }

    void on_hit(const CacheAccess&, State& state) override {
        std::uint8_t& reuse = reuse_[state >> kSignatureShift];
        reuse += reuse < most_reuse_;
        state = (state & ~kDistant) | kReused;
    }

    unsigned victim(const CacheAccess&, const Set& set) override {
        State* const end = set.states + set.ways;
        const State* chosen = std::max_element(
            set.states, end, [](State one, State other) { return (one & kDistant) < (other & kDistant); });
        const State ageing = kDistant - (*chosen & kDistant);
        for (State* state = set.states; state != end; ++state) *state += ageing;
        if (!(*chosen & kReused)) {
            std::uint8_t& reuse = reuse_[*chosen >> kSignatureShift];
            reuse -= reuse > 0;
            ++unused_evictions_;
        }
        return static_cast<unsigned>(chosen - set.states);
    }

private:
    // A line's state: its signature, whether it has been hit, and in two bits how distant its next use is.
    static constexpr State kDistant = 3, kReused = 4, kSignatureShift = 3, kSecondChance = 32;

    std::vector<std::uint8_t> reuse_ = std::vector<std::uint8_t>(parameter("signatures", 4096, 1, 1 << 20), 1);
    const int most_reuse_ = (1 << parameter("counter_bits", 3, 1, 8)) - 1;
    std::uint64_t& distant_fills_ = counter("distant_fills");
    std::uint64_t& unused_evictions_ = counter("unused_evictions");
    unsigned written_off_ = 0;
};

const Registration<Ship> ship("ship");

}  // namespace
}  // namespace engine
