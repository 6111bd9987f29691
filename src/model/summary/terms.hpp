#pragma once

#include <optional>
#include <string>
#include <vector>

#include "gradfit/model.hpp"
#include "model/summary/text_table.hpp"

/// How the summary presents the terms of a formula.
namespace gradfit::model {

/// Returns the name of what the model predicts: a formula's computed response, or else the target.
std::optional<std::string> get_response_name(const Options& options);

/// Returns, for each feature, whether the table of coefficients omits it: it belongs to an absorbed
/// or a smooth term, or stands for an unseen level.
std::vector<bool> find_unlisted_features(const Model& model);

/// Whether the table of coefficients has the intercept, which fixed effects make arbitrary.
bool is_intercept_listed(const Model& model);

/// Lists the absorbed terms with their numbers of levels. Empty if there are none.
std::string describe_fixed_effects(const Model& model);

/// Returns each smooth term's number of functions and effective degrees of freedom.
std::vector<Line> make_smooth_lines(const Model& model);

}  // namespace gradfit::model
