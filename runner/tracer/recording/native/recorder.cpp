// The library injected into the traced program: follows the driver's callbacks, and records the launches.
#include <optional>

#include "modules.h"

namespace tracer {
namespace {

struct Flight {
    uint64_t id;
    uint32_t slot;
    Context* context;
    CUmodule module;
    std::string function;
    bool in_graph;  // whose later nodes may change the __constant__ variables before they are read
};

thread_local std::vector<Flight> flights;                 // what the calling thread has launched and not yet waited for
thread_local std::map<CUcontext, uint32_t> graph_groups;  // the slots of the graph that it is launching
thread_local bool mapping = false;  // inside cuMemSetAccess, which reports mappings as allocations

// Returns its compute capability.
int log_device(CUdevice device) {
    const auto get_name = DRIVER(cuDeviceGetName);
    const auto get = DRIVER(cuDeviceGetAttribute);
    if (!get_name || !get) return 0;
    char name[256] = "";
    get_name(name, sizeof name, device);
    const auto of = [&](CUdevice_attribute attribute) -> uint64_t {
        int value = 0;
        get(&value, attribute, device);
        return value;
    };
    // The clocks are in kHz, and data moves on both edges of the memory's.
    const uint64_t dram_rate =
        of(CU_DEVICE_ATTRIBUTE_MEMORY_CLOCK_RATE) * of(CU_DEVICE_ATTRIBUTE_GLOBAL_MEMORY_BUS_WIDTH);
    const uint64_t compute_capability =
        10 * of(CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR) + of(CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR);
    session.log(Entry("device")
                    .add("ordinal", device)
                    .add("name", name)
                    .add("compute_capability", compute_capability)
                    .add("sm_count", of(CU_DEVICE_ATTRIBUTE_MULTIPROCESSOR_COUNT))
                    .add("clock_mhz", of(CU_DEVICE_ATTRIBUTE_CLOCK_RATE) / 1000)
                    .add("l2_bytes", of(CU_DEVICE_ATTRIBUTE_L2_CACHE_SIZE))
                    .add("dram_gb_per_second", (dram_rate + 2'000'000) / 4'000'000)
                    .add("threads_per_sm", of(CU_DEVICE_ATTRIBUTE_MAX_THREADS_PER_MULTIPROCESSOR))
                    .add("blocks_per_sm", of(CU_DEVICE_ATTRIBUTE_MAX_BLOCKS_PER_MULTIPROCESSOR))
                    .add("registers_per_sm", of(CU_DEVICE_ATTRIBUTE_MAX_REGISTERS_PER_MULTIPROCESSOR))
                    .add("shared_bytes_per_sm", of(CU_DEVICE_ATTRIBUTE_MAX_SHARED_MEMORY_PER_MULTIPROCESSOR)));
    return compute_capability;
}

constexpr Sanitizer_CallbackId kDriverCalls[] = {
    SANITIZER_CBID_DRIVER_API_cuMemSetAccess,          SANITIZER_CBID_DRIVER_API_cuProfilerStart,
    SANITIZER_CBID_DRIVER_API_cuProfilerStop,          SANITIZER_CBID_DRIVER_API_cuGraphCreate,
    SANITIZER_CBID_DRIVER_API_cuStreamBeginCapture_v2, SANITIZER_CBID_DRIVER_API_cuStreamBeginCapture_v2_ptsz,
};

void on_driver_call(Sanitizer_CallbackId id, bool entering) {
    if (id == SANITIZER_CBID_DRIVER_API_cuMemSetAccess) return void(mapping = entering);
    if (!entering) return;
    if (id == SANITIZER_CBID_DRIVER_API_cuProfilerStart) return region.on_profiler(true);
    if (id == SANITIZER_CBID_DRIVER_API_cuProfilerStop) return region.on_profiler(false);
    // A graph keeps its kernels as they were when it was made, and waiting for the GPU would end a capture.
    state.has_graphs = true;
    if (!session.finished()) set_patching(true);
}

// Launches on other streams will read it too, so it must be there before this returns.
template <typename Value>
bool upload(Value* destination, Value* values, size_t count, Sanitizer_StreamHandle stream) {
    return succeeded(sanitizerMemcpyHostToDeviceAsync(destination, values, count * sizeof *values, stream), "copy") &&
           succeeded(sanitizerStreamSynchronize(stream), "wait for a stream");
}

bool open_channel(Context& context, const Sanitizer_LaunchData& launch, Sanitizer_StreamHandle stream) {
    if (context.drain) return true;
    constexpr size_t kBytes = kSlots + sizeof(Channel) + kGroupSlots * (sizeof(Extras) + sizeof(Sample));
    if (!succeeded(sanitizerAlloc(launch.context, &context.allocation, kBytes), "allocate device memory") ||
        !succeeded(sanitizerAllocHost(launch.context, reinterpret_cast<void**>(&context.ring), sizeof(HostRing)),
                   "allocate pinned memory"))
        return false;
    const uint64_t aligned = (reinterpret_cast<uint64_t>(context.allocation) + kSlots - 1) & ~(kSlots - 1);
    context.channel = reinterpret_cast<Channel*>(aligned);
    context.extras = reinterpret_cast<Extras*>(context.channel + 1);
    context.samples = state.plan ? reinterpret_cast<Sample*>(context.extras + kGroupSlots) : nullptr;
    Channel channel{0, kRingWords, context.ring->words, &context.ring->consumed, context.samples, context.extras};
    std::vector<Sample> none(kGroupSlots);
    std::vector<Extras> no_extras(kGroupSlots);
    if (!upload(context.channel, &channel, 1, stream)) return false;
    if (!upload(context.extras, no_extras.data(), no_extras.size(), stream)) return false;
    if (context.samples && !upload(context.samples, none.data(), none.size(), stream)) return false;
    context.drain = std::make_unique<Drain>(context.ring);
    context.compute_capability = log_device(launch.device);
    return true;
}

// The launch's slot, if it is selected and can be recorded.
std::optional<uint32_t> start_recording(const Sanitizer_LaunchData& launch, Sanitizer_StreamHandle stream,
                                        bool in_graph) {
    const Plan::Pick* pick = state.plan && region.inside() ? state.plan.next(launch) : nullptr;
    if (state.plan && !(pick && session.claims(pick->id))) return std::nullopt;
    const uint64_t id = pick ? pick->id : session.next_launch();
    Entry entry("launch");
    entry.add("id", id).add("mangled_name", launch.functionName).add("name", demangled(launch.functionName));
    if (!pick && !(region.inside() && session.selects(id, launch.functionName))) {
        session.log(entry);
        return std::nullopt;
    }
    Module& module = state.modules[launch.module];
    Context& context = state.contexts[launch.context];
    uint64_t blocks = uint64_t{launch.gridDim_x} * launch.gridDim_y * launch.gridDim_z;
    const bool ready = module.patched && blocks <= UINT32_MAX && open_channel(context, launch, stream) &&
                       store_cubin(module, context.compute_capability);
    Sample sample = pick ? sample_of(launch, pick->blocks) : Sample{};
    if (pick) blocks = std::min(blocks, blocks_in(sample));
    session.log(entry.add("cubin", module.file)
                    .add("blocks", blocks)
                    .add("stream", memory_log.number_of(stream))
                    .add("device", launch.device)
                    .add("grid", launch.gridDim_x, launch.gridDim_y, launch.gridDim_z)
                    .add("block", launch.blockDim_x, launch.blockDim_y, launch.blockDim_z)
                    .add("cluster", launch.clusterDim_x, launch.clusterDim_y, launch.clusterDim_z));
    if (!ready) return std::nullopt;
    const uint32_t threads = launch.blockDim_x * launch.blockDim_y * launch.blockDim_z;
    uint32_t slot = state.next_slot++ % kGroupSlots;
    if (in_graph) {
        const auto [group, is_new] = graph_groups.try_emplace(launch.context);
        if (is_new) group->second = context.drain->free_group();
        if (!group->second) return std::nullopt;
        slot = group->second + launch.gridId % kGroupSlots;
    }
    if (pick && !upload(context.samples + slot % kGroupSlots, &sample, 1, stream)) return std::nullopt;
    if (!upload(context.extras + slot % kGroupSlots, &module.summary.extras[launch.functionName], 1, stream))
        return std::nullopt;
    if (!context.drain->attach(slot, std::make_unique<LaunchFile>(session, id, blocks, threads))) return std::nullopt;
    flights.push_back({id, slot, &context, launch.module, launch.functionName, in_graph});
    return slot;
}

// Null data records nothing. A patched kernel in a graph faults unless its data is set, even to null.
void set_callback_data(const Sanitizer_LaunchData& launch, std::optional<uint32_t> slot) {
    if (!state.modules[launch.module].patched) return;
    const char* data = slot ? reinterpret_cast<char*>(state.contexts[launch.context].channel) + *slot : nullptr;
    succeeded(sanitizerSetLaunchCallbackData(launch.hLaunch, launch.function, launch.hStream, data),
              "hand a launch its buffer");
}

void begin_launch(const Sanitizer_LaunchData& launch) {
    const std::lock_guard lock(state.mutex);
    set_callback_data(launch, start_recording(launch, launch.hStream, false));
}

void begin_node(const Sanitizer_GraphNodeLaunchData& node, Sanitizer_StreamHandle stream) {
    const std::lock_guard lock(state.mutex);
    if (!node.isGraphUpload) start_recording(node.launchData, stream, true);
    // Once a node is selected, the later ones must not set null. Their events reach slots that nobody reads.
    const auto group = graph_groups.find(node.launchData.context);
    const bool records = group != graph_groups.end() && group->second;
    set_callback_data(node.launchData, records ? std::optional(group->second) : std::nullopt);
}

// Waits for the kernels, so that a later crash cannot take them along.
void end_launches(Sanitizer_StreamHandle stream) {
    if (flights.empty()) return;
    const bool ran = succeeded(sanitizerStreamSynchronize(stream), "finish a kernel");
    Channel channel{};
    const Context* read_from = nullptr;
    bool readable = ran;
    for (const Flight& flight : std::exchange(flights, {})) {
        if (ran && flight.context != std::exchange(read_from, flight.context))
            readable = succeeded(sanitizerMemcpyDeviceToHost(&channel, flight.context->channel, sizeof channel, stream),
                                 "read the event count");
        const auto file = flight.context->drain->detach(flight.slot, readable ? channel.reserved : 0);
        if (readable) log_loaded_functions(flight.module);
        if (readable && !flight.in_graph) store_variables(flight.module, flight.id, stream);
        uint64_t pc = 0, size = 0;
        if (file->close() && readable &&
            succeeded(sanitizerGetFunctionPcAndSize(flight.module, flight.function.c_str(), &pc, &size),
                      "find a kernel's code"))
            session.log(Entry("finished")
                            .add("id", flight.id)
                            .add("pc", pc)
                            .add("dynamic_shared_bytes", file->dynamic_shared_bytes()));
    }
}

template <typename Owners>
void forget(Owners& owners, typename Owners::key_type handle) {
    const std::lock_guard lock(state.mutex);
    owners.erase(handle);
}

void on_resource(Sanitizer_CallbackId id, const void* data) {
    const auto* memory = static_cast<const Sanitizer_ResourceMemoryData*>(data);
    const auto* module = static_cast<const Sanitizer_ResourceModuleData*>(data);
    switch (id) {
        case SANITIZER_CBID_RESOURCE_MODULE_LOADED: return on_module(*module);
        case SANITIZER_CBID_RESOURCE_MODULE_UNLOAD_STARTING: return forget(state.modules, module->module);
        case SANITIZER_CBID_RESOURCE_DEVICE_MEMORY_ALLOC:
            return memory_log.allocation(*memory, mapping ? "vmm" : "plain");
        case SANITIZER_CBID_RESOURCE_MEMORY_ALLOC_ASYNC: return memory_log.allocation(*memory, "pool");
        case SANITIZER_CBID_RESOURCE_DEVICE_MEMORY_FREE:
        case SANITIZER_CBID_RESOURCE_MEMORY_FREE_ASYNC: return memory_log.free(memory->address, memory->hStream);
        case SANITIZER_CBID_RESOURCE_STREAM_DESTROY_STARTING:
            return memory_log.forget(static_cast<const Sanitizer_ResourceStreamData*>(data)->hStream);
        case SANITIZER_CBID_RESOURCE_CONTEXT_DESTROY_STARTING:  // The driver frees the channel with the context.
            return forget(state.contexts, static_cast<const Sanitizer_ResourceContextData*>(data)->context);
    }
}

void on_graph(Sanitizer_CallbackId id, const void* data) {
    thread_local Sanitizer_StreamHandle stream = nullptr;
    if (id == SANITIZER_CBID_GRAPHS_LAUNCH_BEGIN) stream = static_cast<const Sanitizer_GraphLaunchData*>(data)->hStream;
    if (id == SANITIZER_CBID_GRAPHS_LAUNCH_END) {
        end_launches(stream);
        graph_groups.clear();
    }
    if (id != SANITIZER_CBID_GRAPHS_NODE_LAUNCH_BEGIN) return;
    const auto& node = *static_cast<const Sanitizer_GraphNodeLaunchData*>(data);
    if (node.nodeType == CU_GRAPH_NODE_TYPE_KERNEL) begin_node(node, stream);
    if (node.isGraphUpload) return;
    if (node.nodeType == CU_GRAPH_NODE_TYPE_MEMCPY) memory_log.copy(node.memcpyData);
    if (node.nodeType == CU_GRAPH_NODE_TYPE_MEMSET) memory_log.memset(node.memsetData);
    if (node.nodeType == CU_GRAPH_NODE_TYPE_MEM_ALLOC) memory_log.allocation(node.memAllocData, "pool");
    if (node.nodeType == CU_GRAPH_NODE_TYPE_MEM_FREE) memory_log.free(node.memFreeAddress, stream);
}

constexpr Sanitizer_CallbackId kBatchedCopyStarting = 2;  // after the plain copy's; older headers lack it

void dispatch(Sanitizer_CallbackDomain domain, Sanitizer_CallbackId id, const void* data) {
    const auto& launch = *static_cast<const Sanitizer_LaunchData*>(data);
    switch (domain) {
        case SANITIZER_CB_DOMAIN_RESOURCE: return on_resource(id, data);
        case SANITIZER_CB_DOMAIN_GRAPHS: return on_graph(id, data);
        case SANITIZER_CB_DOMAIN_DRIVER_API:
            return on_driver_call(
                id, static_cast<const Sanitizer_CallbackData*>(data)->callbackSite == SANITIZER_API_ENTER);
        case SANITIZER_CB_DOMAIN_MEMSET: return memory_log.memset(*static_cast<const Sanitizer_MemsetData*>(data));
        case SANITIZER_CB_DOMAIN_MEMCPY:
            if (id <= kBatchedCopyStarting) memory_log.copy(*static_cast<const Sanitizer_MemcpyData*>(data));
            return;
        case SANITIZER_CB_DOMAIN_LAUNCH:
            if (id == SANITIZER_CBID_LAUNCH_BEGIN) begin_launch(launch);
            if (id == SANITIZER_CBID_LAUNCH_END) end_launches(launch.hStream);
            return;
        default: return;
    }
}

void callback(void*, Sanitizer_CallbackDomain domain, Sanitizer_CallbackId id, const void* data) {
    if (++depth == 1) dispatch(domain, id, data);
    --depth;
}

void attach() {
    const std::string folder = setting("TRACES_DIR", "traces");
    if (access((folder + "/commands.json").c_str(), F_OK) == 0) {
        std::fprintf(stderr, "tracer: %s holds a trace already, so nothing is recorded\n", folder.c_str());
        return;
    }
    if (!session.open(folder + "/recording")) {
        std::fprintf(stderr, "tracer: cannot write to %s (%s), so nothing is recorded\n", folder.c_str(),
                     std::strerror(errno));
        return;
    }
    session.log(Entry("process").add("version", 1));
    Sanitizer_SubscriberHandle subscriber;
    if (!succeeded(sanitizerSubscribe(&subscriber, callback, nullptr), "attach to the driver")) return;
    for (const auto domain : {SANITIZER_CB_DOMAIN_RESOURCE, SANITIZER_CB_DOMAIN_LAUNCH, SANITIZER_CB_DOMAIN_GRAPHS,
                              SANITIZER_CB_DOMAIN_MEMCPY, SANITIZER_CB_DOMAIN_MEMSET})
        succeeded(sanitizerEnableDomain(1, subscriber, domain), "enable callbacks");
    for (const auto call : kDriverCalls) sanitizerEnableCallback(1, subscriber, SANITIZER_CB_DOMAIN_DRIVER_API, call);
    region.watch(on_region);
}

// Under LD_PRELOAD, ask the driver to call back when it starts. Starting it from here instead would
// touch the GPU in every shell and helper, and break programs that fork before they use CUDA.
__attribute__((constructor)) void request_injection() {
    setenv("CUDA_INJECTION64_PATH", beside_this_library(nullptr).c_str(), 0);
}

}  // namespace
}  // namespace tracer

extern "C" __attribute__((visibility("default"))) int InitializeInjection() {
    static std::once_flag once;
    std::call_once(once, tracer::attach);
    return 1;
}
