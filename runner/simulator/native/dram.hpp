// One DRAM channel: banks with a row buffer each, and a data bus that they share.
//
// A request is given its finishing time when it arrives. A controller that serves row hits first is
// imitated by letting a request join any row of its bank that is open or still waits to be opened.
#pragma once

#include <cmath>

#include "activity.hpp"
#include "host.hpp"
#include "set_hash.hpp"

namespace engine {

class DramChannel {
public:
    // By the time a partly written sector has been read and merged, its row has closed again.
    enum class Command { Read, Write, WriteAfterFill };

    struct Transfer {
        Cycle done;
        bool row_hit;
    };

    DramChannel(const Parameters& arch, unsigned id)
        : usual_(arch),
          timing_(usual_),
          refresh_interval_(arch.cycles("dram.refresh_interval")),
          refresh_cycles_(arch.cycles("dram.refresh_cycles")),
          open_row_cycles_(arch.flag("dram.open_row_cycles") ? arch.cycles("dram.open_row_cycles") : kNever),
          write_batch_(arch.count("dram.write_batch")),
          row_shift_(lowest_bit(arch.count("dram.row_size") / kLineBytes)),
          bank_of_(SetHash::Policy::Scrambled, arch.count("dram.banks")),
          bank_rows_(arch.count("dram.queued_rows")),
          rows_(bank_of_.buckets() * bank_rows_) {
        // Were the channels in step, a stream's neighbouring loads would all meet the same refresh.
        const Cycle banks = bank_of_.buckets(), phase = scramble(id + 1) % refresh_interval_;
        for (Cycle bank = 0; bank < banks; ++bank)
            rows_[bank * bank_rows_].refresh_offset = phase + bank * refresh_interval_ / banks;
    }

    void begin_kernel(Cycle now, double clock_share) {
        timing_ = usual_.scaled(clock_share);
        activations_.restart(now);
    }

    void add_activity(Cycle now, Activity& activity) const {
        activity["dram_activations"].add(activations_.busy_until(now));
    }

    // `line` counts the lines of this channel alone.
    Transfer transfer(Cycle now, Command command, Address line, unsigned sectors) {
        const Address number = line >> row_shift_;
        Row* bank = &rows_[bank_of_(number).bucket * bank_rows_];
        Row* row = command == Command::WriteAfterFill ? nullptr : joinable_row(bank, number, now);
        const bool row_hit = row != nullptr;
        const double cycles = command == Command::Read ? add_read(sectors) : add_write(now, sectors, !row_hit);
        const Cycle bus_start = bus_.reserve(now, cycles + (row_hit ? 0 : timing_.activate_bus_cycles));
        if (!row_hit) row = activate(bank, number, now, command == Command::Read ? timing_.activate_interval : 0);
        const Cycle start = after_refresh(bank, std::max(bus_start, row->opens));
        row->wanted_until = std::max(row->wanted_until, start);
        return {start + timing_.latency, row_hit};
    }

    void prefetch_for(Address line) const { prefetch(&rows_[bank_of_(line >> row_shift_).bucket * bank_rows_]); }

private:
    // In cycles of the SMs.
    struct Timing {
        explicit Timing(const Parameters& arch)
            : latency(arch.cycles("dram.latency")),
              row_miss_latency(arch.cycles("dram.row_miss_latency")),
              row_cycle(arch.cycles("dram.row_cycle")),
              activate_interval(arch.real("dram.activate_interval")),
              write_activate_interval(arch.real("dram.write_activate_interval")),
              activate_bus_cycles(arch.real("dram.activate_bus_cycles")),
              turnaround(arch.real("dram.turnaround")) {
            const double bytes_per_cycle = arch.real("dram.gb_per_second") * 1e3 / arch.real("clock_mhz");
            sector_cycles = kSectorBytes * arch.real("dram.channels") / bytes_per_cycle / arch.real("dram.efficiency");
        }

        Timing scaled(double factor) const {
            Timing timing = *this;
            for (Cycle* cycles : {&timing.latency, &timing.row_miss_latency, &timing.row_cycle})
                *cycles = std::llround(static_cast<double>(*cycles) * factor);
            for (double* cycles : {&timing.activate_interval, &timing.write_activate_interval,
                                   &timing.activate_bus_cycles, &timing.turnaround, &timing.sector_cycles})
                *cycles *= factor;
            return timing;
        }

        Cycle latency, row_miss_latency, row_cycle;
        double activate_interval, write_activate_interval, activate_bus_cycles, turnaround, sector_cycles;
    };

    // A bank is a run of these, the newest first. That one stays open, if only for a while.
    struct alignas(32) Row {
        Address number = ~Address{0};
        Cycle opens = -kNever;
        Cycle wanted_until = 0;
        Cycle refresh_offset = 0;  // of the bank, as they are refreshed in turn
    };

    struct Batch {
        unsigned writes = 0, sectors = 0, rows = 0;
    };

    // This and the next return cycles of the bus.
    double add_read(unsigned sectors) {
        read_since_turn_ = true;
        return sectors * timing_.sector_cycles;
    }

    // Writes gather in a buffer. Then they open their rows and take the bus, turning it twice if it is being read.
    double add_write(Cycle now, unsigned sectors, bool opens_row) {
        batch_.sectors += sectors, batch_.rows += opens_row;
        if (++batch_.writes < write_batch_) return 0;
        const Batch full = std::exchange(batch_, Batch{});
        activations_.reserve(now, full.rows * timing_.write_activate_interval);
        const double turns = std::exchange(read_since_turn_, false) ? 2 * timing_.turnaround : 0;
        return full.sectors * timing_.sector_cycles + turns;
    }

    Row* joinable_row(Row* bank, Address number, Cycle now) const {
        for (Row* row = bank; row != bank + bank_rows_; ++row)
            if (row->number == number && row->wanted_until + (row == bank ? open_row_cycles_ : 0) >= now) return row;
        return nullptr;
    }

    Cycle after_refresh(const Row* bank, Cycle time) const {
        return time + std::max<Cycle>(0, refresh_cycles_ - (time + bank->refresh_offset) % refresh_interval_);
    }

    Row* activate(Row* bank, Address number, Cycle now, double interval) {
        const Cycle opens =
            std::max(activations_.reserve(now, interval) + timing_.row_miss_latency, bank->opens + timing_.row_cycle);
        for (Row* row = bank + bank_rows_ - 1; row != bank; --row) *row = row[-1];
        *bank = {number, opens, 0, bank->refresh_offset};
        return bank;
    }

    Timing usual_, timing_;
    Cycle refresh_interval_, refresh_cycles_, open_row_cycles_;
    unsigned write_batch_, row_shift_;
    SetHash bank_of_;
    unsigned bank_rows_;
    std::vector<Row> rows_;
    Port bus_, activations_;
    Batch batch_;
    bool read_since_turn_ = false;
};

}  // namespace engine
