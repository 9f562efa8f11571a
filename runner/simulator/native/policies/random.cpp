// Replaces any line, by a sequence that is the same in every run.
#include "../replacement.hpp"
#include "../set_hash.hpp"

namespace engine {
namespace {

class Random final : public Replacement {
public:
    using Replacement::Replacement;

    bool keeps_state() const override { return false; }
    unsigned victim(const CacheAccess&, const Set& set) override { return scramble(++draws_) % set.ways; }

private:
    std::uint64_t draws_ = 0;
};

const Registration<Random> at_random("random");

}  // namespace
}  // namespace engine
