#pragma once

#include <cmath>
#include <cstdint>
#include <functional>
#include <optional>

#include "core/diagnostic.hpp"
#include "core/path_recorder.hpp"
#include "gradfit/report.hpp"
#include "solver/function.hpp"

namespace gradfit::solver {

constexpr std::int64_t default_plateau_epoch_count = 5;  // As in scikit-learn.

inline Diagnostic explain_no_stable_rate() {
  return make_diagnostic(
      "no learning rate is stable for these columns in their original units; add "
      "@standardize(true)");
}

/// The minimum change of the loss that counts as progress. Unless the user sets it, it is relative
/// to the loss, so that it does not depend on the target's units.
struct Tolerance {
  std::optional<double> user_value;
  double relative = 0;
  double absolute = 0;

  [[nodiscard]] double get_threshold(double loss) const {
    return user_value.value_or(relative * std::abs(loss) + absolute);
  }
};

/// Detects `epoch_count` consecutive epochs in which the best loss did not improve by the
/// tolerance.
class PlateauDetector {
 public:
  PlateauDetector(std::int64_t epoch_count, Tolerance tolerance)
      : epoch_count_(epoch_count), tolerance_(tolerance) {}

  /// Records one epoch's `loss`. Returns true at a plateau, and then restarts the count.
  bool detect_plateau(double loss);
  [[nodiscard]] double get_best_loss() const { return best_loss_; }
  /// Whether the best loss improved by the tolerance between the last two plateaus.
  [[nodiscard]] bool has_improved_between_plateaus() const {
    return has_improved_between_plateaus_;
  }

 private:
  std::int64_t epoch_count_;
  Tolerance tolerance_;
  double best_loss_ = infinity;
  std::int64_t unimproved_count_ = 0;
  double best_loss_at_last_plateau_ = best_loss_;
  bool has_improved_between_plateaus_ = true;
};

/// The bookkeeping of a first-order method after each step or epoch: loss history, progress
/// callback and early stopping.
class RunLog {
 public:
  using HeldOutLoss = std::function<double(const Vector&)>;

  /// `recorder` may be null.
  RunLog(const Monitor& monitor, PathRecorder* recorder)
      : path_recorder(recorder), monitor_(monitor) {}

  /// `detector` monitors `held_out_loss` if it is set, and otherwise the objective.
  void enable_early_stopping(PlateauDetector detector, HeldOutLoss held_out_loss = {});
  /// Passes the iterate to the path recorder, which may skip it unless `must_keep` is set. The
  /// first and last iterates must be kept.
  void record_iterate(std::int64_t step, const Vector& theta, double objective,
                      bool must_keep) const {
    if (path_recorder == nullptr) return;
    if (must_keep) return path_recorder->record(step, as_span(theta), objective);
    path_recorder->record_if_due(step, as_span(theta), objective);
  }
  /// Appends to the loss history and reports progress. Returns whether a plateau was detected.
  bool record_epoch(const Vector& theta, double objective);
  [[nodiscard]] bool has_improved_between_plateaus() const {
    return plateau_detector_ && plateau_detector_->has_improved_between_plateaus();
  }
  /// Sets the status to `completed`. Returns the parameters with the best held-out loss if that is
  /// monitored, and otherwise `last`.
  Vector finish_completed(bool stopped_early, const Vector& last);
  /// Sets the status to `diverged`, with a message that names `rate` and `stable_rate`. Returns
  /// `last`.
  Vector finish_diverged(double rate, double stable_rate, const Vector& last);

  Report report;
  PathRecorder* path_recorder;

 private:
  const Monitor& monitor_;
  std::optional<PlateauDetector> plateau_detector_;
  HeldOutLoss held_out_loss_;
  Point best_point_;
};

}  // namespace gradfit::solver
