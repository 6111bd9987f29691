// Creates the `Source` objects of the table pipeline.

#include <algorithm>
#include <cmath>
#include <ranges>

#include "support.hpp"

namespace gradfit::python {
namespace {

ArrowArrayStream* get_arrow_stream(nb::handle capsule) {
  void* stream = PyCapsule_GetPointer(capsule.ptr(), "arrow_array_stream");
  if (stream == nullptr) throw nb::python_error();
  return static_cast<ArrowArrayStream*>(stream);
}

/// Calls `open_capsule`, and returns the stream of its result. The pointer owns that capsule.
std::shared_ptr<ArrowArrayStream> open_arrow_stream(nb::handle open_capsule) {
  const ScopedGilAcquire gil;
  nb::object capsule = open_capsule();
  ArrowArrayStream* const stream = get_arrow_stream(capsule);
  return {stream, [owner = capsule.release()](ArrowArrayStream* /*stream*/) {
            const ScopedGilAcquire deleter_gil;
            const nb::error_scope pending_error;
            owner.dec_ref();
          }};
}

/// Converts None, a boolean, a 64-bit integer, a float or a string. NaN is missing.
std::optional<CellValue> convert_cell(nb::handle cell) {
  if (cell.is_none()) return CellValue();
  if (PyBool_Check(cell.ptr())) return cell.is(Py_True);
  if (PyFloat_Check(cell.ptr())) {
    const double number = PyFloat_AsDouble(cell.ptr());
    return std::isnan(number) ? CellValue() : number;
  }
  if (std::string text; PyUnicode_Check(cell.ptr()) && nb::try_cast(cell, text)) return text;
  // NumPy's integers are registered as `Integral`. So is its timedelta, which has no `__index__`.
  const bool is_integer = PyLong_Check(cell.ptr()) ||
                          (PyIndex_Check(cell.ptr()) != 0 &&
                           nb::isinstance(cell, nb::module_::import_("numbers").attr("Integral")));
  if (std::int64_t integer = 0; is_integer && nb::try_cast(cell, integer)) return integer;
  return std::nullopt;
}

/// Whether one Arrow type represents all of `cells` exactly.
bool has_common_type(std::span<const CellValue> cells) {
  constexpr std::int64_t max_exact_integer = std::int64_t{1} << 53;
  const auto get_type_index = [](const CellValue& cell) { return cell.index(); };
  const auto is_exact_number = [&](const CellValue& cell) {
    const auto* integer = std::get_if<std::int64_t>(&cell);
    return integer != nullptr ? *integer >= -max_exact_integer && *integer <= max_exact_integer
                              : std::holds_alternative<double>(cell);
  };
  auto values = cells | std::views::filter([](const CellValue& cell) {
                  return !std::holds_alternative<std::monostate>(cell);
                });
  return std::ranges::adjacent_find(values, std::not_equal_to(), get_type_index) == values.end() ||
         std::ranges::all_of(values, is_exact_number);
}

/// A source that owns its cells.
struct CellSource : Source {
  std::shared_ptr<const std::vector<CellColumn>> columns;
};

/// Copies `columns`, which maps names to lists of cells. Returns `std::nullopt` unless the lists
/// have equal lengths, and each has one type that `convert_cell` accepts.
std::optional<CellSource> make_cell_source(const nb::dict& columns) {
  const auto converted = std::make_shared<std::vector<CellColumn>>();
  converted->reserve(columns.size());
  for (const auto [name, cells] : columns) {
    CellColumn& column = converted->emplace_back();
    if (!nb::isinstance<nb::list>(cells) || !nb::try_cast(nb::str(name), column.name))
      return std::nullopt;
    for (const nb::handle cell : nb::borrow<nb::list>(cells)) {
      std::optional<CellValue> value = convert_cell(cell);
      if (!value) return std::nullopt;
      column.cells.push_back(std::move(*value));
    }
    if (column.cells.size() != converted->front().cells.size() || !has_common_type(column.cells))
      return std::nullopt;
  }
  return CellSource{Source::cells(*converted), converted};
}

}  // namespace

void define_sources(nb::module_& module) {
  const nb::class_<Source> source(module, "Source");
  module.def("make_file_source",
             [](const nb::bytes& path) { return Source::file(to_string_view(path)); });
  module.def(
      "make_text_source",
      [](const nb::bytes& text, const nb::bytes& name, std::string converted_from) {
        return Source{to_string_view(text), std::string(to_string_view(name)),
                      std::move(converted_from)};
      },
      nb::keep_alive<0, 1>());
  module.def(
      "make_arrow_source",
      [](const nb::capsule& capsule, const nb::bytes& name, std::string converted_from) {
        return Source{get_arrow_stream(capsule), std::string(to_string_view(name)),
                      std::move(converted_from)};
      },
      nb::keep_alive<0, 1>());
  module.def(
      "make_deferred_arrow_source",
      [](nb::handle open_capsule) {
        return Source::deferred_arrow([open_capsule] { return open_arrow_stream(open_capsule); });
      },
      nb::keep_alive<0, 1>());
  const nb::class_<CellSource, Source> cell_source(module, "CellSource");
  module.def("make_cell_source", make_cell_source);
}

}  // namespace gradfit::python
