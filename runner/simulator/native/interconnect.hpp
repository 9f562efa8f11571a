// The crossbar between SMs and L2 slices: where an address lives, and the messages that travel.
#pragma once

#include <numeric>

#include "set_hash.hpp"
#include "statistics.hpp"

namespace engine {

// What one instruction touches in one line.
struct LineAccess {
    Address line = 0;                             // the address divided by kLineBytes
    std::array<std::uint32_t, kSectors> bytes{};  // one bit a byte
    std::uint8_t sectors = 0;
    std::uint8_t passes = 0;  // for atomics: sector operations, as lanes on one word take turns
};

constexpr std::uint32_t kWholeSector = ~std::uint32_t{0};

inline unsigned whole_sectors(const std::array<std::uint32_t, kSectors>& bytes) {
    unsigned sectors = 0;
    for (unsigned sector = 0; sector < kSectors; ++sector) sectors |= unsigned{bytes[sector] == kWholeSector} << sector;
    return sectors;
}

enum class RequestKind : std::uint8_t { Read, Write, Atomic, Reduction };

struct Request {
    LineAccess access;
    Cycle arrives = 0;
    std::uint32_t allocation = 0;
    std::uint16_t sm = 0, id = 0;
    RequestKind kind = RequestKind::Read;
    bool floating_point = false;

    unsigned reply_sectors() const {
        return kind == RequestKind::Read || kind == RequestKind::Atomic ? count_bits(access.sectors) : 0;
    }

    // Of 32 B each. Byte masks and atomic operations take a packet of their own, but for a single word's.
    unsigned packets() const {
        if (kind == RequestKind::Read) return 1;
        if (kind == RequestKind::Write)
            return count_bits(access.sectors) + (whole_sectors(access.bytes) != access.sectors);
        return access.passes + (count_bits(access.sectors) > 1);
    }
};

struct Reply {
    Cycle arrives;
    std::uint16_t sm, id;
    std::uint8_t sectors;  // that it brings into the GPC; none if it shares another's

    std::pair<Cycle, unsigned> order() const { return {arrives, unsigned{sm} << 16 | id}; }
};

// Memory is split into groups: DRAM channels, with the slices of every partition that may hold their
// lines. No request leaves its group, so groups are simulated independently.
class Topology {
public:
    struct Location {
        unsigned group, home_partition;
        Address local_line;  // counts the lines of this group and partition alone
    };

    explicit Topology(const Parameters& arch)
        : partitions(arch.count("l2.partitions")),
          groups(std::gcd(arch.count("l2.slices"), arch.count("dram.channels")) / partitions),
          gpcs(arch.count("sm.gpcs")),
          chunk_shift_(lowest_bit(arch.count("l2.interleave") / kLineBytes)),
          page_shift_(lowest_bit(arch.count("l2.partition_interleave") / kLineBytes)),
          partition_of_(SetHash::Policy::Scrambled, partitions),
          group_of_(SetHash::Policy::Scrambled, groups) {}

    Location locate(Address line) const {
        const SetHash::Place page = partition_of_(line >> page_shift_);
        const Address in_partition = renumber(line, page.round, page_shift_);
        const SetHash::Place chunk = group_of_(in_partition >> chunk_shift_);
        return {chunk.bucket, page.bucket, renumber(in_partition, chunk.round, chunk_shift_)};
    }

    // Deals the lines of a group and partition out to `count` slices or channels: which, and its number there.
    SetHash::Place deal(Address local_line, unsigned count) const {
        if (count == 1) return {0, local_line};
        const SetHash::Place chunk = SetHash(SetHash::Policy::Scrambled, count)(local_line >> chunk_shift_);
        return {chunk.bucket, renumber(local_line, chunk.round, chunk_shift_)};
    }

    unsigned gpc_of(unsigned sm) const { return sm / 2 % gpcs; }
    unsigned partition_of(unsigned sm) const { return gpc_of(sm) % partitions; }

    const unsigned partitions, groups, gpcs;

private:
    // The same place within piece number `piece`, of 2^shift lines each.
    static Address renumber(Address line, std::uint64_t piece, unsigned shift) {
        return piece << shift | (line & ((Address{1} << shift) - 1));
    }

    unsigned chunk_shift_, page_shift_;
    SetHash partition_of_, group_of_;
};

// What one host thread has sent in this window, by receiver.
template <class Message>
class Mail {
public:
    explicit Mail(unsigned receivers) : boxes_(receivers) {}
    std::vector<Message>& to(unsigned receiver) { return boxes_[receiver].messages; }

private:
    struct alignas(64) Box {  // different threads empty neighbouring boxes
        std::vector<Message> messages;
    };
    std::vector<Box> boxes_;
};

// One SM's two ports on the crossbar.
class Link {
public:
    Link(const Parameters& arch, const Topology& topology)
        : topology_(topology),
          latency_(arch.cycles("interconnect.latency")),
          request_sector_cycles_(kSectorBytes / arch.real("interconnect.request_bytes_per_cycle")),
          reply_sector_cycles_(kSectorBytes / arch.real("interconnect.reply_bytes_per_cycle")) {}

    // The sender should pause until this cycle, as the port's buffer is full.
    Cycle accepts_at() const { return out_.free_at() - kBufferCycles; }

    void send(Cycle now, Request request) {
        request.arrives = out_.reserve(now, request.packets() * request_sector_cycles_) + latency_;
        leaving_.push(request);
    }

    // Hands over the requests that leave before `end`, so that the slices see them in order of time.
    void post(Cycle end, Mail<Request>& mail) {
        for (; next_departure() < end; leaving_.pop())
            mail.to(topology_.locate(leaving_.front().access.line).group).push_back(leaving_.front());
    }

    Cycle next_departure() const { return leaving_.empty() ? kNever : leaving_.front().arrives - latency_; }

    // Replies come in order of time.
    void deliver(const Reply& reply) { arriving_.push(reply); }
    const Fifo<Reply>& arriving() const { return arriving_; }
    Cycle next_arrival() const { return arriving_.empty() ? kNever : arriving_.front().arrives; }

    Reply take() {
        const Reply reply = arriving_.front();
        arriving_.pop();
        return reply;
    }

    // When a reply's data gets through the SM's port.
    Cycle receive(const Reply& reply, unsigned sectors) {
        return in_.reserve(reply.arrives, sectors * reply_sector_cycles_);
    }

private:
    static constexpr Cycle kBufferCycles = 64;

    const Topology& topology_;
    Cycle latency_;
    double request_sector_cycles_, reply_sector_cycles_;
    Port out_, in_;
    Fifo<Request> leaving_;
    Fifo<Reply> arriving_;
};

}  // namespace engine
