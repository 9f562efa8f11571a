// Which line of a full set makes room. Each L1 and each L2 slice has a policy object of its own.
#pragma once

#include "policy.hpp"

namespace engine {

class Replacement : public Policy {
public:
    using Kind = Replacement;
    using Policy::Policy;

    // The cache keeps one of these with each line, for the policy to use as it likes.
    using State = std::uint32_t;

    struct Set {
        State* states;  // by way
        unsigned ways;
        unsigned least_recently_used;
    };

    // A policy that says no gets no `states`, and neither `on_fill` nor `on_hit`. That is faster.
    virtual bool keeps_state() const { return true; }

    virtual State on_fill(const CacheAccess&) { return 0; }
    virtual void on_hit(const CacheAccess&, State&) {}

    // The way that `access` takes.
    virtual unsigned victim(const CacheAccess& access, const Set& set) = 0;
};

}  // namespace engine
