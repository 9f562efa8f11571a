// An SM's way to constant memory. An operand that misses holds up its instruction. A load (LDC) does not hold up
// its warp, but all loads of the SM take turns, and each takes one for every address that its lanes name.
#pragma once

#include "activity.hpp"
#include "fetch_cache.hpp"
#include "stream.hpp"

namespace engine {

class ConstantUnit {
public:
    ConstantUnit(const Parameters& arch, const Kernel& kernel)
        : interval_(arch.real("constant_cache.load_interval")),
          address_latency_(arch.cycles("constant_cache.address_latency")),
          banks_(kernel.program.constant_banks, FetchCache(arch, "constant_cache", kConstantLineBytes, kernel.cold)) {
        // Bank 0 has the parameters, which the launch has just written. The others lie where the code does.
        for (std::size_t bank = 1; bank < banks_.size() && kernel.cold; ++bank)
            if (const Cycle latency = arch.cycles("constant_cache.data_miss_latency"))
                banks_[bank].set_first_miss(latency, arch.count("constant_cache.data_fetch_size") / kConstantLineBytes);
    }

    // When the line is there.
    Cycle fetch(Cycle now, std::uint32_t line) {
        return banks_[line / kConstantBankLines].fetch(now, line % kConstantBankLines);
    }

    // When the last word has been read. `access` is null if the address is that of the instruction's operand.
    Cycle load(Cycle now, const Instruction& instruction, const Access* access) {
        const bool has_operand = instruction.constant_line != kNoConstant;
        if (!access) return has_operand ? take_turn(now, instruction.constant_line) : port_.reserve(now, interval_);
        const std::uint32_t bank = has_operand ? instruction.constant_line / kConstantBankLines : 0;
        if (!access->lanes) return now;
        has_indexed_ = true;
        std::array<Address, kLanes> addresses = access->addresses(access->base);
        auto distinct = addresses.begin();
        Cycle done = now;
        for (std::uint32_t rest = access->lanes; rest; rest &= rest - 1) {
            const Address address = addresses[lowest_bit(rest)];
            if (std::find(addresses.begin(), distinct, address) != distinct) continue;
            const Cycle asked = now + (distinct - addresses.begin()) * address_latency_;
            *distinct++ = address;
            const auto line = static_cast<std::uint32_t>(address / kConstantLineBytes % kConstantBankLines);
            done = std::max({done, asked, take_turn(now, bank * kConstantBankLines + line)});
        }
        return done;
    }

    // Every kernel loads a few parameters, which is not worth a row of the results.
    void add_activity(Cycle now, Activity& activity) const {
        if (has_indexed_) activity["constant_cache"].add(port_.busy_until(now));
    }

private:
    Cycle take_turn(Cycle now, std::uint32_t line) {
        const Cycle turn = port_.reserve(now, interval_);
        return std::max(turn, fetch(turn, line));
    }

    double interval_;
    Cycle address_latency_;
    std::vector<FetchCache> banks_;
    Port port_;
    bool has_indexed_ = false;
};

}  // namespace engine
