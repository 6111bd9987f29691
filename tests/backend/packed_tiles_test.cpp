// Compares the dense kernels for many outputs with naive loops, in both precisions.

#include <gtest/gtest.h>
#include <hwy/targets.h>

#include <array>
#include <cmath>

#include "backend/cpu/cpu_backend.hpp"
#include "core/random.hpp"
#include "reduction/kernels/layout.hpp"
#include "support/rows.hpp"

namespace gradfit::test {
namespace {

/// Random operands, and the result of each kernel on them. The columns have an offset that single
/// precision resolves only after the shift.
struct PackedTileCase {
  PackedTileCase(std::size_t row_count, std::size_t column_count, std::size_t output_count)
      : output_count(output_count),
        rows{column_count, {}, std::vector<double>(row_count)},
        shift(column_count, 4096),
        layout(rows.data().x, output_count),
        scale(column_count),
        coefficients(layout.size()),
        margins(row_count * output_count),
        squared_norms(row_count),
        sums(layout.size()),
        squares(layout.size()) {
    Random random(row_count);
    for (std::size_t j = 0; j < column_count; ++j) {
      scale[j] = 0.5 + random.draw_uniform();
      for (std::size_t k = 0; k < output_count; ++k)
        coefficients[layout.get_index(j, k)] = random.draw_normal();
    }
    for (std::size_t i = 0; i < row_count; ++i) {
      for (std::size_t k = 0; k < output_count; ++k) factors.push_back(random.draw_normal());
      for (std::size_t j = 0; j < column_count; ++j) {
        const double x = std::round(64 * random.draw_normal()) / 64;
        rows.x.push_back(shift[j] + x);
        squared_norms[i] += x * scale[j] * x * scale[j];
        for (std::size_t k = 0; k < output_count; ++k) {
          const std::size_t index = layout.get_index(j, k);
          margins[i * output_count + k] += x * coefficients[index];
          sums[index] += factors[i * output_count + k] * x;
          squares[index] += factors[i * output_count + k] * x * scale[j] * x * scale[j];
        }
      }
    }
  }

  void check_kernels(TileKernels& kernels, double max_error) const {
    const std::size_t stride = kernels.get_rows_per_tile();
    std::vector<double> actual_margins;
    std::vector<double> actual_norms;
    PaddedVector actual_sums(layout.size());
    PaddedVector actual_squares(layout.size());
    for_each_tile(kernels, {0, rows.size()}, nullptr, [&](RowRange tile) {
      PaddedVector values(output_count * stride);
      PaddedVector tile_factors(values.size());
      kernels.compute_dot_products(coefficients.data(), values.data());
      for (std::size_t i = 0; i < tile.size(); ++i) {
        for (std::size_t k = 0; k < output_count; ++k) {
          actual_margins.push_back(values[k * stride + i]);
          tile_factors[k * stride + i] = factors[(tile.first + i) * output_count + k];
        }
      }
      kernels.compute_squared_norms(scale.data(), values.data());
      actual_norms.insert(actual_norms.end(), values.data(), values.data() + tile.size());
      kernels.add_rows(tile_factors.data(), actual_sums.data());
      kernels.add_squares(tile_factors.data(), scale.data(), actual_squares.data());
    });
    EXPECT_LT(compute_max_difference(actual_margins, margins), max_error);
    EXPECT_LT(compute_max_difference(actual_norms, squared_norms), max_error);
    EXPECT_LT(compute_max_difference(actual_sums.to_vector(), sums), max_error);
    EXPECT_LT(compute_max_difference(actual_squares.to_vector(), squares), max_error);
  }

  std::size_t output_count;
  TestRows rows;
  std::vector<double> shift;
  Layout layout;
  PaddedVector scale;
  PaddedVector coefficients;
  std::vector<double> factors;
  std::vector<double> margins;
  std::vector<double> squared_norms;
  std::vector<double> sums;
  std::vector<double> squares;
};

TEST(PackedTiles, MatchNaiveLoopsOnEachInstructionSet) {
  // The shapes end inside vectors, blocks, bands and tiles.
  for (const auto& [row_count, column_count, output_count] :
       {std::array<std::size_t, 3>{1, 1, 10}, {101, 17, 11}, {53, 267, 14}, {205, 33, 67}}) {
    const PackedTileCase expected(row_count, column_count, output_count);
    for (const std::string& storage : get_storage_names()) {
      const StoredRows stored = store_rows(expected.rows, storage);
      if (stored.data.x.is_sparse()) continue;
      for (const std::int64_t target : hwy::SupportedAndGeneratedTargets()) {
        hwy::SetSupportedTargetsForTest(target);
        for (const bool is_single_precision : {false, true}) {
          SCOPED_TRACE(testing::Message() << storage << ' ' << row_count << ' '
                                          << hwy::TargetName(target) << ' ' << is_single_precision);
          expected.check_kernels(
              *get_cpu_backend().make_tile_kernels(stored.data.x, expected.shift, output_count,
                                                   is_single_precision),
              is_single_precision ? 3e-4 : 1e-11);
        }
      }
      hwy::SetSupportedTargetsForTest(0);
    }
  }
}

}  // namespace
}  // namespace gradfit::test
