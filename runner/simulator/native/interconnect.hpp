// The crossbar between SMs and L2 slices: the messages that travel, and an SM's ports.
#pragma once

#include "activity.hpp"
#include "host.hpp"
#include "policy.hpp"
#include "statistics.hpp"
#include "topology.hpp"

namespace engine {

// What one instruction touches in one line.
struct LineAccess {
    Address line = 0;                             // the address divided by kLineBytes
    std::array<std::uint32_t, kSectors> bytes{};  // one bit a byte
    std::uint8_t sectors = 0;
    bool is_bare = false;     // for atomics: a single word, which needs no mask
    std::uint8_t merged = 0;  // for stores: sectors that travel with an earlier one, at no cost
    bool compares = false;    // for atomics: each has two operands
    std::uint32_t set = 0;    // in the L1

    unsigned sent_sectors() const { return sectors & ~merged; }
};

constexpr std::uint32_t kWholeSector = ~std::uint32_t{0};

inline unsigned whole_sectors(const std::array<std::uint32_t, kSectors>& bytes) {
    unsigned sectors = 0;
    for (unsigned sector = 0; sector < kSectors; ++sector) sectors |= unsigned{bytes[sector] == kWholeSector} << sector;
    return sectors;
}

inline unsigned count_bytes(const LineAccess& access) {
    unsigned count = 0;
    for (const std::uint32_t bytes : access.bytes) count += count_bits(bytes);
    return count;
}

// Between partitions, sectors of at most eight bytes each need no mask.
inline bool is_sparse(const LineAccess& access) {
    return count_bytes(access) <= count_sectors(access.sectors) * sizeof(std::uint64_t);
}

inline bool is_atomic(RequestKind kind) { return kind == RequestKind::Atomic || kind == RequestKind::Reduction; }

inline unsigned reply_sectors_of(const LineAccess& access, RequestKind kind) {
    return kind == RequestKind::Read || kind == RequestKind::Atomic ? count_sectors(access.sectors) : 0;
}

// Of 32 B each. Byte masks and atomic operations take a packet of their own, but for a single word's.
// A comparison's two operands need twice the room, so each half of a line goes apart.
inline unsigned packets_of(const LineAccess& access, RequestKind kind) {
    if (kind == RequestKind::Read) return 1;
    if (kind == RequestKind::Write)
        return count_sectors(access.sent_sectors()) + ((access.sent_sectors() & ~whole_sectors(access.bytes)) != 0);
    if (access.is_bare) return 1;
    if (!access.compares) return count_sectors(access.sectors) + 1;
    return 2 * count_sectors(access.sectors) + !!(access.sectors & 0b0011) + !!(access.sectors & 0b1100);
}

struct Request {
    LineAccess access;
    Cycle arrives = 0;
    std::uint32_t allocation = 0, pc = 0;
    std::uint16_t sm = 0, id = 0;
    RequestKind kind = RequestKind::Read;
    bool floating_point = false, fp64 = false;
    std::uint8_t home_partition = 0;  // these two are from its line's Location
    Address local_line = 0;

    unsigned reply_sectors() const { return reply_sectors_of(access, kind); }
    unsigned packets() const { return packets_of(access, kind); }

    // On the way out of a GPC, a store of whole sectors has a header too.
    unsigned gpc_packets() const {
        const unsigned sent = access.sent_sectors();
        return kind == RequestKind::Write && sent ? count_sectors(sent) + 1 : packets();
    }
};

struct Reply {
    Cycle arrives;
    std::uint16_t sm, id;
    std::uint8_t sectors;  // that it brings into the GPC; none if it shares another's
    std::uint8_t packets;  // that its request took out of the GPC
};

// What one host thread has sent in this window, by receiver.
template <class Message>
class Mail {
public:
    explicit Mail(unsigned receivers) : boxes_(receivers) {}
    std::vector<Message>& to(unsigned receiver) { return boxes_[receiver].messages; }
    const std::vector<Message>& to(unsigned receiver) const { return boxes_[receiver].messages; }

    // Another thread has read them, and asking for all at once is quicker than at each first message.
    void clear() {
        for (Box& box : boxes_)
            if (!box.messages.empty()) prefetch_to_write(&box), prefetch_to_write(box.messages.data());
        for (Box& box : boxes_) box.messages.clear();
    }

private:
    struct alignas(64) Box {  // different threads read neighbouring boxes
        std::vector<Message> messages;
    };
    std::vector<Box> boxes_;
};

// One SM's two ports on the crossbar.
class Link {
public:
    Link(const Parameters& arch, const Topology& topology, std::pmr::memory_resource* memory)
        : topology_(topology),
          latency_(arch.cycles("interconnect.latency")),
          buffer_cycles_(arch.cycles("interconnect.buffer_cycles")),
          request_sector_cycles_(kSectorBytes / arch.real("interconnect.request_bytes_per_cycle")),
          reply_sector_cycles_(kSectorBytes / arch.real("interconnect.reply_bytes_per_cycle")),
          mask_cycles_(arch.real("interconnect.mask_cycles")),
          leaving_(memory),
          arriving_(memory) {}

    Cycle free_at() const { return out_.free_at(); }

    // The sender should pause until this cycle, as the port's buffer is full.
    Cycle accepts_at() const { return out_.free_at() - buffer_cycles_; }

    // Only the requests that leave before `end` go to `mail`, so that the slices see them in order of time.
    // The host locates their lines faster together than each when it is sent. Returns how many they are.
    unsigned post(Cycle end, Mail<Request>& mail) {
        unsigned count = 0;
        for (; count < leaving_.size() && leaving_[count].arrives - latency_ < end; ++count) {
            const Topology::Location location = topology_.locate(leaving_[count].access.line);
            Request& request = mail.to(location.group).emplace_back(leaving_[count]);
            request.home_partition = location.home_partition, request.local_line = location.local_line;
            prefetch_beyond(&request);
        }
        leaving_.pop(count);
        return count;
    }

    // Returns the request, for the sender to fill in the rest.
    Request& send(Cycle now, const LineAccess& access, RequestKind kind) {
        const unsigned packets = packets_of(access, kind);
        const bool has_mask = kind == RequestKind::Write && packets > count_sectors(access.sent_sectors());
        const Cycle leaves = out_.reserve(now, packets * request_sector_cycles_ + has_mask * mask_cycles_);
        Request& request = leaving_.push({});
        request.access = access, request.kind = kind, request.arrives = leaves + latency_;
        return request;
    }

    Cycle next_departure() const { return leaving_.empty() ? kNever : leaving_.front().arrives - latency_; }

    // Replies come in order of time.
    void deliver(const Reply& reply) { prefetch_beyond(&arriving_.push(reply)); }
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

    void add_activity(Cycle now, Activity& activity) const {
        activity["sm_requests"].add(out_.busy_until(now));
        activity["sm_replies"].add(in_.busy_until(now));
    }

private:
    const Topology& topology_;
    Cycle latency_, buffer_cycles_;
    double request_sector_cycles_, reply_sector_cycles_, mask_cycles_;
    Port out_, in_;
    Fifo<Request> leaving_;
    Fifo<Reply> arriving_;
};

}  // namespace engine
