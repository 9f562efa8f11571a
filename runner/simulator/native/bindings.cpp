// The Python face of the engine. runner/_engine.pyi describes it; only runner.simulator uses it.
#include <nanobind/nanobind.h>
#include <nanobind/stl/array.h>
#include <nanobind/stl/map.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/vector.h>

#include "gpu.hpp"
#include "program_bindings.hpp"

namespace nb = nanobind;
using namespace engine;

namespace {

// A reference that any of the engine's threads may drop.
std::shared_ptr<PyObject> share(nb::object object) {
    return {object.release().ptr(), [](PyObject* owned) {
                const nb::gil_scoped_acquire lock;
                Py_DECREF(owned);
            }};
}

Chunk::Bytes bytes_of(nb::handle object) {
    const auto data = nb::cast<nb::bytes>(object);
    return {{share(data), static_cast<const std::uint8_t*>(data.data())}, data.size()};
}

// Each item is a number of blocks, and their bytes or a function that gives those.
ChunkSource source_of(nb::handle chunks) {
    return [chunks](std::uint64_t first_block) -> std::shared_ptr<Chunk> {
        const nb::gil_scoped_acquire lock;
        const nb::object item = nb::steal(PyIter_Next(chunks.ptr()));
        if (PyErr_Occurred()) throw nb::python_error();
        if (!item.is_valid()) return nullptr;
        const auto blocks = nb::cast<std::uint64_t>(item[0]);
        if (nb::isinstance<nb::bytes>(item[1])) {
            auto chunk = std::make_shared<Chunk>(first_block, blocks, [bytes = bytes_of(item[1])] { return bytes; });
            chunk->try_to_decompress();
            return chunk;
        }
        return std::make_shared<Chunk>(first_block, blocks, [function = share(item[1])] {
            const nb::gil_scoped_acquire its_lock;
            return bytes_of(nb::handle(function.get())());
        });
    };
}

#define NAME(name) #name,
#define NOTHING(name)
#define ENTRY(name) values[#name] = sums.name;

nb::dict to_dict(const Counters& sums) {
    nb::dict values;
    ENGINE_COUNTERS(ENTRY, ENTRY)
    for (std::size_t reason = 0; reason < kStallCount; ++reason) values[kStallNames[reason]] = sums.stalls[reason];
    return values;
}

nb::dict to_dict(const Traffic& sums) {
    nb::dict values;
    ENGINE_TRAFFIC(ENTRY)
    return values;
}

nb::dict to_dict(const InstructionCounters& sums) {
    nb::dict values;
    for (std::size_t reason = 0; reason < kStallCount; ++reason) values[kStallNames[reason]] = sums.stalls[reason];
    values["sectors"] = sums.sectors;
    values["shared_wavefronts"] = sums.shared_wavefronts;
    values["shared_conflicts"] = sums.shared_conflicts;
    return values;
}

nb::dict to_dict(const Activity& activity) {
    nb::dict values;
    for (const auto& [name, busy] : activity)
        if (busy.total > 0) values[nb::str(name.data(), name.size())] = nb::make_tuple(busy.total, busy.most);
    return values;
}

nb::tuple to_python(const KernelOutcome& outcome, const Program& program) {
    const Statistics& statistics = outcome.statistics;
    nb::dict counters = to_dict(statistics.counters), allocations, flops;
    nb::list executions, instructions, activity;
    Executions all;
    std::array<double, kUnitNames.size()> unit_flops{};
    for (const Instruction& instruction : program.instructions) {
        const auto [warps, threads] = statistics.executions[instruction.index];
        executions.append(warps);
        all.warps += warps, all.threads += threads;
        unit_flops[static_cast<std::size_t>(instruction.unit)] +=
            static_cast<double>(threads) * program.work[instruction.index].flops;
        if (statistics.instructions.empty()) continue;
        nb::dict own = to_dict(statistics.instructions[instruction.index]);
        own["warp_instructions"] = warps, own["thread_instructions"] = threads;
        instructions.append(own);
    }
    Traffic all_traffic;
    for (const Traffic& traffic : statistics.traffic) add_to(all_traffic, traffic);
    counters.update(to_dict(all_traffic));
    counters["cycles"] = outcome.cycles;
    counters["warp_instructions"] = all.warps, counters["thread_instructions"] = all.threads;
    for (std::size_t unit = 0; unit < unit_flops.size(); ++unit)
        if (unit_flops[unit] > 0) flops[kUnitNames[unit]] = unit_flops[unit];
    for (std::size_t index = 0; index < statistics.traffic.size(); ++index) {
        const Traffic &traffic = statistics.traffic[index], none;
        if (index == 0 || std::memcmp(&traffic, &none, sizeof none) != 0)
            allocations[nb::int_(index)] = to_dict(traffic);
    }
    for (const auto& [cycle, sample] : outcome.activity) activity.append(nb::make_tuple(cycle, to_dict(sample)));
    return nb::make_tuple(counters, allocations, executions, flops, outcome.policy_counts, activity, instructions);
}

nb::tuple run(Gpu& gpu, const Program& program, nb::handle shape, nb::handle conditions, nb::iterator chunks,
              nb::callable progress, nb::callable prepare) {
    const Kernel kernel{program,
                        field<unsigned>(shape, "warps_per_block"),
                        field<unsigned>(shape, "blocks_per_sm"),
                        field<unsigned>(shape, "cluster_size"),
                        field<unsigned>(shape, "l1_bytes"),
                        field<unsigned>(shape, "warp_places"),
                        field<unsigned>(shape, "block_places"),
                        field<std::uint64_t>(conditions, "blocks"),
                        field<bool>(conditions, "cold"),
                        field<double>(conditions, "clock_share"),
                        field<bool>(conditions, "by_instruction"),
                        field<bool>(conditions, "over_time")};
    const auto report = [&](std::uint64_t finished_blocks) {
        const nb::gil_scoped_acquire lock;
        if (PyErr_CheckSignals() != 0) throw nb::python_error();
        progress(finished_blocks);
    };
    const auto prepare_later_kernel = [&] {
        const nb::gil_scoped_acquire lock;
        const nb::object more = nb::steal(PyObject_CallNoArgs(prepare.ptr()));
        if (!more.is_valid()) PyErr_Clear();  // the fault shows again in that kernel's turn
        return more.is(Py_True);
    };
    KernelOutcome outcome;
    {
        const nb::gil_scoped_release unlock;
        outcome = gpu.run(kernel, source_of(chunks), report, prepare_later_kernel);
    }
    return to_python(outcome, program);
}

// The parameters of each policy of a kind.
template <class Kind>
nb::dict declared_by() {
    nb::dict policies;
    for (const auto& [name, make] : Registry<Kind>::makers()) {
        const auto policy = make({name, nullptr});
        nb::dict parameters;
        for (const auto& [key, usual, low, high, is_whole] : policy->parameters())
            parameters[key.c_str()] = is_whole
                                          ? nb::make_tuple(std::llround(usual), std::llround(low), std::llround(high))
                                          : nb::make_tuple(usual, low, high);
        policies[name.c_str()] = parameters;
    }
    return policies;
}

void make_footprint(Footprint* footprint, const Program& program, unsigned warps_per_block, std::uint64_t wave,
                    std::size_t most_lines, nb::iterator chunks) {
    const nb::gil_scoped_release unlock;
    new (footprint) Footprint(find_footprint(program, warps_per_block, wave, most_lines, source_of(chunks)));
}

}  // namespace

