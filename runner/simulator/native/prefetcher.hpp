// Which lines an L1 loads before they are asked for. Each SM has a policy object of its own.
#pragma once

#include "policy.hpp"

namespace engine {

class Prefetcher : public Policy {
public:
    using Kind = Prefetcher;
    using Policy::Policy;

    // Sees each line that a cached load reads, and adds lines to `wanted`. The L1 fetches the same sectors
    // of those, unless it has them or its miss queue is full. `warp` counts within the SM.
    virtual void on_read(const CacheAccess& access, unsigned warp, bool hit, std::vector<Address>& wanted) = 0;
};

}  // namespace engine
