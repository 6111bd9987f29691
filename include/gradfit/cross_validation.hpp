#pragma once

#include <cstddef>
#include <cstdint>
#include <vector>

#include "gradfit/equation.hpp"

namespace gradfit {

/// An elastic-net penalty, in the units of `Options::l1` and `Options::l2`.
struct Penalty {
  double l1 = 0;
  double l2 = 0;

  bool operator==(const Penalty&) const = default;
};

/// One cross-validation split, as 0-based row indices. An index that is listed twice counts twice.
/// Each list needs at least one row of positive weight.
struct Fold {
  std::vector<std::size_t> train;
  std::vector<std::size_t> test;
};

/// User-specified candidates and folds for cross-validation, given as `Options::plan`. An empty
/// list is generated from the data. A fit throws `Error` if the plan is invalid.
struct CrossValidationPlan {
  /// The candidate penalties, as non-empty sequences of finite values >= 0. Giving any enables
  /// cross-validation. Each fit along a path is warm-started from the previous one, so the
  /// strongest penalty should be first.
  std::vector<std::vector<Penalty>> paths = {};
  /// Replaces the `Options::folds` random folds.
  std::vector<Fold> folds = {};
  /// Whether the penalties apply to the summed loss instead of the mean, so that each fit divides
  /// them by the total weight of its training rows.
  bool is_on_sum = false;
  bool keeps_fits = false;  ///< Whether to fill `CrossValidation::Trial::equations`.
};

/// The results of cross-validation. "Not saved" marks members that model files omit.
struct CrossValidation {
  /// The fit of one candidate to the training rows of one fold.
  struct Trial {
    double loss = 0;  ///< The mean loss on the fold's test rows.
    std::int64_t iterations = 0;
    std::vector<Equation> equations = {};  ///< Empty unless `CrossValidationPlan::keeps_fits`.
  };

  /// One candidate penalty and its validation loss.
  struct Candidate {
    Penalty penalty;
    std::size_t path = 0;                  ///< The index of the penalty path that contains it.
    double loss = 0;                       ///< The mean of `Trial::loss` over the folds.
    double error = 0;                      ///< The standard error of `loss`.
    std::vector<Trial> trials = {};        ///< One for each fold. Not saved.
    std::vector<Equation> equations = {};  ///< For plots, the fit to all rows. Not saved.
  };

  std::size_t folds = 0;  ///< The number of folds.
  std::vector<Candidate> candidates;
  std::size_t chosen = 0;      ///< The index of the candidate that `Options::cv_rule` selects.
  std::size_t unfinished = 0;  ///< The number of trials that did not converge.
};

}  // namespace gradfit
