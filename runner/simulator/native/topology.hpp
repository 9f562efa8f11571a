// Where an SM lies on the chip, and where an address lives.
//
// Memory is split into groups: DRAM channels, the slices of every partition that may hold their lines, and the link
// between those. No request leaves its group, so groups are simulated independently.
#pragma once

#include "set_hash.hpp"

namespace engine {

class Topology {
public:
    struct Location {
        unsigned group, home_partition;
        Address local_line;  // counts the lines of this group and partition alone
    };

    explicit Topology(const Parameters& arch)
        : partitions(arch.count("l2.partitions")),
          groups(arch.count("l2.groups")),
          gpcs(arch.count("sm.gpcs")),
          cpcs(arch.count("sm.cpcs")),
          l1_number(arch),
          chunk_shift_(lowest_bit(arch.count("l2.interleave") / kLineBytes)),
          page_shift_(lowest_bit(arch.count("l2.partition_interleave") / kLineBytes)),
          pair_shift_(lowest_bit((arch.count("l2.pair_interleave") | arch.count("l2.interleave")) / kLineBytes)),
          partition_xor_(partitions > 1 ? arch.count("l2.partition_xor") : 0),
          mirror_xor_(arch.count("l2.mirror_xor")),
          shuffle_(arch.names.at("l2.slice_xor")),
          run_shift_(chunk_shift_ + (shuffle_.is_on() ? kRunBits : 0)),
          partition_of_(partition_xor_ ? SetHash::Policy::Linear : SetHash::Policy::Scrambled, partitions),
          group_of_(among(groups)) {
        for (unsigned sm = 0; sm < arch.count("sm.count"); ++sm)
            sites_.push_back({sm / 2 % gpcs, sm / 2 / gpcs % cpcs, sm / 2 % gpcs % partitions});
    }

    // Hopper's hashes are listed for 2 MiB, one of its pages. Higher bits only exchange partitions, groups and a
    // group's slices. So, as on the card, a table's load on the slices depends on its place in those 2 MiB alone.
    [[gnu::always_inline]] Location locate(Address line) const {
        const SetHash::Place page = partition_of_(line >> page_shift_);
        const unsigned turns = page.bucket + count_bits(page.round & partition_xor_);
        const unsigned partition =
            partition_xor_ ? partition_of_.bucket_of(turns + scramble(page.round >> 8) / 2) : turns;
        Address local = renumber(line, page.round, page_shift_);
        const Address differs = (local >> pair_shift_ ^ local >> chunk_shift_) & 1;
        local ^= differs << pair_shift_ | differs << chunk_shift_;  // swaps those two bits

        std::uint32_t exchange = 0;
        if (shuffle_.is_on()) {
            const Address chunk = local >> chunk_shift_;
            exchange = scramble(shuffle_.unlisted_bits(chunk));
            local = renumber(local, shuffle_(chunk) ^ turns % 2 * mirror_xor_ ^ exchange % 2, chunk_shift_);
        }
        const SetHash::Place run = group_of_(local >> run_shift_);
        return {group_of_.rotate(run.bucket, exchange), partition, renumber(local, run.round, run_shift_)};
    }

    SetHash among(unsigned buckets) const {
        return {shuffle_.is_on() ? SetHash::Policy::Linear : SetHash::Policy::Scrambled, buckets};
    }

    // Deals the lines of a group and partition out to its slices or channels: which, and its number there.
    SetHash::Place deal(Address local_line, const SetHash& among) const {
        if (among.buckets() == 1) return {0, local_line};
        const SetHash::Place chunk = among(local_line >> chunk_shift_);
        return {chunk.bucket, renumber(local_line, chunk.round, chunk_shift_)};
    }

    unsigned gpc_of(unsigned sm) const { return sites_[sm].gpc; }
    unsigned cpc_of(unsigned sm) const { return sites_[sm].cpc; }
    unsigned partition_of(unsigned sm) const { return sites_[sm].partition; }

    const unsigned partitions, groups, gpcs, cpcs;
    const XorFold l1_number;  // of a line, from which an L1 finds its set

private:
    // After a listed hash, four neighbouring chunks go to one group: for two slices, the halves of a DRAM row.
    static constexpr unsigned kRunBits = 2;

    struct Site {
        unsigned gpc, cpc, partition;
    };

    // The same place within piece number `piece`, of 2^shift lines each.
    static Address renumber(Address line, std::uint64_t piece, unsigned shift) {
        return piece << shift | (line & ((Address{1} << shift) - 1));
    }

    unsigned chunk_shift_, page_shift_, pair_shift_, partition_xor_, mirror_xor_;
    XorShuffle shuffle_;
    unsigned run_shift_;
    SetHash partition_of_, group_of_;
    std::vector<Site> sites_;  // by SM
};

}  // namespace engine
