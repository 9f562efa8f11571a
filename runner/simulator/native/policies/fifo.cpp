// Replaces the line that was filled longest ago.
#include "../replacement.hpp"

namespace engine {
namespace {

class FirstInFirstOut final : public Replacement {
public:
    using Replacement::Replacement;

    State on_fill(const CacheAccess&) override { return ++fills_; }

    unsigned victim(const CacheAccess&, const Set& set) override {
        const auto is_younger = [this](State one, State other) { return fills_ - one < fills_ - other; };
        return static_cast<unsigned>(std::max_element(set.states, set.states + set.ways, is_younger) - set.states);
    }

private:
    State fills_ = 0;
};

const Registration<FirstInFirstOut> fifo("fifo");

}  // namespace
}  // namespace engine
