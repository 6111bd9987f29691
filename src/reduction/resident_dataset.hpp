#pragma once

#include <cmath>
#include <memory>
#include <utility>

#include "reduction/dataset.hpp"

namespace gradfit {

/// A dataset of one batch in memory. Its targets and weights must be finite.
class ResidentDataset final : public Dataset {
 public:
  /// It borrows `data`, which the optional `owner` keeps alive.
  ResidentDataset(const Data& data, const Backend& backend, ThreadPool& thread_pool,
                  std::size_t output_count = 1, std::shared_ptr<const void> owner = {})
      : Dataset(backend, thread_pool),
        batch_{data, compute_shape(data, output_count), backend, thread_pool},
        owner_(std::move(owner)) {
    shape_ = batch_.shape;
  }

  void run_sgd(const SgdSettings& settings, SgdState& state) override;
  [[nodiscard]] std::optional<Data> get_resident_rows() const override {
    if (batch_.stored.data.x.is_on_device()) return {};
    return batch_.data;
  }

 private:
  std::any reduce_batches(const AnyRowReduction& reduction) override {
    return reduction.compute(batch_);
  }
  [[nodiscard]] double get_max_sample_bytes() const override { return HUGE_VAL; }

  Batch batch_;
  std::shared_ptr<const void> owner_;
};

}  // namespace gradfit
