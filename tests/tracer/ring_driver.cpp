// Plays the GPU's part against the real drain: threads for warps, which race each other around the ring.
// ring_driver FOLDER WARPS ROUNDS KERNEL...: one launch for each name, of the toy loop in test_ring.py.
#include "drain.h"

using namespace tracer;

namespace {

HostRing ring;
std::atomic<uint64_t> reserved;

void send(uint32_t slot, uint32_t warp, uint32_t instruction, Kind kind, std::vector<uint64_t> words) {
    words.insert(words.begin(), {instruction | uint64_t{kAllLanes} << 25 | uint64_t{words.size()} << 57,
                                 uint64_t{warp} << 32 | uint64_t{kind} << 37 | uint64_t{slot} << 43});
    const uint64_t start = reserved.fetch_add(words.size());
    while (start + words.size() > __atomic_load_n(&ring.consumed, __ATOMIC_ACQUIRE) + kRingWords)
        std::this_thread::yield();
    for (size_t word = words.size(); word--;) {  // The bus keeps no order.
        const uint64_t position = start + word, lap = position & kRingWords ? 0 : kLapBit;
        __atomic_store_n(&ring.words[position % kRingWords], (words[word] & ~kLapBit) | lap, __ATOMIC_RELAXED);
    }
}

void run_warp(uint32_t slot, uint32_t warp, uint64_t rounds) {
    for (uint64_t round = 0; round < rounds; ++round) {
        std::vector<uint64_t> words{(uint64_t{warp} + 1) << 40 | round << 20};
        for (uint64_t lane = 1; lane < 32; ++lane) words.push_back(-lane * (round % 1000));
        send(slot, warp, 1, kGlobal, words);
    }
    send(slot, warp, 4, kExit, {0});
}

}  // namespace

int main(int argc, char** argv) {
    Session session;
    if (!session.open(argv[1])) return 1;
    const uint32_t warps = std::atoi(argv[2]);
    Drain drain(&ring);
    for (int name = 4; name < argc; ++name) {
        const uint64_t id = session.next_launch();
        if (!session.selects(id, argv[name])) continue;
        drain.attach(id, std::make_unique<LaunchFile>(session, id, 1, 32 * warps));
        std::vector<std::thread> threads;
        for (uint32_t warp = 0; warp < warps; ++warp) threads.emplace_back(run_warp, id, warp, std::atoi(argv[3]));
        for (std::thread& thread : threads) thread.join();
        drain.detach(id, reserved)->close();
    }
}
