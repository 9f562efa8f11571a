// Where an SM lies on the chip, and where an address lives.
//
// Memory is split into groups: DRAM channels, the slices of every partition that may hold their lines, and the link
// between those. No request leaves its group, so groups are simulated independently.
#pragma once

#include <numeric>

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
          groups(count_groups(arch)),
          gpcs(arch.count("sm.gpcs")),
          cpcs(arch.count("sm.cpcs")),
          l1_number(arch),
          chunk_shift_(lowest_bit(arch.count("l2.interleave") / kLineBytes)),
          page_shift_(lowest_bit(arch.count("l2.partition_interleave") / kLineBytes)),
          pair_shift_(lowest_bit((arch.count("l2.pair_interleave") | arch.count("l2.interleave")) / kLineBytes)),
          partition_xor_(arch.count("l2.partition_xor")),
          mirror_xor_(arch.count("l2.mirror_xor")),
          shuffle_(arch.names.at("l2.slice_xor")),
          run_shift_(chunk_shift_ + (shuffle_.is_on() ? kRunBits : 0)),
          partition_of_(partition_xor_ ? SetHash::Policy::Linear : SetHash::Policy::Scrambled, partitions),
          group_of_(among(groups)) {
        for (unsigned sm = 0; sm < arch.count("sm.count"); ++sm)
            sites_.push_back({sm / 2 % gpcs, sm / 2 / gpcs % cpcs, sm / 2 % gpcs % partitions});
    }

    // Where a hash is listed, a frame's number only exchanges partitions, groups and a group's slices. As on the
    // card, a table's load on the slices then depends on its place in its frame alone.
    Location locate(Address line) const {
        const std::uint32_t frame = scramble(line / (kFrameBytes / kLineBytes));
        const SetHash::Place page = partition_of_(line >> page_shift_);
        const unsigned turns = page.bucket + count_bits(static_cast<std::uint32_t>(line * kLineBytes) & partition_xor_);
        const unsigned partition = partition_xor_ ? partition_of_.bucket_of(turns + frame / 2 % 256) : page.bucket;
        Address in_partition = renumber(line, page.round, page_shift_);
        const Address differs = (in_partition >> pair_shift_ ^ in_partition >> chunk_shift_) & 1;
        in_partition ^= differs << pair_shift_ | differs << chunk_shift_;  // swaps those two bits
        if (shuffle_.is_on()) in_partition = renumber(in_partition, shuffle_(in_partition >> chunk_shift_) ^ turns % 2 * mirror_xor_ ^ frame % 2, chunk_shift_);
        const SetHash::Place run = group_of_(in_partition >> run_shift_);
        return {shuffle_.is_on() ? group_of_.rotate(run.bucket, frame) : run.bucket, partition, renumber(in_partition, run.round, run_shift_)};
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
    // The card's pages. Only an address's place within one is the same in a trace as on the card.
    static constexpr Address kFrameBytes = 2 << 20;

    // After a listed hash, four neighbouring chunks go to one group: for two slices, the halves of a DRAM row.
    static constexpr unsigned kRunBits = 2;

    struct Site {
        unsigned gpc, cpc, partition;
    };

    // As many as give each whole slices and channels, and at least the slices of one link.
    static unsigned count_groups(const Parameters& arch) {
        const unsigned slices = arch.count("l2.slices") / arch.count("l2.partitions");
        const unsigned most = std::gcd(slices, arch.count("dram.channels") / arch.count("l2.partitions"));
        unsigned groups = std::clamp(slices / arch.count("l2.slices_per_link"), 1u, most);
        while (most % groups) --groups;
        return groups;
    }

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
