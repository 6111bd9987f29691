#pragma once

#include <optional>
#include <string_view>
#include <unordered_map>
#include <vector>

#include "core/coded_columns.hpp"
#include "core/diagnostic.hpp"
#include "gradfit/model.hpp"

/// The entries `NAME=NUMBER` of the options that apply to single terms or features.
namespace gradfit::model {

struct OptionEntry {
  std::optional<std::string_view> name;  ///< Empty if the entry is only a number.
  std::string_view number;
};

/// Splits `text` at its last `=`, since a name may contain others, and trims both parts.
OptionEntry split_option_entry(std::string_view text);

/// Resolves names to the features of a model, which it borrows.
class FeatureLookup {
 public:
  explicit FeatureLookup(const Model& model);

  /// Returns the features of the term `name`, or else of all terms that use the column `name`, or
  /// else the feature `name`. Without an exact match it ignores spaces. Throws `Error`, which names
  /// `option`, if there is no match.
  [[nodiscard]] std::vector<LevelRange> find_features(std::string_view name,
                                                      const Diagnostic& option) const;

 private:
  const Model& model_;
  std::unordered_map<std::string_view, std::vector<LevelRange>> term_and_column_ranges_;
  std::unordered_map<std::string_view, std::size_t> feature_indices_;
};

}  // namespace gradfit::model
