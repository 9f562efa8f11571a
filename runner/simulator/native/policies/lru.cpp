// Replaces the line that was used longest ago.
#include "../replacement.hpp"

namespace engine {
namespace {

class Lru final : public Replacement {
public:
    using Replacement::Replacement;

    bool keeps_state() const override { return false; }
    unsigned victim(const CacheAccess&, const Set& set) override { return set.least_recently_used; }
};

const Registration<Lru> lru("lru");

}  // namespace
}  // namespace engine
