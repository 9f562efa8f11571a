#include <nanobind/nanobind.h>
#include <nanobind/ndarray.h>
#include <nanobind/stl/array.h>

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

}  // namespace

NB_MODULE(_memory, module) {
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
  nb::class_<PickleCheck>(module, "PickleCheck")
      .def(nb::init<std::int64_t>())
      .def("feed", [](PickleCheck& check, nb::bytes chunk) { return check.feed({chunk.c_str(), chunk.size()}); });
}
