#include <algorithm>
#include <array>
#include <cmath>
#include <deque>

#include "backend/cpu/cpu_backend.hpp"
#include "backend/cpu/lazy_stepper.hpp"
#include "loss/loss.hpp"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "backend/cpu/stochastic.cpp"
#include <hwy/foreach_target.h>

#include "backend/cpu/pack-inl.hpp"

HWY_BEFORE_NAMESPACE();
namespace gradfit::backend::HWY_NAMESPACE {
namespace {

#include "backend/cpu/cumulative_l1.inl"

// `DenseStepper` and `LazyStepper` have the same interface. For each row, call `compute_margin` and
// then `add_gradient`. For each batch, call `take_step` and optionally `update_average`. Finally,
// `finish` writes the state back.

/// SGD steps that update every parameter, with SIMD.
class DenseStepper {
 public:
  DenseStepper(const SgdSettings& settings, SgdState& state)
      : settings_(settings),
        state_(state),
        padded_size_(round_up(state.theta.size(), lanes)),
        theta_(state.theta),
        velocity_(state.velocity, state.theta.size()),
        average_(state.average),
        l1_applied_(state.l1_applied),
        l1_(settings.l1),
        l2_(settings.l2),
        gradient_(state.theta.size()),
        row_(state.theta.size()) {
    row_[settings.scaling->get_feature_count()] = settings.scaling->scale.back();
  }

  double compute_margin(Row row) {
    const ColumnScaling& scaling = *settings_.scaling;
    const double* shift = scaling.shift.data();
    const double* scale = scaling.scale.data();
    std::size_t entry = 0;
    if (row.values.size() < scaling.get_feature_count()) {
      std::fill_n(row_.data(), scaling.get_feature_count(), 0.0);
    } else {
      for (; entry + lanes <= row.values.size(); entry += lanes) {
        store(Mul(Sub(load(&row.values[entry]), load(shift + entry)), load(scale + entry)),
              &row_[entry]);
      }
    }
    for (; entry < row.values.size(); ++entry) {
      const std::size_t j = row.get_column(entry);
      row_[j] = (row.values[entry] - shift[j]) * scale[j];
    }
    Vec sum = Zero(tag);
    for (std::size_t j = 0; j < padded_size_; j += lanes)
      sum = MulAdd(load(&row_[j]), load(&theta_[j]), sum);
    return sum_lanes(sum);
  }

  void add_gradient(double derivative) {
    derivative_ = derivative;
    if (is_single_row_step_) return;
    for (std::size_t j = 0; j < padded_size_; j += lanes) {
      store(MulAdd(broadcast(derivative), load(&row_[j]), load(&gradient_[j])), &gradient_[j]);
    }
  }

  void take_step(double rate) {
    if (is_single_row_step_) {
      step_from_row(rate);
    } else {
      step_from_gradient(rate);
    }
    // Momentum multiplies the effective rate by 1 / (1 − momentum), so the L1 rate must match.
    state_.rate_sum += rate / (1 - settings_.momentum);
    if (settings_.l1.empty()) return;
    for (std::size_t j = 0; j < padded_size_; j += lanes) {
      const Pack before(load(&theta_[j]));
      const Pack applied(load(&l1_applied_[j]));
      const Pack after =
          apply_cumulative_l1(before, Pack(state_.rate_sum) * Pack(load(&l1_[j])), applied);
      store(after.raw, &theta_[j]);
      store((applied + (after - before)).raw, &l1_applied_[j]);
    }
  }

  /// `step_count` is the number of averaged steps, including this one.
  void update_average(double step_count) {
    for (std::size_t j = 0; j < padded_size_; j += lanes) {
      const Vec mean = load(&average_[j]);
      store(MulAdd(Sub(load(&theta_[j]), mean), broadcast(1 / step_count), mean), &average_[j]);
    }
  }

  void finish() {
    state_.theta = theta_.to_vector();
    state_.velocity = velocity_.to_vector();
    state_.average = average_.to_vector();
    state_.l1_applied = l1_applied_.to_vector();
  }

