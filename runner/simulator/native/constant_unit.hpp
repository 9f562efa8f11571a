// An SM's way to constant memory. An operand that misses holds up its instruction. A load (LDC) does not hold up
// its warp, but all loads of the SM take turns, and each takes one for every address that its lanes name.
// Matches, reductions, indirect branches and arrivals at barriers take turns there too. Nsight Compute calls it the
// ADU.
#pragma once

#include "activity.hpp"
#include "fetch_cache.hpp"
#include "recent_lines.hpp"
#include "stream.hpp"

namespace engine {

class ConstantUnit {
public:
    ConstantUnit(const Parameters& arch, const Kernel& kernel)
        : interval_(arch.real("constant_cache.load_interval")),
          barrier_interval_(arch.real("sm.barrier_interval")),
          address_latency_(arch.cycles("constant_cache.address_latency")),
          refill_latency_(arch.cycles("constant_cache.refill_latency")),
          refill_interval_(std::max<double>(
              address_latency_, arch.real("constant_cache.refill_interval") * sms_in_use_per_gpc(arch, kernel))),
          indexed_(arch.count("constant_cache.indexed_size")),
          uniform_(arch.count("sm.sub_cores"), RecentLines(arch.count("constant_cache.uniform_size"))),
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
    Cycle load(Cycle now, unsigned sub_core, const Instruction& instruction, const Access* access) {
        const bool has_operand = instruction.constant_line != kNoConstant;
        if (!access) return has_operand ? load_line(now, instruction.constant_line) : take_turn(now, loading_);
        const std::uint32_t first =
            has_operand ? instruction.constant_line / kConstantBankLines * kConstantBankLines : 0;
        const auto line_of = [&](Address address) {
            return first + static_cast<std::uint32_t>(address / kConstantLineBytes % kConstantBankLines);
        };
        if (instruction.unit == Unit::Uniform) {
            const std::uint32_t line = line_of(access->base);
            return std::max(fetch(now, line), uniform_[sub_core].fetch(line, [&] { return now + refill_latency_; }));
        }
        has_indexed_ = true;
        return for_each_distinct(now, *access, [&](Address address) {
            const Cycle refilled = indexed_.fetch(line_of(address), [&] { return refill(now); });
            return std::max(refilled, load_line(now, line_of(address)));
        });
    }

    // When a match or a reduction is done. A match's access has one address for each value that its lanes hold.
    Cycle combine_lanes(Cycle now, const Instruction& instruction, const Access* access) {
        const unsigned words = divide_up(instruction.width, 4);
        if (!access) return take_turn(now, combining_, instruction.compares ? kUsualValues * words : 1);
        return for_each_distinct(now, *access, [&](Address) { return take_turn(now, combining_, words); });
    }

    // For a return, a jump table or a call through a pointer.
    Cycle find_target(Cycle now) { return port_.reserve(now, kTargetWords * interval_); }

    Cycle arrive_at_barrier(Cycle now) { return port_.reserve(now, barrier_interval_); }

    // Every kernel loads a few parameters, which is not worth a row of the results.
    void add_activity(Cycle now, Activity& activity) const {
        if (has_indexed_) activity["constant_cache"].add(std::max(loading_, refills_.busy_until(now)));
        activity["match"].add(combining_);
    }

private:
    static constexpr unsigned kTargetWords = 2;
    static constexpr unsigned kUsualValues = 4;  // of a match whose trace does not tell them

    Cycle take_turn(Cycle now, double& busy_cycles, unsigned words = 1) {
        busy_cycles += words * interval_;
        return port_.reserve(now, words * interval_);
    }

    // A GPC's SMs refill from one cache. They are taken to need it equally, as they cannot see each other.
    static double sms_in_use_per_gpc(const Parameters& arch, const Kernel& kernel) {
        const auto sms = static_cast<unsigned>(std::min<std::uint64_t>(kernel.blocks, arch.count("sm.count")));
        return std::max(1.0, sms / arch.real("sm.gpcs"));
    }

    Cycle refill(Cycle now) {
        return refills_.reserve(std::max(now, port_.free_at()), refill_interval_) + refill_latency_;
    }

    Cycle load_line(Cycle now, std::uint32_t line) {
        const Cycle turn = take_turn(now, loading_);
        return std::max(turn, fetch(turn, line));
    }

    template <class Serve>
    Cycle for_each_distinct(Cycle now, const Access& access, Serve serve) {
        std::array<Address, kLanes> addresses = access.addresses(access.base);
        auto distinct = addresses.begin();
        Cycle done = now;
        for (std::uint32_t rest = access.lanes; rest; rest &= rest - 1) {
            const Address address = addresses[lowest_bit(rest)];
            if (std::find(addresses.begin(), distinct, address) != distinct) continue;
            const Cycle asked = now + (distinct - addresses.begin()) * address_latency_;
            *distinct++ = address;
            done = std::max({done, asked, serve(address)});
        }
        return done;
    }

    double interval_, barrier_interval_;
    Cycle address_latency_;
    Cycle refill_latency_;
    double refill_interval_;
    RecentLines indexed_;
    std::vector<RecentLines> uniform_;  // by sub-core
    std::vector<FetchCache> banks_;
    Port port_, refills_;
    double loading_ = 0, combining_ = 0;  // busy cycles
    bool has_indexed_ = false;
};

}  // namespace engine
