// Puts the hooks into the program's modules and takes them out again, and stores the modules' code.
#pragma once
#include <set>
#include <utility>

#include "state.h"

namespace tracer {
namespace {

constexpr std::pair<Sanitizer_InstructionId, const char*> kHooks[] = {
    {SANITIZER_INSTRUCTION_GLOBAL_MEMORY_ACCESS, "on_global"},
    {SANITIZER_INSTRUCTION_SHARED_MEMORY_ACCESS, "on_shared"},
    {SANITIZER_INSTRUCTION_LOCAL_MEMORY_ACCESS, "on_local"},
    {SANITIZER_INSTRUCTION_REMOTE_SHARED_MEMORY_ACCESS, "on_remote"},
    {SANITIZER_INSTRUCTION_MATRIX_MEMORY_ACCESS, "on_matrix"},
    {SANITIZER_INSTRUCTION_MEMCPY_ASYNC, "on_address"},
    {SANITIZER_INSTRUCTION_CACHE_CONTROL, "on_address"},
    {SANITIZER_INSTRUCTION_BLOCK_EXIT, "on_exit_thread"},
    {SANITIZER_INSTRUCTION_BARRIER, "on_barrier"},
    {SANITIZER_INSTRUCTION_SHFL, "on_mark"},
    {SANITIZER_INSTRUCTION_SYNCWARP, "on_mark"},
    {SANITIZER_INSTRUCTION_CALL, "on_mark"},
    {SANITIZER_INSTRUCTION_RET, "on_mark"},
    {SANITIZER_INSTRUCTION_PIPELINE_COMMIT, "on_mark"},
    {SANITIZER_INSTRUCTION_PIPELINE_WAIT, "on_mark"},
    {SANITIZER_INSTRUCTION_CLUSTER_BARRIER_ARRIVE, "on_mark"},
    {SANITIZER_INSTRUCTION_CLUSTER_BARRIER_WAIT, "on_mark"},
    {SANITIZER_INSTRUCTION_WARPGROUP_WAIT_GROUP, "on_mark"},
    {SANITIZER_INSTRUCTION_WARPGROUP_MMA_ASYNC, "on_warpgroup"},
    {SANITIZER_INSTRUCTION_CUDA_BARRIER, "on_memory_barrier"},
    {SANITIZER_INSTRUCTION_MEMCPY_ASYNC_BARRIER, "on_copy_barrier"},
    {SANITIZER_INSTRUCTION_ASYNC_STORE, "on_async_store"},
    {SANITIZER_INSTRUCTION_ASYNC_REDUCTION, "on_async_store"},
    {SANITIZER_INSTRUCTION_BULK_COPY_GLOBAL_TO_SHARED, "on_bulk_load"},
    {SANITIZER_INSTRUCTION_BULK_COPY_SHARED_TO_GLOBAL, "on_bulk_store"},
    {SANITIZER_INSTRUCTION_BULK_REDUCTION_SHARED_TO_GLOBAL, "on_bulk_reduce"},
    {SANITIZER_INSTRUCTION_BULK_COPY_SHARED_TO_SHARED, "on_bulk_shared"},
    {SANITIZER_INSTRUCTION_BULK_REDUCTION_SHARED_TO_SHARED, "on_bulk_shared"},
#ifdef HAS_TENSOR_HOOK
    {SANITIZER_INSTRUCTION_TMA_LOAD, "on_tensor_load"},
#endif
#ifdef FOR_BLACKWELL
    {SANITIZER_INSTRUCTION_TENSOR_CORE_BARRIER, "on_tensor_barrier"},
#endif
};

void patch(CUmodule handle, Module& module) {
    Context& context = state.contexts[module.context];
    context.has_patches =
        context.has_patches ||
        succeeded(sanitizerAddPatchesFromFile(beside_this_library("patches.fatbin").c_str(), module.context),
                  "load the patches for this GPU");
    if (!context.has_patches) return;
    for (const auto& [instruction, hook] : kHooks)
        if (!succeeded(sanitizerPatchInstructions(instruction, handle, hook), "hook a module")) return;
    module.patched = succeeded(sanitizerPatchModule(handle), "patch a module");
}

void on_module(const Sanitizer_ResourceModuleData& loaded) {
    const std::lock_guard lock(state.mutex);
    if (session.finished() || !loaded.pCubin) return;
    const std::string_view cubin(loaded.pCubin, loaded.cubinSize);
    if (state.plan && !state.plan.names_any_of(cubin)) return;
    Module& module = state.modules[loaded.module] = {loaded.context, std::string(cubin), "", false, {}};
    if (state.patching) patch(loaded.module, module);
}

// Hooks slow a kernel down even when idle, so modules have them only around the region.
void set_patching(bool patching) {
    std::set<CUcontext> contexts;
    {
        const std::lock_guard lock(state.mutex);
        if (std::exchange(state.patching, patching) == patching) return;
        for (const auto& [handle, module] : state.modules)
            if (module.context) contexts.insert(module.context);
    }
    for (CUcontext context : contexts) {
        if (DRIVER(cuCtxPushCurrent)(context) != CUDA_SUCCESS) continue;
        DRIVER(cuCtxSynchronize)();  // no kernel may be running the code that changes
        {
            const std::lock_guard lock(state.mutex);
            for (auto& [handle, module] : state.modules) {
                if (module.context != context || module.patched == patching) continue;
                if (patching)
                    patch(handle, module);
                else
                    module.patched = !succeeded(sanitizerUnpatchModule(handle), "remove a module's hooks");
            }
        }
        DRIVER(cuCtxPopCurrent)(&context);
    }
}

// A program that enters the region again and again would spend its time patching.
void on_region(bool inside) {
    ++depth;
    if (inside && !session.finished()) ++state.regions, set_patching(true);
    if (!inside && !state.has_graphs && (state.regions == 1 || session.finished())) set_patching(false);
    --depth;
}

// A function has no address until it is loaded, which may be as late as the first launch that needs it.
void log_loaded_functions(CUmodule handle) {
    const std::lock_guard lock(state.mutex);
    Module& module = state.modules[handle];
    for (std::string& name : std::exchange(module.summary.functions, {})) {
        uint64_t pc = 0, size = 0;
        if (sanitizerGetFunctionPcAndSize(handle, name.c_str(), &pc, &size) == SANITIZER_SUCCESS && pc)
            session.log(Entry("function").add("cubin", module.file).add("name", name).add("pc", pc));
        else
            module.summary.functions.push_back(std::move(name));
    }
}

// Without this file the variables' values are unknown, which the trace then says.
void store_variables(CUmodule handle, uint64_t launch, Sanitizer_StreamHandle stream) {
    const std::lock_guard lock(state.mutex);
    const VariableBank& bank = state.modules[handle].summary.variables;
    CUdeviceptr address = 0;
    if (!bank.bytes || DRIVER(cuModuleGetGlobal)(&address, nullptr, handle, bank.variable.c_str())) return;
    std::string bytes(bank.bytes, 0);
    void* first = reinterpret_cast<void*>(address - bank.offset);
    if (sanitizerMemcpyDeviceToHost(bytes.data(), first, bytes.size(), stream) == SANITIZER_SUCCESS)
        session.append("launch-" + std::to_string(launch) + ".variables", bytes);
}

bool store_cubin(Module& module, int compute_capability) {
    if (!module.file.empty()) return true;
    const std::string name =
        "module-" + std::to_string(session.process()) + '-' + std::to_string(state.stored_modules++) + ".cubin";
    if (session.append(name, module.cubin))
        module = {module.context, "", name, true, CubinSummary(module.cubin, compute_capability)};
    return !module.file.empty();
}

}  // namespace
}  // namespace tracer
