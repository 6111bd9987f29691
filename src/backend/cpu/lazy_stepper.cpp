#include "backend/cpu/lazy_stepper.hpp"

#include <algorithm>
#include <cmath>
#include <limits>
#include <utility>

#include "loss/loss.hpp"

namespace gradfit::backend {
namespace {

#include "backend/cpu/cumulative_l1.inl"

}  // namespace

LazyStepper::LazyStepper(const SgdSettings& settings, SgdState& state)
    : settings_(settings), scaling_(*settings.scaling), state_(state) {
  double min_l2 = std::numeric_limits<double>::infinity();
  for (std::size_t j = 0; j < scaling_.get_feature_count(); ++j) {
    if (scaling_.scale[j] != 0) min_l2 = std::min(min_l2, settings.l2[j]);
  }
  shared_l2_ = std::isinf(min_l2) ? 0 : min_l2;
  columns_.reserve(scaling_.get_feature_count());
  for (std::size_t j = 0; j < scaling_.get_feature_count(); ++j) {
    columns_.push_back({state.theta[j], scaling_.scale[j],
                        std::max(0.0, settings.l2[j] - shared_l2_), state.rate_sum});
    has_extra_l2_ |= columns_.back().extra_l2 > 0;
    has_shifts_ |= scaling_.shift[j] != 0;
  }
  if (settings.first_averaged_step > 0) {
    last_factor_sums_.resize(scaling_.get_feature_count());
    coefficient_sums_.resize(scaling_.get_column_count());
  }
}

inline void LazyStepper::update_coefficient_sum(std::size_t j) {
  coefficient_sums_[j] += columns_[j].unscaled_coefficient *
                          (factor_sum_ - std::exchange(last_factor_sums_[j], factor_sum_));
}

inline void LazyStepper::apply_pending_updates(std::size_t j) {
  Column& column = columns_[j];
  if (!coefficient_sums_.empty()) update_coefficient_sum(j);
  if (has_extra_l2_) {
    // One implicit step replaces all skipped steps. It is stable for any rate, and exact as the
    // rates tend to 0.
    const double pending_rate_sum =
        state_.rate_sum - std::exchange(column.last_rate_sum, state_.rate_sum);
    column.unscaled_coefficient /= 1 + column.extra_l2 * pending_rate_sum;
  }
  if (settings_.l1.empty()) return;
  const double before = factor_ * column.unscaled_coefficient;
  const double after =
      apply_cumulative_l1(before, state_.rate_sum * settings_.l1[j], state_.l1_applied[j]);
  state_.l1_applied[j] += after - before;
  column.unscaled_coefficient = after / factor_;
}

double LazyStepper::compute_margin(Row row) {
  pending_entry_count_ = row.values.size();
  if (gradient_.size() < entry_count_ + pending_entry_count_)
    gradient_.resize(2 * (entry_count_ + pending_entry_count_));
  Entry* entries = gradient_.data() + entry_count_;
  // Prefetch all columns first, so that their cache misses overlap.
  for (std::size_t k = 0; k < row.values.size(); ++k)
    __builtin_prefetch(&columns_[row.get_column(k)]);
  double sum = 0;
  for (std::size_t k = 0; k < row.values.size(); ++k) {
    const std::size_t j = row.get_column(k);
    apply_pending_updates(j);
    const double value =
        (row.values[k] - (has_shifts_ ? scaling_.shift[j] : 0)) * columns_[j].scale;
    entries[k] = {j, value};
    sum += value * columns_[j].unscaled_coefficient;
  }
  return factor_ * sum + state_.theta.back() * scaling_.scale.back();
}

void LazyStepper::add_gradient(double derivative) {
  if (derivative == 0) return;
  for (Entry& entry : std::span(gradient_).subspan(entry_count_, pending_entry_count_))
    entry.value *= derivative;
  entry_count_ += pending_entry_count_;
  intercept_gradient_ += derivative * scaling_.scale.back();
}

void LazyStepper::take_step(double rate) {
  // Keeps the unscaled coefficients far from overflow, and twelve digits in differences of
  // `factor_sum_`.
  constexpr double min_factor = 1e-4;
  factor_ *= 1 - rate * shared_l2_;
  if (std::abs(factor_) < min_factor) apply_factor();
  const double unscaled_rate = rate / factor_;
  const auto batch = std::span(gradient_).first(std::exchange(entry_count_, 0));
  for (const Entry& entry : batch)
    columns_[entry.column].unscaled_coefficient -= unscaled_rate * entry.value;
  state_.theta.back() -= rate * std::exchange(intercept_gradient_, 0);
  state_.rate_sum += rate;
  if (settings_.l1.empty()) return;
  for (const Entry& entry : batch) apply_pending_updates(entry.column);
}

void LazyStepper::update_average(double step_count) {
  factor_sum_ += factor_;
  coefficient_sums_.back() += state_.theta.back();
  averaged_step_count_ += 1;
  total_averaged_step_count_ = step_count;
}

void LazyStepper::apply_factor() {
  for (std::size_t j = 0; j < columns_.size(); ++j) {
    if (!coefficient_sums_.empty()) update_coefficient_sum(j);
    columns_[j].unscaled_coefficient *= factor_;
  }
  factor_ = 1;
  factor_sum_ = 0;
  std::fill(last_factor_sums_.begin(), last_factor_sums_.end(), 0.0);
}

void LazyStepper::finish() {
  for (std::size_t j = 0; j < columns_.size(); ++j) {
    apply_pending_updates(j);
    state_.theta[j] = factor_ * columns_[j].unscaled_coefficient;
  }
  for (std::size_t j = 0; j < coefficient_sums_.size() && averaged_step_count_ > 0; ++j) {
    state_.average[j] += (coefficient_sums_[j] - averaged_step_count_ * state_.average[j]) /
                         total_averaged_step_count_;
  }
}

}  // namespace gradfit::backend
