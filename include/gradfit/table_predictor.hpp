#pragma once

#include <memory>
#include <span>

#include "gradfit/model.hpp"
#include "gradfit/options.hpp"
#include "gradfit/report.hpp"
#include "gradfit/source.hpp"

namespace gradfit {

/// An immutable copy of a model, prepared for many calls on few rows. The first such call indexes
/// the model's levels and features. The time of a later call depends on the cells that it is given
/// and on the number of classes, but not on the number of levels or of LIBSVM features.
///
/// It does not refer to the `Model`. Copies share their data, and may be used concurrently.
class TablePredictor {
 public:
  explicit TablePredictor(const Model& model);

  /// Returns the same bits as `predict_table` does for these arguments.
  [[nodiscard]] Predictions predict(std::span<const Source> data, const Options& options = {},
                                    const Monitor& monitor = {}) const;
  /// As above, for one source.
  [[nodiscard]] Predictions predict(const Source& data, const Options& options = {},
                                    const Monitor& monitor = {}) const {
    return predict({&data, 1}, options, monitor);
  }

 private:
  struct Implementation;
  std::shared_ptr<const Implementation> implementation_;
};

}  // namespace gradfit