NB_MODULE(_engine, module) {
    nb::exception<InputError>(module, "EngineError");
    nb::enum_<CopyKind>(module, "CopyKind")
        .value("FROM_HOST", CopyKind::FromHost)
        .value("WRITE", CopyKind::Write)
        .value("WRITE_THROUGH", CopyKind::WriteThrough)
        .value("READ", CopyKind::Read);
    module.attr("STALLS") = nb::cast(kStallNames);
    module.attr("COUNTS") = nb::cast(std::vector<const char*>{ENGINE_COUNTERS(NAME, NOTHING) ENGINE_TRAFFIC(NAME)});
    module.def("schedulers", declared_by<WarpScheduler>);
    module.def("replacements", declared_by<Replacement>);
    module.def("prefetchers", declared_by<Prefetcher>);
    nb::class_<Program>(module, "Program").def("__init__", [](Program* program, nb::list rows) {
        new (program) Program(program_from(rows));
    });
    nb::class_<Footprint>(module, "Footprint")
        .def("__init__", make_footprint)
        .def_prop_ro("lines", [](const Footprint& footprint) { return footprint.touches.size(); })
        .def_ro("sharing", &Footprint::sharing);
    nb::class_<Gpu>(module, "Gpu")
        .def("__init__",
             [](Gpu* gpu, std::map<std::string, double> numbers, std::map<std::string, std::string> names,
                unsigned threads, Cycle run_ahead) {
                 new (gpu) Gpu({std::move(numbers), std::move(names)}, threads, run_ahead);
             })
        .def("allocate", &Gpu::allocate)
        .def("copy", &Gpu::copy)
        .def("warm", &Gpu::warm, nb::call_guard<nb::gil_scoped_release>())
        .def("flush", &Gpu::flush)
        .def("run", run);
}
