// The Python face of the engine. runner/_engine.pyi describes it; only runner.simulator uses it.
#include <nanobind/nanobind.h>
#include <nanobind/stl/array.h>
#include <nanobind/stl/map.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/vector.h>

#include "gpu.hpp"

namespace nb = nanobind;
using namespace engine;

namespace {

template <class Value>
Value field(nb::handle object, const char* name) {
    return nb::cast<Value>(object.attr(name));
}

// Python's enumerations are checked here, as the engine indexes arrays with them.
template <class Enum>
Enum enum_field(nb::handle object, const char* name, Enum last) {
    const auto value = field<unsigned>(object, name);
    if (value > static_cast<unsigned>(last)) throw nb::value_error(name);
    return static_cast<Enum>(value);
}

Slots slots_field(nb::handle object, const char* name, Program& program) {
    const auto& list = program.slot_lists.emplace_back(field<std::vector<std::uint16_t>>(object, name));
    for (const unsigned slot : list) program.slots = std::max(program.slots, slot + 1);
    return {list.data(), list.data() + list.size()};
}

Instruction instruction_from(nb::handle row, Program& program) {
    Instruction instruction;
    instruction.waits = slots_field(row, "waits", program);
    instruction.writes = slots_field(row, "writes", program);
    instruction.reads = slots_field(row, "reads", program);
    instruction.latency = field<std::uint32_t>(row, "latency");
    instruction.interval = field<std::uint32_t>(row, "interval");
    instruction.code_line = field<std::uint32_t>(row, "code_line");
    instruction.address_lanes = field<std::uint32_t>(row, "address_lanes");
    instruction.pc = field<std::uint32_t>(row, "pc");
    instruction.immediates = field<std::array<std::uint32_t, 2>>(row, "immediates");
    instruction.bank_reads = field<std::array<std::uint8_t, 2>>(row, "bank_reads");
    instruction.unit = enum_field(row, "unit", Unit::Tensor);
    instruction.action = enum_field(row, "action", Action::WarpgroupMatrix);
    instruction.record = enum_field(row, "record", Record::BulkCopy);
    instruction.stall = std::max<std::uint8_t>(1, field<std::uint8_t>(row, "stall"));
    instruction.width = std::max<std::uint8_t>(1, field<std::uint8_t>(row, "width"));
    instruction.group_queue = enum_field<std::uint8_t>(row, "group_queue", kGroupQueues);
    instruction.decoupled = field<bool>(row, "decoupled");
    instruction.closes_group = field<bool>(row, "closes_group");
    instruction.bypasses_l1 = field<bool>(row, "bypasses_l1");
    instruction.floating_point = field<bool>(row, "floating_point");
    instruction.skipped = field<bool>(row, "skipped");
    program.code_lines = std::max(program.code_lines, instruction.code_line + 1);
    if (!row.attr("constant_line").is_none()) {
        instruction.constant_line = field<std::uint32_t>(row, "constant_line");
        program.constant_lines = std::max(program.constant_lines, instruction.constant_line + 1);
    }
    program.has_cluster_barriers |= instruction.action == Action::ClusterWait;
    return instruction;
}

void make_program(Program* program, nb::iterable rows) {
    Program made;
    for (nb::handle row : rows) made.instructions.push_back(instruction_from(row, made));
    new (program) Program(std::move(made));
}

Chunk next_chunk(nb::handle chunks) {
    const nb::gil_scoped_acquire lock;
    const nb::object item = nb::steal(PyIter_Next(chunks.ptr()));
    if (PyErr_Occurred()) throw nb::python_error();
    if (!item.is_valid()) return {};
    const auto data = nb::cast<nb::bytes>(item[1]);
    const auto* first = static_cast<const std::uint8_t*>(data.data());
    return {nb::cast<std::uint64_t>(item[0]), std::make_shared<std::vector<std::uint8_t>>(first, first + data.size())};
}

nb::dict to_dict(const Counters& counters) {
    nb::dict values;
    values["thread_instructions"] = counters.thread_instructions;
    values["global_load_requests"] = counters.global_load_requests;
    values["global_store_requests"] = counters.global_store_requests;
    values["global_atomic_requests"] = counters.atomic_requests;
    values["shared_requests"] = counters.shared_requests;
    values["shared_wavefronts"] = counters.shared_wavefronts;
    values["dram_row_hits"] = counters.dram_row_hits;
    values["dram_row_misses"] = counters.dram_row_misses;
    values["warp_cycles"] = counters.warp_cycles;
    values["sm_active_cycles"] = counters.sm_active_cycles;
    values["stall_dependency"] = counters.stalls[kStallDependency];
    values["stall_memory"] = counters.stalls[kStallMemory];
    values["stall_shared_memory"] = counters.stalls[kStallSharedMemory];
    values["stall_barrier"] = counters.stalls[kStallBarrier];
    values["stall_fetch"] = counters.stalls[kStallFetch];
    values["stall_busy"] = counters.stalls[kStallBusy];
    return values;
}

nb::dict to_dict(const Traffic& traffic) {
    nb::dict values;
    values["l1_read_sectors"] = traffic.l1_reads;
    values["l1_read_hits"] = traffic.l1_read_hits;
    values["l1_read_misses"] = traffic.l1_read_misses;
    values["l1_write_sectors"] = traffic.l1_writes;
    values["merged_read_sectors"] = traffic.merged_reads;
    values["l2_read_sectors"] = traffic.l2_reads;
    values["l2_read_hits"] = traffic.l2_read_hits;
    values["l2_read_misses"] = traffic.l2_read_misses;
    values["l2_write_sectors"] = traffic.l2_writes;
    values["l2_atomic_sectors"] = traffic.l2_atomics;
    values["l2_remote_sectors"] = traffic.l2_remote;
    values["dram_read_bytes"] = traffic.dram_reads * kSectorBytes;
    values["dram_write_bytes"] = traffic.dram_writes * kSectorBytes;
    return values;
}

nb::tuple run(Gpu& gpu, const Program& program, nb::handle shape, std::uint64_t blocks, bool cold, nb::iterator chunks,
              nb::callable progress) {
    const Kernel kernel{program,
                        field<unsigned>(shape, "warps_per_block"),
                        field<unsigned>(shape, "blocks_per_sm"),
                        field<unsigned>(shape, "cluster_size"),
                        field<unsigned>(shape, "l1_bytes"),
                        blocks,
                        cold};
    const auto report = [&](std::uint64_t finished_blocks) {
        const nb::gil_scoped_acquire lock;
        if (PyErr_CheckSignals() != 0) throw nb::python_error();
        progress(finished_blocks);
    };
    KernelOutcome outcome;
    {
        const nb::gil_scoped_release unlock;
        outcome = gpu.run(kernel, [&] { return next_chunk(chunks); }, report);
    }
    nb::dict counters = to_dict(outcome.statistics.counters), allocations;
    counters["cycles"] = outcome.cycles;
    for (std::size_t index = 0; index < outcome.statistics.traffic.size(); ++index) {
        const Traffic& traffic = outcome.statistics.traffic[index];
        const Traffic none;
        if (index == 0 || std::memcmp(&traffic, &none, sizeof none) != 0)
            allocations[nb::int_(index)] = to_dict(traffic);
    }
    return nb::make_tuple(counters, allocations, outcome.statistics.executions);
}

void make_footprint(Footprint* footprint, const Program& program, unsigned warps_per_block, std::uint64_t wave,
                    std::size_t most_lines, nb::iterator chunks) {
    const nb::gil_scoped_release unlock;
    const ChunkSource source = [&] { return next_chunk(chunks); };
    new (footprint) Footprint(find_footprint(program, warps_per_block, wave, most_lines, source));
}

}  // namespace

NB_MODULE(_engine, module) {
    nb::exception<InputError>(module, "EngineError");
    nb::enum_<CopyKind>(module, "CopyKind")
        .value("FROM_HOST", CopyKind::FromHost)
        .value("WRITE", CopyKind::Write)
        .value("READ", CopyKind::Read);
    nb::class_<Program>(module, "Program").def("__init__", make_program);
    nb::class_<Footprint>(module, "Footprint")
        .def("__init__", make_footprint)
        .def_prop_ro("lines", [](const Footprint& footprint) { return footprint.touches.size(); })
        .def_ro("sharing", &Footprint::sharing);
    nb::class_<Gpu>(module, "Gpu")
        .def("__init__",
             [](Gpu* gpu, std::map<std::string, double> numbers, std::map<std::string, std::string> names,
                unsigned threads,
                Cycle run_ahead) { new (gpu) Gpu({std::move(numbers), std::move(names)}, threads, run_ahead); })
        .def("allocate", &Gpu::allocate)
        .def("copy", &Gpu::copy)
        .def("warm", &Gpu::warm, nb::call_guard<nb::gil_scoped_release>())
        .def("flush", &Gpu::flush)
        .def("run", run);
}
