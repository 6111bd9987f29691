#pragma once

#include <cstddef>
#include <cstdint>
#include <span>
#include <string>
#include <vector>

#include "gradfit/model.hpp"

namespace gradfit::model {

/// A quantity that effects are plotted against. All factors of the same single column share one.
struct EffectVariable {
  std::string name;
  Expression expression;  ///< A column, or the argument of a factor of several columns.
  ColumnKind kind = ColumnKind::number;
  std::vector<std::size_t> factor_indices = {};
  /// Whether its only factor is of `FactorKind::bins`. Its values are then bin indices.
  bool is_binned = false;

  [[nodiscard]] bool has_levels() const {
    return is_binned || kind == ColumnKind::category || kind == ColumnKind::boolean;
  }
};

/// Returns the variables of `design`. Missing indicators have none.
std::vector<EffectVariable> list_effect_variables(const DesignInfo& design,
                                                  std::span<const Column> columns);

/// A uniform sample of a table's training rows before encoding.
struct VariableSample {
  struct Row {
    std::uint64_t key = 0;  ///< A random number. The sample has the rows with the smallest.
    double target = 0;
    /// The `expression` of each of `list_effect_variables`. It is NaN for a category, and for a
    /// column that is missing.
    std::vector<double> values = {};
  };

  void merge(const VariableSample& other);

  std::size_t max_row_count = 0;
  std::vector<Row> rows = {};  ///< By ascending `key`.
};

}  // namespace gradfit::model
