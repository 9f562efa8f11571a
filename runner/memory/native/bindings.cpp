#include <nanobind/nanobind.h>
#include <nanobind/ndarray.h>
#include <nanobind/stl/array.h>

#include "copier.hpp"
#include "pickle_check.hpp"
#include "replay.hpp"

namespace nb = nanobind;
using namespace memory;

namespace {

template <class Row, class Cell = const std::int64_t>
using Array = nb::ndarray<Cell, nb::shape<-1, sizeof(Row) / sizeof(Cell)>, nb::c_contig, nb::device::cpu>;

template <class Row, class Source>
Table<Row> table(Source& array) {
  return {reinterpret_cast<Row*>(array.data()), array.shape(0)};
}

Outcome replay_arrays(Array<Event> events, Array<Piece> start, std::size_t block_count, const Settings& settings,
                      Bytes capacity, bool as_recorded, Array<Sample, std::int64_t> samples) {
  if (samples.shape(0) && samples.shape(0) != events.shape(0))
    throw nb::value_error("samples needs a row for each event, or none");
  return replay(table<const Event>(events), table<const Piece>(start), block_count, settings, capacity, as_recorded,
                table<Sample>(samples));
}

// The driver's status, or -1 if the array is not one piece of memory that fits there, and nothing was done.
template <bool kToArray>
int copy_array(const Copier& copier, nb::handle array, std::uintptr_t address, std::size_t size, nb::handle offset) {
  const Py_ssize_t first = PyNumber_AsSsize_t(offset.ptr(), nullptr);
  Py_buffer memory;
  if (first < 0 || PyObject_GetBuffer(array.ptr(), &memory, PyBUF_ND | (kToArray ? PyBUF_WRITABLE : 0))) {
    PyErr_Clear();
    return -1;
  }
  const std::size_t bytes = memory.len;
  int status = -1;
  if (bytes <= size && static_cast<std::size_t>(first) <= (size - bytes) / copier.itemsize) {
    void* inside = reinterpret_cast<void*>(address + first * copier.itemsize);
    nb::gil_scoped_release unlocked;
    status = kToArray ? copier.copy(memory.buf, inside, bytes) : copier.copy(inside, memory.buf, bytes);
  }
  PyBuffer_Release(&memory);
  return status;
}

}  // namespace

NB_MODULE(_memory, module) {
  nb::set_leak_warnings(false);  // The command exits without collecting garbage.
  module.attr("UNLIMITED") = kUnlimited;
  nb::class_<Settings>(module, "Settings")
      .def(nb::init<bool, Bytes, Bytes, Bytes, double, std::array<Bytes, 16>, bool>(), nb::arg("expandable"),
           nb::arg("max_split"), nb::arg("max_unsplit_slack"), nb::arg("large_segment"),
           nb::arg("collection_threshold"), nb::arg("divisions"), nb::arg("oldest_segment_first"));
  nb::class_<Outcome>(module, "Outcome")
      .def_ro("failed", &Outcome::failed)
      .def_ro("failed_at", &Outcome::failed_at)
      .def_ro("retries", &Outcome::retries)
      .def_ro("peak_reserved", &Outcome::peak_reserved)
      .def_ro("reserved", &Outcome::reserved)
      .def_ro("used", &Outcome::used)
      .def_ro("cached_in_private_pools", &Outcome::cached_in_private_pools)
      .def_ro("same_from", &Outcome::same_from)
      .def_ro("same_to", &Outcome::same_to);
  module.def("replay", &replay_arrays);
  nb::class_<Copier>(module, "Copier")
      .def(nb::init<std::size_t>())
      .def(nb::init<std::size_t, std::uintptr_t, std::uintptr_t, Copier::Calls>())
      .def("from_array", &copy_array<false>)
      .def("to_array", &copy_array<true>);
  nb::class_<PickleCheck>(module, "PickleCheck")
      .def(nb::init<std::int64_t>())
      .def("feed", [](PickleCheck& check, nb::bytes chunk) { return check.feed({chunk.c_str(), chunk.size()}); });
}
