// The crossbar between SMs and L2 slices: where an address lives, and the messages that travel.
#pragma once

#include <numeric>
#include <queue>

#include "set_hash.hpp"
#include "statistics.hpp"

namespace engine {

// What one instruction touches in one line.
struct LineAccess {
    Address line = 0;                              // the address divided by kLineBytes
    std::array<std::uint32_t, kSectors> bytes{};  // one bit a byte
    std::uint8_t sectors = 0;
    std::uint8_t passes = 0;  // for atomics: sector operations, as lanes on one word take turns
};

constexpr std::uint32_t kWholeSector = ~std::uint32_t{0};

inline unsigned whole_sectors(const std::array<std::uint32_t, kSectors>& bytes) {
    unsigned sectors = 0;
    for (unsigned sector = 0; sector < kSectors; ++sector)
        sectors |= unsigned{bytes[sector] == kWholeSector} << sector;
    return sectors;
}

enum class RequestKind : std::uint8_t { Read, Write, Atomic, Reduction };

struct Request {
    LineAccess access;
    Cycle arrives = 0;
    std::uint32_t allocation = 0;
    std::uint16_t sm = 0, id = 0;
    RequestKind kind = RequestKind::Read;
};

struct Reply {
    Cycle arrives;
    std::uint32_t id;

    bool operator>(const Reply& other) const {
        return arrives != other.arrives ? arrives > other.arrives : id > other.id;
    }
};

// Memory is split into groups: DRAM channels, with the slices of every partition that may hold their
// lines. No request leaves its group, so groups are simulated independently.
class Topology {
public:
    struct Location {
        unsigned group, home_partition;
        std::uint64_t chunk;  // counts the interleaved chunks of this group and partition
    };

    explicit Topology(const Parameters& arch)
        : partitions(arch.count("l2.partitions")),
          groups(std::gcd(arch.count("l2.slices"), arch.count("dram.channels")) / partitions),
          gpcs(arch.count("sm.gpcs")),
          chunk_shift_(lowest_bit(arch.count("l2.interleave") / kLineBytes)),
          spread_(SetHash::Policy::Scrambled, groups * partitions) {}

    Location locate(Address line) const {
        const SetHash::Place place = spread_(line >> chunk_shift_);
        return {place.bucket / partitions, place.bucket % partitions, place.round};
    }

    // The number of `line` within a slice or channel in which its chunk is number `chunk`.
    Address local_line(Address line, std::uint64_t chunk) const {
        return chunk << chunk_shift_ | (line & ((Address{1} << chunk_shift_) - 1));
    }

    unsigned gpc_of(unsigned sm) const { return sm / 2 % gpcs; }
    unsigned partition_of(unsigned sm) const { return gpc_of(sm) % partitions; }

    const unsigned partitions, groups, gpcs;

private:
    unsigned chunk_shift_;
    SetHash spread_;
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
        const unsigned payload = request.kind == RequestKind::Read
                                     ? 1
                                     : std::max<unsigned>(count_bits(request.access.sectors), request.access.passes);
        request.arrives = out_.reserve(now, payload * request_sector_cycles_) + latency_;
        leaving_.push(request);
    }

    // Hands over the requests that leave before `end`, so that the slices see them in order of time.
    void post(Cycle end, Mail<Request>& mail) {
        for (; next_departure() < end; leaving_.pop())
            mail.to(topology_.locate(leaving_.front().access.line).group).push_back(leaving_.front());
    }

    Cycle next_departure() const { return leaving_.empty() ? kNever : leaving_.front().arrives - latency_; }

    void deliver(const Reply& reply) { arriving_.push(reply); }
    Cycle next_arrival() const { return arriving_.empty() ? kNever : arriving_.top().arrives; }

    Reply take() {
        const Reply reply = arriving_.top();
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
    std::priority_queue<Reply, std::vector<Reply>, std::greater<>> arriving_;
};

}  // namespace engine