 private:
  void step_from_row(double rate) {
    for (std::size_t j = 0; j < padded_size_; j += lanes) {
      const Vec theta = load(&theta_[j]);
      const Vec shrunk = NegMulAdd(Mul(broadcast(rate), load(&l2_[j])), theta, theta);
      store(NegMulAdd(broadcast(rate * derivative_), load(&row_[j]), shrunk), &theta_[j]);
    }
  }

  void step_from_gradient(double rate) {
    const Vec momentum = broadcast(settings_.momentum);
    for (std::size_t j = 0; j < padded_size_; j += lanes) {
      const Vec theta = load(&theta_[j]);
      const Vec gradient = MulAdd(load(&l2_[j]), theta, load(&gradient_[j]));
      const Vec velocity = NegMulAdd(broadcast(rate), gradient, Mul(momentum, load(&velocity_[j])));
      store(velocity, &velocity_[j]);
      store(Add(theta, velocity), &theta_[j]);
      store(Zero(tag), &gradient_[j]);
    }
  }

  const SgdSettings& settings_;
  SgdState& state_;
  std::size_t padded_size_;
  /// If true, a step uses `row_` directly, without accumulating `gradient_`.
  bool is_single_row_step_ = settings_.batch_size == 1 && settings_.momentum == 0;
  double derivative_ = 0;
  PaddedVector theta_;
  PaddedVector velocity_;
  PaddedVector average_;
  PaddedVector l1_applied_;
  PaddedVector l1_;
  PaddedVector l2_;
  PaddedVector gradient_;
  PaddedVector row_;
};

constexpr std::array per_parameter_members{&SgdState::theta, &SgdState::velocity,
                                           &SgdState::average, &SgdState::l1_applied};

/// Returns the state of class `k`, which is updated like a single-output model.
SgdState extract_class_state(const SgdState& full_state, std::size_t k, std::size_t class_count) {
  SgdState class_state{{}, {}};
  class_state.rate_sum = full_state.rate_sum;
  for (const auto member : per_parameter_members) {
    for (std::size_t index = k; index < (full_state.*member).size(); index += class_count)
      (class_state.*member).push_back((full_state.*member)[index]);
  }
  return class_state;
}

/// The inverse of `extract_class_state`.
void store_class_state(const SgdState& class_state, std::size_t k, std::size_t class_count,
                       SgdState& full_state) {
  full_state.rate_sum = class_state.rate_sum;
  for (const auto member : per_parameter_members) {
    (full_state.*member).resize((class_state.*member).size() * class_count);
    for (std::size_t j = 0; j < (class_state.*member).size(); ++j)
      (full_state.*member)[j * class_count + k] = (class_state.*member)[j];
  }
}

/// Trains a model with one margin per row.
template <class Stepper>
class SingleOutputLearner : public Stepper {
 public:
  SingleOutputLearner(const SgdSettings& settings, SgdState& state)
      : Stepper(settings, state), loss_settings_(settings) {}

  /// Adds `row` to the batch, and returns the absolute value of its loss derivative.
  double add_row(Row row, double y, double weight, double offset) {
    const double derivative =
        loss::compute_derivative(loss_settings_.loss, y, this->compute_margin(row) + offset);
    this->add_gradient(derivative * weight);
    return std::abs(derivative);
  }

 private:
  const SgdSettings& loss_settings_;
};

/// Trains a softmax model, with one stepper per class.
template <class Stepper>
class SoftmaxLearner {
 public:
  SoftmaxLearner(const SgdSettings& settings, SgdState& state)
      : full_state_(state),
        margins_(settings.scaling->output_count),
        derivatives_(margins_.size()) {
    for (std::size_t k = 0; k < margins_.size(); ++k)
      steppers_.emplace_back(
          settings, class_states_.emplace_back(extract_class_state(state, k, margins_.size())));
  }

