#pragma once

#include <cstddef>
#include <span>
#include <string_view>
#include <vector>

#include "gradfit/equation.hpp"

namespace gradfit::model {

/// Limits the size of the confusion matrix, which has an entry for every pair of classes.
constexpr std::size_t max_class_count = 2000;

/// Returns the number of margins per row: `class_count` for more than two classes, otherwise 1.
inline std::size_t get_output_count(std::size_t class_count) {
  return class_count > 2 ? class_count : 1;
}

/// Throws `Error` if `class_count` is so large that the target is more likely an identifier or
/// continuous. `target_description` names the target in the message.
void check_class_count(std::size_t class_count, std::size_t row_count,
                       std::string_view target_description);

/// Maps a softmax problem to one without its zero-weight classes, whose optimal intercept is −∞.
class PresentClasses {
 public:
  explicit PresentClasses(const std::vector<bool>& is_present);

  [[nodiscard]] std::size_t get_count() const { return present_indices_.size(); }
  /// Returns each class's index among the present classes, or 0 for an absent class.
  [[nodiscard]] std::vector<double> make_index_map() const;
  /// Returns the entries of the present classes in `parameters`, which has the layout of
  /// `Options::start`.
  [[nodiscard]] std::vector<double> select_parameters(std::span<const double> parameters) const;
  /// Inserts an equation for each absent class, with an intercept so low that it is never
  /// predicted.
  void insert_absent_classes(std::vector<Equation>& equations) const;

 private:
  std::size_t class_count_;
  std::vector<std::size_t> present_indices_;
};

/// Returns the weight factors that equalize classes with these weight `fractions` and preserve the
/// total weight.
std::vector<double> compute_balancing_factors(std::vector<double> fractions);

}  // namespace gradfit::model
