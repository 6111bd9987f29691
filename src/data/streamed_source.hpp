#pragma once

#include <cstddef>

#include "data/data_source.hpp"
#include "data/spill_file.hpp"

namespace gradfit {

/// Rows that each pass reads from a temporary file, within `budget_bytes` of memory.
class StreamedSource final : public DataSource {
 public:
  StreamedSource(std::size_t budget_bytes, bool has_classes)
      : DataSource(has_classes), budget_bytes_(budget_bytes) {}

  std::any reduce_batches(const AnyRowReduction& reduction, const BatchFilter& filter,
                          ThreadPool& thread_pool) override;

  SpillFile file;

 private:
  void run_sgd(const Selection& selection, const SgdSettings& settings, SgdState& state,
               ThreadPool& thread_pool) override;
  [[nodiscard]] std::size_t get_max_sample_bytes() const override { return budget_bytes_ / 8; }
  [[nodiscard]] std::size_t get_max_batch_bytes() const;

  std::size_t budget_bytes_;
};

}  // namespace gradfit
