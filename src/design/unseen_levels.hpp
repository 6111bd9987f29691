#pragma once

#include <span>
#include <vector>

#include "core/coded_columns.hpp"
#include "gradfit/model.hpp"

/// A level that did not occur in training gets the mean effect of the levels that did. In an
/// interaction that mean depends on the other factors, so it has features of its own, which are 0
/// on every training row.
namespace gradfit::design {

/// Sets the coefficient of each of `levels` that has no rows, and so a mean of 0, to `effect`.
void fill_absent_levels(LevelRange levels, std::span<const double> feature_means, double effect,
                        Equation& equation);

/// Returns the ascending indices of the interactions' features for unseen levels.
std::vector<std::size_t> list_unseen_features(const Model& model);

/// Sets their coefficients, and removes them from the report's constant features. Where an
/// interaction of categories has no main effect to fall back on, a combination without training
/// rows also gets the mean effect. `feature_means` are those of the training rows.
/// `finite_means` exclude the rows that infinite effects predict.
void fill_unseen_interactions(std::span<const double> feature_means,
                              std::span<const double> finite_means, Model& model);

}  // namespace gradfit::design
