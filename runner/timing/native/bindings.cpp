#include <nanobind/nanobind.h>
#include <nanobind/ndarray.h>
#include <nanobind/stl/optional.h>
#include <nanobind/stl/vector.h>

#include "loop.hpp"

namespace nb = nanobind;
using namespace timing;

namespace {

template <class T, auto... Shape>
using Array = nb::ndarray<T, nb::shape<Shape...>, nb::c_contig, nb::device::cpu>;

int nothing() { return 0; }

Outcome run_arrays(Array<Word, -1, 6> steps, Word body_begin, Word body_end, Array<Word, -1, 4> calls,
                   Array<Word, -1, -1, 4> operands, Array<Word, -1, -1> slots,
                   Array<double, -1, -1, -1> microseconds, Word warmup, std::vector<int> cpus) {
  const Program program{reinterpret_cast<const Step*>(steps.data()), body_begin, body_end, steps.shape(0),
                        reinterpret_cast<const Call*>(calls.data()),
                        reinterpret_cast<const Operand*>(operands.data()), operands.shape(1),
                        slots.data(), slots.shape(1),
                        microseconds.data(), microseconds.shape(0), microseconds.shape(1), microseconds.shape(2),
                        warmup, std::move(cpus)};
  Outcome outcome;
  {
    nb::gil_scoped_release unlocked;
    outcome = run(program, [] {
      nb::gil_scoped_acquire locked;
      return PyErr_CheckSignals() != 0;
    });
  }
  if (PyErr_Occurred()) throw nb::python_error();
  return outcome;
}

}  // namespace

NB_MODULE(_loop, module) {
  nb::class_<Failure>(module, "Failure")
      .def_prop_ro("cause", [](const Failure& failure) { return static_cast<int>(failure.cause); })
      .def_ro("call", &Failure::call)
      .def_ro("thread", &Failure::thread)
      .def_ro("iteration", &Failure::iteration)
      .def_ro("status", &Failure::status)
      .def_ro("error_number", &Failure::error_number);
  nb::class_<Outcome>(module, "Outcome")
      .def_ro("wall_microseconds", &Outcome::wall_microseconds)
      .def_ro("failure", &Outcome::failure);
  module.def("run", &run_arrays);
  module.attr("NOTHING") = reinterpret_cast<Word>(&nothing);
}
