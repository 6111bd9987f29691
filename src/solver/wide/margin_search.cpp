#include "solver/wide/margin_search.hpp"

#include <algorithm>
#include <cmath>

#include "loss/loss.hpp"

namespace gradfit::solver {
namespace {

/// Returns the range `rows` of `values`.
template <class Values>
auto slice_vector(Values& values, RowRange rows) {
  return values.segment(static_cast<Index>(rows.first), static_cast<Index>(rows.size()));
}

}  // namespace

void MarginSearch::Sums::merge(const Sums& other) {
  loss += other.loss;
  derivative += other.derivative;
  curvature += other.curvature;
  slope += other.slope;
  first_moment += other.first_moment;
  second_moment += other.second_moment;
}

MarginSearch::MarginSearch(Dataset& dataset, const BlockedMatrix& matrix, const ObjectiveSpec& spec)
    : backend_(dataset.get_backend()),
      thread_pool_(dataset.get_thread_pool()),
      data_(dataset.get_resident_rows().value()),
      matrix_(matrix),
      spec_(spec),
      margins_(Vector::Zero(static_cast<Index>(data_.x.rows))),
      direction_margins_(margins_),
      derivatives_(margins_.size()),
      curvatures_(margins_.size()) {
  scaling_.weight_scale = 1 / dataset.get_shape().total_weight;
  if (spec.has_intercept && loss::get_traits(spec.loss).is_residual_based)
    scaling_.target_shift = dataset.get_target_summary().approximate_median;
  evaluate_rows();
  // With any penalty on the direction of 0, only the intercept moves.
  if (spec.has_intercept) run_newton({.curvature = 1});
}

double MarginSearch::minimize_along(const double* direction, const PenaltyOnLine& penalty) {
  const Sums sums = thread_pool_.map_reduce(matrix_.get_row_block_count(), [&](std::size_t block) {
    const RowRange rows = matrix_.get_rows(block);
    slice_vector(margins_, rows) += length_ * slice_vector(direction_margins_, rows);
    matrix_.multiply(block, direction, direction_margins_.data() + rows.first);
    return sum_direction(rows);
  });
  sums_ = {sums_.loss, sums_.derivative,  sums_.curvature,
           sums.slope, sums.first_moment, sums.second_moment};
  length_ = 0;
  run_newton(penalty);
  return length_;
}

void MarginSearch::run_newton(const PenaltyOnLine& penalty) {
  // A length that is off by 1% keeps the directions nearly conjugate.
  constexpr double relative_tolerance = 1e-4;
  constexpr int max_evaluation_count = 30;           // Enough to halve a step that is far too long.
  constexpr double relative_rounding_error = 1e-13;  // Of a long sum.
  const auto compute_value = [&] {
    return sums_.loss + penalty.value + length_ * (penalty.slope + length_ * penalty.curvature / 2);
  };
  double min_decrement = 0;
  for (int evaluation_count = 0; evaluation_count < max_evaluation_count;) {
    // Centering the direction's margins decouples it from the intercept.
    const double mean = spec_.has_intercept ? sums_.first_moment / sums_.curvature : 0;
    const double centered_step = spec_.has_intercept ? -sums_.derivative / sums_.curvature : 0;
    const double slope =
        sums_.slope - mean * sums_.derivative + penalty.slope + length_ * penalty.curvature;
    const double step = -slope / (std::max(0.0, sums_.second_moment - mean * sums_.first_moment) +
                                  penalty.curvature);
    const double decrement = -step * slope - centered_step * sums_.derivative;
    if (!(decrement > min_decrement)) return;
    if (evaluation_count == 0) min_decrement = relative_tolerance * decrement;

    const double max_value = compute_value() * (1 + relative_rounding_error);
    const double start_length = length_;
    const double start_intercept = intercept_;
    double fraction = 1;
    do {
      length_ = start_length + fraction * step;
      intercept_ = start_intercept + fraction * (centered_step - mean * step);
      evaluate_rows();
      fraction /= 2;
    } while (++evaluation_count < max_evaluation_count && !(compute_value() <= max_value));
  }
}

void MarginSearch::evaluate_rows() {
  constexpr std::size_t rows_per_tile = 512;  // Keeps the per-row arrays in L1.
  constexpr double cycles_per_row = 16;
  const EvaluationPoint point{spec_.loss, &scaling_};
  const RowPartition chunks(data_.x.rows, cycles_per_row * static_cast<double>(data_.x.rows));
  sums_ = thread_pool_.map_reduce(chunks.get_chunk_count(), [&](std::size_t chunk) {
    const RowRange rows = chunks[chunk];
    RowDerivatives terms(backend_, data_, point, rows_per_tile);
    const BackendArray margins = backend_.allocate_zeros(rows_per_tile);
    Vector host_margins(rows_per_tile);
    Sums sums;
    for (std::size_t first = rows.first; first < rows.last; first += rows_per_tile) {
      const RowRange tile{first, std::min(rows.last, first + rows_per_tile)};
      slice_vector(host_margins, {0, tile.size()}) =
          slice_vector(margins_, tile) + length_ * slice_vector(direction_margins_, tile);
      backend_.copy(host_margins.data(), tile.size(), margins.data());
      backend_.evaluate_loss(tile, margins.data(), &intercept_, terms);
      backend_.copy(terms.derivatives.data(), tile.size(), derivatives_.data() + first);
      backend_.copy(terms.curvatures.data(), tile.size(), curvatures_.data() + first);
      sums.merge(sum_direction(tile));
    }
    sums.merge({terms.loss, terms.derivative_sums[0], terms.curvature_sums[0]});
    return sums;
  });
}

MarginSearch::Sums MarginSearch::sum_direction(RowRange rows) const {
  const auto margins = slice_vector(direction_margins_, rows);
  const auto curvatures = slice_vector(curvatures_, rows);
  return {.slope = slice_vector(derivatives_, rows).dot(margins),
          .first_moment = curvatures.dot(margins),
          .second_moment = curvatures.cwiseProduct(margins).dot(margins)};
}

}  // namespace gradfit::solver
