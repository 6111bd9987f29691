#include "reduction/kernels/backend.hpp"

#include <algorithm>

#include "reduction/batch.hpp"

namespace gradfit {

RowDerivatives::RowDerivatives(const Backend& backend, const Data& data,
                               const EvaluationPoint& point, std::size_t rows_per_tile)
    : data(data),
      point(point),
      output_count(point.scaling->output_count),
      stride(rows_per_tile),
      derivatives(backend.allocate_row_values(output_count * stride)),
      curvatures(backend.allocate_row_values(derivatives.size)),
      probabilities(backend.allocate_row_values(output_count > 1 ? derivatives.size : 0)),
      distances(backend.allocate_row_values(point.damping > 0 ? probabilities.size : 0)),
      derivative_sums(output_count),
      curvature_sums(output_count) {}

void ColumnSums::merge(const ColumnSums& other) {
  add_elementwise(stored_weight, other.stored_weight);
  for (std::size_t j = 0; j < columns.size(); ++j) {
    ColumnSum& column = columns[j];
    const ColumnSum& part = other.columns[j];
    column = {column.sum + part.sum, column.sum_of_squares + part.sum_of_squares,
              std::max(column.max_abs_deviation, part.max_abs_deviation),
              column.stored_row_count + part.stored_row_count};
  }
}

}  // namespace gradfit
