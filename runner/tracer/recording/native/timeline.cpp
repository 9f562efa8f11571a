// The library that records when the host issued each piece of work and when the GPU ran it, through CUPTI.
#include <fcntl.h>

#include <algorithm>
#include <deque>
#include <map>
#include <utility>

#include "calls.h"
#include "region.h"

namespace tracer {
namespace {

constexpr size_t kBufferBytes = 4 << 20, kBuffersInMemory = 64, kMostCallbacks = 2048;

struct HostCall {
    Call call;
    uint32_t id, stream;
    uint64_t start, end, event;
};

// Never destroyed: the driver calls back while the process exits.
struct State {
    std::mutex mutex;
    int file = -1;
    pid_t process = ::getpid();
    Call calls[kMostCallbacks] = {};
    // Formatting these as they come would hold the program up, and that would count as its own time.
    std::deque<HostCall> pending;
    std::vector<std::pair<uint8_t*, size_t>> buffers;  // of CUPTI's records
    std::vector<std::pair<uint32_t, uint32_t>> spans;  // the first and last call of each stay in the region
    std::map<std::string, uint64_t, std::less<>> names;
    std::string facts;  // the lines that hold for the whole run
    std::map<uint64_t, uint64_t> allocations;
    uint64_t live_bytes = 0, peak_bytes = 0, entries = 0, launches = 0, launches_before = 0;
    const uint64_t most_entries = std::strtoull(setting("RUNNER_TIMELINE_ENTRIES", "-1").c_str(), nullptr, 10);
    bool is_marked = false, knows_devices = false;
}& state = *new State;

uint64_t now() {
    uint64_t time = 0;
    cuptiGetTimestamp(&time);
    return time;
}

// These need the mutex.
void write(const std::string& lines) { write_all(state.file, lines.data(), lines.size()); }

void log_fact(const Entry& entry) {
    state.facts += entry.line();
    write(entry.line());
}

bool has_room() { return ++state.entries <= state.most_entries; }

void write_calls() {
    std::string lines;
    for (const HostCall& call : state.pending) {
        Entry entry("call");
        entry.add("kind", kCallNames[static_cast<int>(call.call)]).add("id", call.id).add("stream", call.stream);
        lines += entry.add("event", call.event).add("start", call.start).add("end", call.end).line();
    }
    state.pending.clear();
    write(lines);
}

bool is_in_region(uint32_t id) {
    const auto after = std::upper_bound(state.spans.begin(), state.spans.end(), std::pair(id, UINT32_MAX));
    return after != state.spans.begin() && id <= std::prev(after)->second;
}

void log_devices() {
    constexpr std::pair<const char*, CUdevice_attribute> kAttributes[] = {
        {"major", CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR},
        {"minor", CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR},
        {"sm_count", CU_DEVICE_ATTRIBUTE_MULTIPROCESSOR_COUNT},
        {"clock_khz", CU_DEVICE_ATTRIBUTE_CLOCK_RATE},
        {"memory_clock_khz", CU_DEVICE_ATTRIBUTE_MEMORY_CLOCK_RATE},
        {"bus_bits", CU_DEVICE_ATTRIBUTE_GLOBAL_MEMORY_BUS_WIDTH},
        {"l2_bytes", CU_DEVICE_ATTRIBUTE_L2_CACHE_SIZE},
    };
    constexpr char kHexDigits[] = "0123456789abcdef";
    char name[256] = "";
    for (int device = 0; DRIVER(cuDeviceGetName)(name, sizeof name, device) == CUDA_SUCCESS; ++device) {
        Entry entry("device");
        CUuuid uuid{};
        DRIVER(cuDeviceGetUuid)(&uuid, device);
        std::string digits;
        for (const uint8_t byte : uuid.bytes) digits += {kHexDigits[byte >> 4], kHexDigits[byte & 15]};
        entry.add("ordinal", device).add("name", name).add("uuid", digits);
        for (const auto& [key, attribute] : kAttributes) {
            int value = 0;
            DRIVER(cuDeviceGetAttribute)(&value, attribute, device);
            entry.add(key, value);
        }
        log_fact(entry);
    }
}

void allocated(uint64_t address, uint64_t bytes) {
    state.live_bytes += bytes - std::exchange(state.allocations[address], bytes);
    state.peak_bytes = std::max(state.peak_bytes, state.live_bytes);
}

// One call can unmap several mappings.
void freed(uint64_t address, uint64_t bytes) {
    auto next = state.allocations.lower_bound(address);
    for (; next != state.allocations.end() && next->first < address + bytes; next = state.allocations.erase(next))
        state.live_bytes -= next->second;
}

void track_memory(Call call, const CUpti_CallbackData& data) {
    const auto result = [&](int place) { return *reinterpret_cast<const uint64_t*>(argument(data, place)); };
    if (call == Call::kAllocate) allocated(result(0), argument(data, 1));
    if (call == Call::kAllocatePitched) allocated(result(0), result(1) * argument(data, 3));
    if (call == Call::kMap) allocated(argument(data, 0), argument(data, 1));
    if (call == Call::kFree || call == Call::kBlockingFree)
        freed(argument(data, 0), std::strcmp(data.functionName, "cuMemUnmap") ? 1 : argument(data, 1));
}

void leave(Call call, const CUpti_CallbackData& data) {
    if (*static_cast<const CUresult*>(data.functionReturnValue) != CUDA_SUCCESS) return;
    HostCall made{call == Call::kBlockingFree ? Call::kDeviceSync : call, data.correlationId, 0, *data.correlationData};
    const bool is_logged = made.start && made.call <= Call::kDeviceSync;
    if (is_logged) {
        made.end = now();
        if (call == Call::kGraph || call == Call::kRecord) made.stream = stream_argument(data, 1);
        if (call == Call::kWait || call == Call::kStreamSync) made.stream = stream_argument(data, 0);
        if (call == Call::kRecord || call == Call::kEventSync) made.event = argument(data, 0);
        if (call == Call::kWait) made.event = argument(data, 1);
    }
    const std::lock_guard lock(state.mutex);
    if (!std::exchange(state.knows_devices, true)) log_devices();
    state.launches += call == Call::kLaunch || call == Call::kGraph;
    if (call >= Call::kAllocate) track_memory(call, data);
    if (is_logged && has_room()) state.pending.push_back(made);
}

void write_buffers();

void flush() {
    cuptiActivityFlushAll(CUPTI_ACTIVITY_FLAG_FLUSH_FORCED);
    const std::set<std::string> ranges = region.other_ranges();
    const std::lock_guard lock(state.mutex);
    write_calls();
    write_buffers();
    for (const std::string& name : ranges) write(Entry("range").add("name", name).line());
    Entry entry("flushed");
    entry.add("entries", state.entries).add("peak_bytes", state.peak_bytes);
    write(entry.add("launches_before", state.launches_before).line());
}

void on_call(void*, CUpti_CallbackDomain, CUpti_CallbackId id, const void* arguments) {
    thread_local bool is_own = false;
    if (is_own) return;
    const auto& data = *static_cast<const CUpti_CallbackData*>(arguments);
    const Call call = state.calls[id];
    if (data.callbackSite == CUPTI_API_ENTER) {
        *data.correlationData = 0;
        if (!region.inside()) return;
        const std::lock_guard lock(state.mutex);
        if (state.spans.empty()) return;  // another thread is just entering the region
        auto& [first, last] = state.spans.back();
        first = std::min(first, data.correlationId), last = std::max(last, data.correlationId);
        *data.correlationData = now();
    } else if (call == Call::kProfilerStart) {
        region.on_profiler(true);
    } else if (call == Call::kProfilerStop) {
        // The process may never reach its exit handlers, as with the workers of Python's multiprocessing.
        const bool was_inside = region.inside();
        region.on_profiler(false);
        is_own = true;
        if (was_inside && !region.inside()) DRIVER(cuCtxSynchronize)(), flush();
        is_own = false;
    } else {
        leave(call, data);
    }
}

void on_region(bool inside) {
    const std::lock_guard lock(state.mutex);
    if (!inside) return;
    if (region.is_marked() && !std::exchange(state.is_marked, true)) {  // what came before is of no interest
        state.pending.clear(), state.spans.clear(), state.names.clear();
        state.entries = 0, state.launches_before = state.launches;
        if (::ftruncate(state.file, 0) == 0) write(state.facts);
    }
    if (!state.spans.empty() && state.spans.back().second == 0) state.spans.pop_back();
    state.spans.emplace_back(UINT32_MAX, 0);
    write(Entry("span").add("start", now()).add("marked", state.is_marked).line());
}

template <typename Record>
Entry work(const char* kind, const Record& record) {
    Entry entry(kind);
    entry.add("call", record.correlationId).add("device", record.deviceId).add("stream", record.streamId);
    return entry.add("start", record.start).add("end", record.end);
}

std::string describe(const CUpti_ActivityKernel9& kernel) {
    const auto [name, is_new] = state.names.try_emplace(kernel.name ? kernel.name : "", state.names.size());
    const char* mangled = name->first.c_str();
    return (is_new ? Entry("name").add("mangled", mangled).add("name", demangled(mangled)).line() : "") +
           work("kernel", kernel)
               .add("name", name->second)
               .add("grid", kernel.gridX, kernel.gridY, kernel.gridZ)
               .add("block", kernel.blockX, kernel.blockY, kernel.blockZ)
               .add("cluster", kernel.clusterX, kernel.clusterY, kernel.clusterZ)
               .add("registers", kernel.registersPerThread)
               .add("shared_bytes", kernel.staticSharedMemory + kernel.dynamicSharedMemory)
               .line();
}

std::string describe(const CUpti_ActivityMemcpy5& copy) {
    const auto is_host = [](uint8_t memory) {
        return memory == CUPTI_ACTIVITY_MEMORY_KIND_PAGEABLE || memory == CUPTI_ACTIVITY_MEMORY_KIND_PINNED;
    };
    const bool is_pageable =
        copy.srcKind == CUPTI_ACTIVITY_MEMORY_KIND_PAGEABLE || copy.dstKind == CUPTI_ACTIVITY_MEMORY_KIND_PAGEABLE;
    const char* kind = is_host(copy.srcKind) ? "upload" : is_host(copy.dstKind) ? "download" : "device_copy";
    return work(kind, copy).add("bytes", copy.bytes).add("pageable", is_pageable).line();
}

std::string describe(const CUpti_ActivityMemset4& fill) { return work("memset", fill).add("bytes", fill.bytes).line(); }

// Later versions of a record only add fields, so the program may bring another CUPTI than this was built with.
template <typename Record>
std::string describe_if_wanted(const CUpti_Activity* activity) {
    const auto& record = *reinterpret_cast<const Record*>(activity);
    return is_in_region(record.correlationId) && has_room() ? describe(record) : "";
}

void on_buffer_wanted(uint8_t** buffer, size_t* size, size_t* most_records) {
    *buffer = static_cast<uint8_t*>(std::malloc(kBufferBytes));
    *size = kBufferBytes, *most_records = 0;
}

std::string describe_any(const CUpti_Activity* record) {
    switch (record->kind) {
        case CUPTI_ACTIVITY_KIND_CONCURRENT_KERNEL: return describe_if_wanted<CUpti_ActivityKernel9>(record);
        case CUPTI_ACTIVITY_KIND_MEMCPY: return describe_if_wanted<CUpti_ActivityMemcpy5>(record);
        case CUPTI_ACTIVITY_KIND_MEMSET: return describe_if_wanted<CUpti_ActivityMemset4>(record);
        case CUPTI_ACTIVITY_KIND_STREAM: {
            const auto& stream = *reinterpret_cast<const CUpti_ActivityStream*>(record);
            log_fact(Entry("stream").add("id", stream.streamId).add("flag", stream.flag));
            return "";
        }
        default: return "";
    }
}

// Needs the mutex.
void write_buffers() {
    for (const auto& [buffer, size] : std::exchange(state.buffers, {})) {
        std::string lines;
        for (CUpti_Activity* record = nullptr; cuptiActivityGetNextRecord(buffer, size, &record) == CUPTI_SUCCESS;)
            lines += describe_any(record);
        write(lines);
        std::free(buffer);
    }
}

void on_buffer_filled(CUcontext, uint32_t, uint8_t* buffer, size_t, size_t size) {
    size_t dropped = 0;
    cuptiActivityGetNumDroppedRecords(nullptr, 0, &dropped);
    const std::lock_guard lock(state.mutex);
    state.buffers.emplace_back(buffer, size);
    if (state.buffers.size() == kBuffersInMemory) write_buffers();  // about a million launches
    if (dropped) write(Entry("problem").add("text", "lost " + std::to_string(dropped) + " records").line());
}

bool succeeded(CUptiResult result) {
    if (result == CUPTI_SUCCESS) return true;
    const char* text = "unknown error";
    cuptiGetResultString(result, &text);
    log_fact(Entry("problem").add("text", std::string("failed with ") + text));
    return false;
}

void attach() {
    const std::string path = setting("RUNNER_TIMELINE") + "/timeline-" + std::to_string(state.process) + ".jsonl";
    state.file = ::open(path.c_str(), O_WRONLY | O_CREAT | O_TRUNC | O_APPEND | O_CLOEXEC, 0666);
    if (state.file < 0) return;
    region.watch(on_region);
    CUpti_SubscriberHandle subscriber;
    if (!succeeded(cuptiSubscribe(&subscriber, on_call, nullptr))) return;
    for (CUpti_CallbackId id = 1; id < kMostCallbacks; ++id) {
        const char* name = nullptr;
        if (cuptiGetCallbackName(CUPTI_CB_DOMAIN_DRIVER_API, id, &name) != CUPTI_SUCCESS || !name) continue;
        state.calls[id] = classify(name);
        if (state.calls[id] != Call::kNone) cuptiEnableCallback(1, subscriber, CUPTI_CB_DOMAIN_DRIVER_API, id);
    }
    if (!succeeded(cuptiActivityRegisterCallbacks(on_buffer_wanted, on_buffer_filled))) return;
    for (const auto kind : {CUPTI_ACTIVITY_KIND_CONCURRENT_KERNEL, CUPTI_ACTIVITY_KIND_MEMCPY,
                            CUPTI_ACTIVITY_KIND_MEMSET, CUPTI_ACTIVITY_KIND_STREAM})
        succeeded(cuptiActivityEnable(kind));
    std::atexit([] {
        if (::getpid() == state.process) flush();  // and not in a forked child
    });
}

}  // namespace
}  // namespace tracer

extern "C" __attribute__((visibility("default"))) int InitializeInjection() {
    static std::once_flag once;
    std::call_once(once, tracer::attach);
    return 1;
}
