#include <algorithm>
#include <array>
#include <cmath>
#include <optional>

#include "backend/cpu/coded_tiles.hpp"
#include "backend/cpu/column_search.hpp"
#include "backend/cpu/tiles.hpp"

namespace gradfit::backend {
namespace {

/// Kernels for sparse rows with one output. They are scalar because the time is dominated by cache
/// misses on the coefficients, which SIMD gathers do not reduce.
template <class Storage, bool IsShifted>
class SparseTiles final : public TileKernels {
 public:
  SparseTiles(const Storage& storage, std::span<const double> shift)
      : storage_(storage), shift_(shift) {}

  // With tens of entries per row, a tile then stays in L1 between operations.
  [[nodiscard]] std::size_t get_rows_per_tile() const override { return 32; }
  void select_rows(RowRange rows) override { tile_ = rows; }
  bool select_columns(RowRange columns) override {
    columns_ = columns;
    return true;
  }

  void compute_dot_products(const double* coefficients, double* out) override {
    reduce_rows(out, [=](double x, std::size_t j) { return x * coefficients[j]; });
  }

  void compute_squared_norms(const double* scale, double* out) override {
    reduce_rows(out, [=](double x, std::size_t j) { return square(x * scale[j]); });
  }

  void add_rows(const double* factors, double* sums) override {
    for_each_entry(factors, [=](double x, std::size_t j, double factor) { sums[j] += factor * x; });
  }

  void add_squares(const double* factors, const double* scale, double* sums) override {
    for_each_entry(factors, [=](double x, std::size_t j, double factor) {
      const double z = x * scale[j];
      sums[j] += factor * z * z;
    });
  }

 private:
  static double square(double value) { return value * value; }

  [[nodiscard]] std::size_t get_row_start(std::size_t row) const {
    return storage_.row_starts[row];
  }
  [[nodiscard]] std::size_t get_column(std::size_t entry) const { return storage_.columns[entry]; }
  [[nodiscard]] double get_value(std::size_t entry) const {
    const double stored = storage_.values[entry];
    return IsShifted ? stored - shift_[get_column(entry)] : stored;
  }

  /// The hardware prefetcher stops while other operations reread a tile, so prefetch explicitly.
  void prefetch_entries(std::size_t entry) const {
    constexpr std::ptrdiff_t prefetch_distance = 512;  // Entries.
    prefetch(storage_.values + entry, prefetch_distance * sizeof(*storage_.values));
    prefetch(storage_.columns + entry, prefetch_distance * sizeof(*storage_.columns));
  }

  /// Writes each row's sum of `compute_term(value, column)` to `out`.
  template <class Term>
  void reduce_rows(double* out, const Term& compute_term) const {
    for (std::size_t row = tile_.first; row < tile_.last; ++row) {
      std::array<double, 4> sums{};  // Independent sums hide the latency of an addition.
      const std::size_t last = get_row_start(row + 1);
      std::size_t entry = get_row_start(row);
      for (; entry + sums.size() <= last; entry += sums.size()) {
        prefetch_entries(entry);
        for (std::size_t k = 0; k < sums.size(); ++k) {
          sums[k] += compute_term(get_value(entry + k), get_column(entry + k));
        }
      }
      for (; entry < last; ++entry) sums[0] += compute_term(get_value(entry), get_column(entry));
      out[row - tile_.first] = (sums[0] + sums[1]) + (sums[2] + sums[3]);
    }
  }

  /// Calls `update(value, column, row factor)` for each entry of the tile in the selected columns.
  template <class Update>
  void for_each_entry(const double* factors, const Update& update) const {
    for (std::size_t row = tile_.first; row < tile_.last; ++row) {
      const double factor = factors[row - tile_.first];
      const std::size_t last = get_row_start(row + 1);
      std::size_t entry = get_row_start(row);
      if (!columns_) {
        for (; entry < last; ++entry) update(get_value(entry), get_column(entry), factor);
        continue;
      }
      entry += count_columns_below(storage_.columns + entry, last - entry, columns_->first);
      for (; entry < last && get_column(entry) < columns_->last; ++entry)
        update(get_value(entry), get_column(entry), factor);
    }
  }

  Storage storage_;
  std::span<const double> shift_;
  RowRange tile_;
  std::optional<RowRange> columns_;  ///< Empty for all.
};

}  // namespace

std::unique_ptr<TileKernels> make_sparse_tiles(const Matrix& x, std::span<const double> shift) {
  if (std::holds_alternative<CodedStorage>(x.storage)) return make_coded_tiles(x, shift);
  const bool is_shifted = !shift.empty();
  const auto make_for_storage =
      [&]<class Storage>(const Storage& storage) -> std::unique_ptr<TileKernels> {
    if constexpr (requires { storage.row_starts; }) {
      if (is_shifted) return std::make_unique<SparseTiles<Storage, true>>(storage, shift);
      return std::make_unique<SparseTiles<Storage, false>>(storage, shift);
    }
    return nullptr;
  };
  return std::visit(make_for_storage, x.storage);
}

}  // namespace gradfit::backend
