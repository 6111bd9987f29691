// Hashed features leave most columns empty. An estimator that is resumed on each batch passes only
// the columns seen so far to the library, so that the others cost no time or memory.

#include <algorithm>
#include <array>
#include <cmath>
#include <numeric>

#include "support.hpp"

namespace gradfit::python {
namespace {

using namespace nb::literals;

using ColumnIndices = ArrayView<std::int32_t>;

/// The sparse matrix `x`, restricted to the columns that have a stored value, are listed in
/// `previous_columns`, or have a nonzero coefficient. It refers to the values of `x`.
class UsedColumns : public Matrix {
 public:
  UsedColumns(const Matrix& x, const ColumnIndices& previous_columns,
              const DoubleArrayView& coefficients)
      : Matrix(x) {
    std::vector<std::uint8_t> is_used(x.columns);
    for (const std::int32_t j : std::span(previous_columns.data(), previous_columns.size()))
      is_used.at(j) = 1;
    for (std::size_t first = 0; first + x.columns <= coefficients.size(); first += x.columns) {
      const double* row = coefficients.data() + first;
      for (std::size_t j = 0; j < x.columns; ++j) is_used[j] |= row[j] != 0 ? 1 : 0;
    }
    std::visit([&](auto& view) { renumber_columns(x, view, is_used); }, storage);
    columns = column_indices.size();
  }

  std::vector<std::int32_t> column_indices;  ///< The index in `x` of each column, ascending.

 private:
  template <class OtherStorage>
  void renumber_columns(const Matrix& /*x*/, OtherStorage& /*view*/,
                        std::vector<std::uint8_t>& /*is_used*/) {
    throw Error("selecting the used columns requires a sparse matrix");
  }

  /// Marks the stored columns in `is_used`, and gives `view` indices into the used columns.
  template <class Value, class Index>
  void renumber_columns(const Matrix& x, CsrStorage<Value, Index>& view,
                        std::vector<std::uint8_t>& is_used) {
    const std::span<const Index> original_indices(view.columns, view.row_starts[rows]);
    bool is_valid = true;
    for (std::size_t entry = 0; entry < original_indices.size() && is_valid; ++entry) {
      is_valid = static_cast<std::size_t>(original_indices[entry]) < x.columns &&
                 std::isfinite(view.values[entry]);
      if (is_valid) is_used[original_indices[entry]] = 1;
    }
    if (!is_valid) throw_invalid_entry(x);
    is_used[0] = 1;  // A model needs at least one feature.

    const auto new_indices = std::make_unique_for_overwrite<std::int32_t[]>(x.columns);
    column_indices.resize(std::accumulate(is_used.begin(), is_used.end(), 1U));
    std::int32_t used_count = 0;
    for (std::size_t j = 0; j < x.columns; ++j) {
      // Written unconditionally, since a branch would often be mispredicted.
      column_indices[used_count] = static_cast<std::int32_t>(j);
      new_indices[j] = used_count;
      used_count += is_used[j];
    }
    column_indices.pop_back();
    const std::shared_ptr<Index[]> entry_columns =
        std::make_unique_for_overwrite<Index[]>(original_indices.size());
    for (std::size_t entry = 0; entry < original_indices.size(); ++entry)
      entry_columns[entry] = new_indices[original_indices[entry]];
    view.columns = entry_columns.get();
    entry_columns_ = entry_columns;
  }

  /// Throws the library's error for the invalid entry of `x`, which has the original column index.
  [[noreturn]] static void throw_invalid_entry(const Matrix& x) {
    const std::vector<double> zeros(x.columns);
    margins_of(x, std::array{EquationView{zeros}});
    throw Error("the sparse matrix has invalid entries outside its rows; rebuild it");
  }

  std::shared_ptr<const void> entry_columns_;
};

/// Extends `checkpoint` from the columns `from` to their superset `to`. Both are in ascending
/// order. The added columns have had only zeros so far.
Checkpoint widen_checkpoint(const Checkpoint& checkpoint, const ColumnIndices& from,
                            const ColumnIndices& to) {
  std::vector<std::int32_t> new_indices(from.size() + 1);
  for (std::size_t k = 0, j = 0; j < to.size() && k < from.size(); ++j) {
    new_indices[k] = static_cast<std::int32_t>(j);
    k += to(j) == from(k) ? 1 : 0;
  }
  // Each vector has one additional entry: the intercept first, or the target last.
  new_indices.back() = static_cast<std::int32_t>(to.size());
  const auto scatter = [&](const std::vector<double>& values, std::size_t offset) {
    if (values.size() != new_indices.size()) return values;
    std::vector<double> result(to.size() + 1);
    std::copy_n(values.begin(), offset, result.begin());
    for (std::size_t k = offset; k < values.size(); ++k)
      result[offset + new_indices[k - offset]] = values[k];
    return result;
  };
  return {checkpoint.steps,           scatter(checkpoint.last, 1), checkpoint.rows,
          checkpoint.weight,          scatter(checkpoint.mean, 0), scatter(checkpoint.deviation, 0),
          scatter(checkpoint.low, 0), scatter(checkpoint.high, 0), checkpoint.largest_row};
}

}  // namespace

void define_used_columns(nb::module_& module) {
  nb::class_<UsedColumns, Matrix>(module, "UsedColumns")
      .def(nb::init<const Matrix&, const ColumnIndices&, const DoubleArrayView&>(), "x"_a,
           "previous_columns"_a, "coefficients"_a, nb::keep_alive<1, 2>())
      .def_prop_ro(
          "column_indices", [](const UsedColumns& self) { return to_array(self.column_indices); },
          nb::rv_policy::automatic);
  module.def("widen_checkpoint", widen_checkpoint);
}

}  // namespace gradfit::python
