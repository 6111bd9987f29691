#include "solver/first_order/run_log.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <utility>

#include "core/diagnostic.hpp"
#include "gradfit/error.hpp"

namespace gradfit::solver {

bool PlateauDetector::detect_plateau(double loss) {
  unimproved_count_ =
      loss < best_loss_ - tolerance_.get_threshold(loss) ? 0 : unimproved_count_ + 1;
  best_loss_ = std::min(best_loss_, loss);
  if (unimproved_count_ < epoch_count_) return false;
  unimproved_count_ = 0;
  has_improved_between_plateaus_ =
      best_loss_ <
      std::exchange(best_loss_at_last_plateau_, best_loss_) - tolerance_.get_threshold(best_loss_);
  return true;
}

void RunLog::enable_early_stopping(PlateauDetector detector, HeldOutLoss held_out_loss) {
  plateau_detector_ = detector;
  held_out_loss_ = std::move(held_out_loss);
}

bool RunLog::record_epoch(const Vector& theta, double objective) {
  report.loss_history.push_back(objective);
  report.objective = objective;
  ++report.iterations;
  if (monitor_.progress)
    monitor_.progress({Progress::Stage::fitting, report.iterations, objective});
  // A pass polls for interrupts itself, and a step without a pass is far faster than polling.
  constexpr std::int64_t steps_per_check = 256;
  if (report.iterations % steps_per_check == 0 && monitor_.interrupted && monitor_.interrupted())
    throw Interrupted();
  if (!plateau_detector_) return false;
  if (!held_out_loss_) return plateau_detector_->detect_plateau(objective);

  const double loss = report.validation_history.emplace_back(held_out_loss_(theta));
  if (loss < plateau_detector_->get_best_loss()) best_point_ = {theta, objective, {}};
  return plateau_detector_->detect_plateau(loss);
}

Vector RunLog::finish_completed(bool stopped_early, const Vector& last) {
  report.status = Status::completed;
  report.stopped_early = stopped_early;
  if (best_point_.theta.size() == 0) return last;
  report.objective = best_point_.value;
  return best_point_.theta;
}

Vector RunLog::finish_diverged(double rate, double stable_rate, const Vector& last) {
  report.status = Status::diverged;
  if (!(stable_rate > 0) || !std::isfinite(stable_rate)) {
    set_message(report, explain_no_stable_rate());
    return last;
  }
  // Three significant digits, rounded down so that the displayed rate is itself stable.
  const double last_digit_unit = std::pow(10, std::floor(std::log10(stable_rate)) - 2);
  report.stable_rate = std::floor(stable_rate / last_digit_unit) * last_digit_unit;
  report.message = fmt::format(
      "the learning rate {:g} makes the loss grow; the largest stable rate is {:.3g}. Use a "
      "smaller rate, or omit it to have one chosen automatically",
      rate, *report.stable_rate);
  return last;
}

}  // namespace gradfit::solver
