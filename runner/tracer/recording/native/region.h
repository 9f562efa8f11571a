// The part of a run that is of interest: all of it, what lies between cuProfilerStart and Stop, or an NVTX range.
// Include this in one source file of a library: it defines the entry point that NVTX looks for.
#pragma once
#define NVTX_NO_IMPL
#include <nvtx3/nvToolsExt.h>

#include <atomic>
#include <mutex>
#include <set>
#include <vector>

#include "entry.h"

namespace tracer {

class Region {
public:
    using Watcher = void (*)(bool inside);

    bool inside() const { return depth_ > 0; }
    bool is_marked() const { return marked_; }

    // A range may have begun before the program started CUDA.
    void watch(Watcher watcher) {
        const std::lock_guard lock(mutex_);
        watcher_ = watcher;
        if (inside()) watcher(true);
    }

    // "auto" is everything, until the program turns out to start the profiler.
    void on_profiler(bool starts) {
        const std::lock_guard lock(mutex_);
        if (kind_ != "profiler" && kind_ != "auto") return;
        if (starts && !marked_.exchange(true)) depth_ = 0;
        if (marked_ && starts != inside()) move(starts ? 1 : -1);
    }

    // Whether the range is the wanted one, whose end must then be reported.
    bool begin_range(const char* name) {
        const std::lock_guard lock(mutex_);
        if (!name) return false;
        if (range_ == name) marked_ = true, move(1);
        if (range_ != name && other_ranges_.size() < kListedRanges) other_ranges_.insert(name);
        return range_ == name;
    }

    void end_range() {
        const std::lock_guard lock(mutex_);
        move(-1);
    }

    std::set<std::string> other_ranges() {
        const std::lock_guard lock(mutex_);
        return other_ranges_;
    }

private:
    static constexpr size_t kListedRanges = 12;

    void move(int step) {
        const bool was_inside = inside();
        depth_ += step;
        if (watcher_ && inside() != was_inside) watcher_(inside());
    }

    const std::string kind_ = setting("RUNNER_REGION", "all"), range_ = setting("RUNNER_RANGE");
    std::atomic<int> depth_{kind_ == "all" || kind_ == "auto"};
    std::atomic<bool> marked_{false};
    std::recursive_mutex mutex_;
    Watcher watcher_ = nullptr;
    std::set<std::string> other_ranges_;
};

// Never destroyed: the driver calls back while the process exits.
static Region& region = *new Region;

namespace nvtx {

constexpr nvtxRangeId_t kOtherRange = 1, kWantedRange = 2;
inline thread_local std::vector<std::pair<nvtxDomainHandle_t, bool>> pushed;  // and whether it is the wanted one

inline const char* name_of(const nvtxEventAttributes_t* event) {
    if (event->messageType == NVTX_MESSAGE_TYPE_ASCII) return event->message.ascii;
    const bool is_registered = event->messageType == NVTX_MESSAGE_TYPE_REGISTERED;
    return is_registered ? reinterpret_cast<const char*>(event->message.registered) : nullptr;
}

inline int push(nvtxDomainHandle_t domain, const char* name) {
    pushed.emplace_back(domain, region.begin_range(name));
    return pushed.size() - 1;
}

inline int pop(nvtxDomainHandle_t domain) {
    for (int level = pushed.size(); level--;) {
        if (pushed[level].first != domain) continue;
        if (pushed[level].second) region.end_range();
        pushed.erase(pushed.begin() + level);
        return level;
    }
    return -1;
}

inline nvtxRangeId_t start(const char* name) { return region.begin_range(name) ? kWantedRange : kOtherRange; }

inline void end(nvtxRangeId_t range) {
    if (range == kWantedRange) region.end_range();
}

// The handle of a registered string or a domain is the text itself.
inline const char* interned(const char* text) {
    static auto& texts = *new std::set<std::string>;
    static std::mutex mutex;
    const std::lock_guard lock(mutex);
    return texts.emplace(text ? text : "").first->c_str();
}

template <typename Function>
void hook(NvtxFunctionTable table, int id, Function function) {
    *table[id] = reinterpret_cast<NvtxFunctionPointer>(+function);
}

}  // namespace nvtx
}  // namespace tracer

extern "C" __attribute__((visibility("default"))) int InitializeInjectionNvtx2(NvtxGetExportTableFunc_t get_table) {
    using namespace tracer::nvtx;
    using Domain = nvtxDomainHandle_t;
    using Event = const nvtxEventAttributes_t*;
    const auto* callbacks = static_cast<const NvtxExportTableCallbacks*>(get_table(NVTX_ETID_CALLBACKS));
    NvtxFunctionTable core, domains;
    unsigned size;
    if (!callbacks || !callbacks->GetModuleFunctionTable(NVTX_CB_MODULE_CORE, &core, &size) ||
        !callbacks->GetModuleFunctionTable(NVTX_CB_MODULE_CORE2, &domains, &size))
        return 0;
    hook(core, NVTX_CBID_CORE_RangePushA, [](const char* name) { return push(nullptr, name); });
    hook(core, NVTX_CBID_CORE_RangePushW, [](const wchar_t*) { return push(nullptr, nullptr); });
    hook(core, NVTX_CBID_CORE_RangePushEx, [](Event event) { return push(nullptr, name_of(event)); });
    hook(core, NVTX_CBID_CORE_RangePop, [] { return pop(nullptr); });
    hook(core, NVTX_CBID_CORE_RangeStartA, start);
    hook(core, NVTX_CBID_CORE_RangeStartEx, [](Event event) { return start(name_of(event)); });
    hook(core, NVTX_CBID_CORE_RangeEnd, end);
    hook(domains, NVTX_CBID_CORE2_DomainCreateA, interned);
    hook(domains, NVTX_CBID_CORE2_DomainRegisterStringA, [](Domain, const char* text) { return interned(text); });
    hook(domains, NVTX_CBID_CORE2_DomainRangePushEx, [](Domain in, Event event) { return push(in, name_of(event)); });
    hook(domains, NVTX_CBID_CORE2_DomainRangePop, pop);
    hook(domains, NVTX_CBID_CORE2_DomainRangeStartEx, [](Domain, Event event) { return start(name_of(event)); });
    hook(domains, NVTX_CBID_CORE2_DomainRangeEnd, [](Domain, nvtxRangeId_t range) { end(range); });
    return 1;
}