  double add_row(Row row, double y, double weight, double /*offset*/) {
    for (std::size_t k = 0; k < margins_.size(); ++k)
      margins_[k] = steppers_[k].compute_margin(row);
    loss::evaluate_softmax(y, margins_, derivatives_);
    for (std::size_t k = 0; k < margins_.size(); ++k)
      steppers_[k].add_gradient(derivatives_[k] * weight);
    return std::abs(derivatives_[static_cast<std::size_t>(y)]);
  }
  void take_step(double rate) {
    for (Stepper& stepper : steppers_) stepper.take_step(rate);
  }
  void update_average(double step_count) {
    for (Stepper& stepper : steppers_) stepper.update_average(step_count);
  }
  void finish() {
    for (std::size_t k = 0; k < margins_.size(); ++k) {
      steppers_[k].finish();
      store_class_state(class_states_[k], k, margins_.size(), full_state_);
    }
  }

 private:
  SgdState& full_state_;
  std::deque<SgdState> class_states_;
  std::deque<Stepper> steppers_;
  std::vector<double> margins_;
  std::vector<double> derivatives_;
};

/// Runs SGD over the rows in `order`, and stops early if it diverges.
template <class Learner>
void run_learner(const Data& data, std::span<const std::size_t> order, const SgdSettings& settings,
                 SgdState& state) {
  constexpr std::size_t prefetch_distance = 16;  // In rows; hides the memory latency.
  const ColumnScaling& scaling = *settings.scaling;
  Learner learner(settings, state);
  RowReader reader(data.x);
  for (std::size_t first = 0; first < order.size() && !state.has_diverged;) {
    const std::size_t batch_row_count = std::min(settings.batch_size, order.size() - first);
    const double weight_factor = scaling.weight_scale / static_cast<double>(batch_row_count);
    for (const std::size_t last = first + batch_row_count; first < last; ++first) {
      if (first + prefetch_distance < order.size()) {
        reader.prefetch(order[first + prefetch_distance]);
        __builtin_prefetch(&data.y[order[first + prefetch_distance]]);
      }
      const std::size_t index = order[first];
      const double derivative =
          learner.add_row(reader[index], data.y[index] - scaling.target_shift,
                          get_weight(data, index) * weight_factor, get_offset(data, index));
      state.has_diverged |= !(derivative <= settings.max_derivative);
    }
    // A partial batch takes a proportionally shorter step. Otherwise a single remaining row could
    // undo an epoch's progress.
    const double batch_fraction =
        static_cast<double>(batch_row_count) / static_cast<double>(settings.batch_size);
    learner.take_step(batch_fraction * settings.schedule.compute_rate(state.step_count++));
    if (settings.first_averaged_step > 0 && state.step_count >= settings.first_averaged_step) {
      learner.update_average(
          static_cast<double>(state.step_count - settings.first_averaged_step + 1));
    }
  }
  learner.finish();
}

template <class Stepper>
void run_with_stepper(const Data& data, std::span<const std::size_t> order,
                      const SgdSettings& settings, SgdState& state) {
  if (settings.scaling->output_count > 1)
    return run_learner<SoftmaxLearner<Stepper>>(data, order, settings, state);
  run_learner<SingleOutputLearner<Stepper>>(data, order, settings, state);
}

}  // namespace

void take_steps(const Data& data, std::span<const std::size_t> order, const SgdSettings& settings,
                SgdState& state) {
  if (settings.first_averaged_step > 0) state.average.resize(state.theta.size());
  if (!settings.l1.empty()) state.l1_applied.resize(state.theta.size());
  if (settings.can_update_lazily(data.x))
    return run_with_stepper<LazyStepper>(data, order, settings, state);
  run_with_stepper<DenseStepper>(data, order, settings, state);
}

}  // namespace gradfit::backend::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace gradfit::backend {

HWY_EXPORT(take_steps);

void CpuBackend::run_sgd_steps(const Data& data, std::span<const std::size_t> order,
                               const SgdSettings& settings, SgdState& state) const {
  HWY_DYNAMIC_DISPATCH(take_steps)(data, order, settings, state);
}

}  // namespace gradfit::backend
#endif
