// The driver calls that a timeline needs, and what their arguments say.
#pragma once
#include <cupti.h>

#include <string_view>

namespace tracer {

enum class Call : uint8_t {
    kNone,
    kLaunch,
    kGraph,
    kCopy,
    kBlockingCopy,
    kMemset,
    kRecord,
    kWait,
    kStreamSync,
    kEventSync,
    kDeviceSync,
    // The rest are not logged.
    kProfilerStart,
    kProfilerStop,
    kAllocate,
    kAllocatePitched,
    kMap,
    kFree,
    kBlockingFree,
};

constexpr const char* kCallNames[] = {"",       "launch", "graph",       "copy",       "blocking_copy", "memset",
                                      "record", "wait",   "stream_sync", "event_sync", "device_sync"};

// By name, since each release of CUDA adds variants.
inline Call classify(std::string_view name) {
    static constexpr std::pair<std::string_view, Call> kPrefixes[] = {
        {"cuLaunchKernel", Call::kLaunch},
        {"cuLaunchCooperativeKernel", Call::kLaunch},
        {"cuGraphLaunch", Call::kGraph},
        {"cuMemcpy", Call::kCopy},
        {"cuMemset", Call::kMemset},
        {"cuEventRecord", Call::kRecord},
        {"cuStreamWaitEvent", Call::kWait},
        {"cuStreamSynchronize", Call::kStreamSync},
        {"cuEventSynchronize", Call::kEventSync},
        {"cuCtxSynchronize", Call::kDeviceSync},
        {"cuMemFreeHost", Call::kDeviceSync},
        {"cuProfilerStart", Call::kProfilerStart},
        {"cuProfilerStop", Call::kProfilerStop},
        {"cuMemAlloc_v2", Call::kAllocate},
        {"cuMemAllocAsync", Call::kAllocate},
        {"cuMemAllocFromPoolAsync", Call::kAllocate},
        {"cuMemAllocPitch_v2", Call::kAllocatePitched},
        {"cuMemFree_v2", Call::kBlockingFree},
        {"cuMemFreeAsync", Call::kFree},
        {"cuMemUnmap", Call::kFree},
    };
    if (name == "cuMemMap") return Call::kMap;
    for (const auto& [prefix, call] : kPrefixes)
        if (name.substr(0, prefix.size()) == prefix)
            return call == Call::kCopy && name.find("Async") == name.npos ? Call::kBlockingCopy : call;
    return Call::kNone;
}

// Every argument read here is one word, at the same place in all variants of its call.
inline uint64_t argument(const CUpti_CallbackData& call, int place) {
    return static_cast<const uint64_t*>(call.functionParams)[place];
}

// The number under which CUPTI reports the stream's work.
inline uint32_t stream_argument(const CUpti_CallbackData& call, int place) {
    const bool is_per_thread = std::string_view(call.functionName).find("_ptsz") != std::string_view::npos;
    uint32_t id = 0;
    cuptiGetStreamIdEx(call.context, reinterpret_cast<CUstream>(argument(call, place)), is_per_thread, &id);
    return id;
}

}  // namespace tracer
