#pragma once

#include <cstdint>
#include <vector>

namespace gradfit {

/// The state that stochastic gradient descent needs, besides the coefficients, to continue on
/// another batch of rows. Pass `Model::checkpoint` unchanged as `Options::resume`.
struct Checkpoint {
  std::int64_t steps = 0;  ///< The number of steps taken so far.
  /// With `Options::average`, the last iterate (the model holds the average), in the layout of
  /// `Options::start`. Otherwise empty.
  std::vector<double> last = {};

  /// The remaining members are running statistics of all batches so far, and are set only with
  /// `Options::self_tuning`. Each vector has one entry for each feature, then one for the target.
  std::int64_t rows = 0;  ///< The number of rows.
  double weight = 0;      ///< The sum of the row weights.
  std::vector<double> mean = {};
  std::vector<double> deviation = {};  ///< The standard deviation.
  std::vector<double> low = {};        ///< A lower bound of the values.
  std::vector<double> high = {};       ///< An upper bound of the values.
  double largest_row = 0;              ///< The maximum of weight × squared norm of a scaled row.
};

}  // namespace gradfit
