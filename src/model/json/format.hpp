#pragma once

#include <algorithm>
#include <array>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "gradfit/checkpoint.hpp"
#include "gradfit/report.hpp"
#include "gradfit/statistics.hpp"
#include "table/tokens.hpp"

/// Format versions and field tables shared by the writer and the reader of model files.
namespace gradfit::model {

constexpr std::string_view format_name = "gradfit-model";

/// A model is written in the lowest format version that can represent it, so that older releases
/// can read it.
constexpr int version_with_classes = 2;
constexpr int version_with_columns = 3;
/// Also required for offsets, bounds, cross-validation, statistics, or a Huber loss that is not
/// fitted by SGD.
constexpr int version_with_log_links = 4;
/// Also required for aliases, format examples, identifiers, shrinkage, infinite terms, or the
/// options `event`, `features`, `numeric`, `missing_rows` and a per-column `missing`.
constexpr int version_with_level_weights = 5;
/// Also required for the options `penalty_factor`, `cv_rule`, `group` and `split_by`.
constexpr int version_with_formula = 6;
constexpr int max_format_version = version_with_formula;

// Each table maps JSON keys to the members that they store.

constexpr std::array dropped_row_fields{
    std::pair{"rows_without_target", &Report::rows_without_target},
    std::pair{"rows_without_exposure", &Report::rows_without_exposure},
    std::pair{"incomplete_rows", &Report::incomplete_rows}};
constexpr std::array feature_list_fields{std::pair{"constant", &Report::constant_features},
                                         std::pair{"collinear", &Report::collinear_features},
                                         std::pair{"separating", &Report::separating_features}};
constexpr std::array checkpoint_vector_fields{
    std::pair{"last", &Checkpoint::last}, std::pair{"mean", &Checkpoint::mean},
    std::pair{"deviation", &Checkpoint::deviation}, std::pair{"low", &Checkpoint::low},
    std::pair{"high", &Checkpoint::high}};
constexpr std::array estimate_fields{
    std::pair{"standard_error", &Estimate::standard_error},
    std::pair{"robust_standard_error", &Estimate::robust_standard_error},
    std::pair{"low", &Estimate::low}, std::pair{"high", &Estimate::high},
    std::pair{"p_value", &Estimate::p_value}};
constexpr std::array statistics_fields{
    std::pair{"degrees_of_freedom", &Statistics::degrees_of_freedom},
    std::pair{"dispersion", &Statistics::dispersion}, std::pair{"deviance", &Statistics::deviance},
    std::pair{"log_likelihood", &Statistics::log_likelihood}, std::pair{"aic", &Statistics::aic}};

inline bool has_no_duplicates(const std::vector<std::string>& names) {
  // Numbered features are sorted by length and then text, which proves uniqueness without a hash
  // table.
  const auto is_out_of_order = [](std::string_view a, std::string_view b) {
    return std::pair(a.size(), a) >= std::pair(b.size(), b);
  };
  if (std::ranges::adjacent_find(names, is_out_of_order) == names.end()) return true;
  table::Dictionary seen;
  return std::ranges::all_of(names, [&](const std::string& name) { return seen.add_name(name); });
}

}  // namespace gradfit::model
