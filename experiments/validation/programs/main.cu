// PROGRAM lists its cases; PROGRAM [--evict] CASE... runs them. One launch of `separator` precedes each.
// With --evict it leaves the L2 empty, as a fresh process finds it, so that no case inherits from another.
#include "harness.cuh"

// The first half of the grid reads `data`, which pushes everything else out. The second half discards it.
__global__ void separator(int4* data, int count) {
    int i = thread_index() % count;
    if (thread_index() < count) {
        if (data[i].x == 1) data[i].y = 1;
    } else if (i % 8 == 0) {
#if __CUDA_ARCH__ >= 800
        asm volatile("discard.global.L2 [%0], 128;" ::"l"(data + i) : "memory");
#endif
    }
}

int main(int argc, char** argv) {
    std::vector<std::string> names(argv + 1, argv + argc);
    if (names.empty()) {
        for (const auto& [name, run] : cases()) std::puts(name.c_str());
        return 0;
    }
    const bool evict = names[0] == "--evict";
    const int count = evict ? 256 * M / sizeof(int4) : 256;
    Buffer<int4> filler(count, Zeros{});
    for (auto name = names.begin() + evict; name != names.end(); ++name) {
        if (!cases().count(*name)) {
            std::fprintf(stderr, "There is no case %s. Run with no argument to list them.\n", name->c_str());
            return 2;
        }
        separator<<<2 * count / 256, 256>>>(filler, count);
        cases()[*name]();
        check(cudaGetLastError());
        check(cudaDeviceSynchronize());
    }
}
