#include "reduction/resident_dataset.hpp"

#include <algorithm>
#include <span>
#include <vector>

namespace gradfit {

void ResidentDataset::run_sgd(const SgdSettings& settings, SgdState& state) {
  const Data& data = batch_.data;
  std::vector<std::size_t>& order = state.row_order;
  if (order.empty()) {
    order.reserve(shape_.row_count);
    for (std::size_t row = 0; row < data.x.rows; ++row) {
      if (get_weight(data, row) > 0) order.push_back(row);
    }
  }
  const bool has_replacement = settings.sampling == Sampling::replacement;
  std::vector<std::size_t> drawn_rows(has_replacement ? settings.row_count : 0);
  for (std::size_t& row : drawn_rows) row = order[state.random.draw_index(order.size())];
  if (settings.sampling == Sampling::shuffle) state.random.shuffle(order);
  const auto rows = std::span(has_replacement ? drawn_rows : order).first(settings.row_count);

  // Slices of whole mini-batches and about 20 ms, so that an interrupt is seen soon.
  constexpr double values_per_slice = 1 << 23;
  constexpr double values_per_step = 50;  // The fixed cost of a step, in values.
  const bool is_lazy = settings.can_update_lazily(data.x);
  const double values_per_row =
      is_lazy ? shape_.entries_per_row : static_cast<double>(shape_.feature_count);
  const auto min_slice_size =
      static_cast<std::size_t>(values_per_slice / static_cast<double>(shape_.output_count) /
                               (values_per_row + values_per_step));
  const std::size_t slice_size = (min_slice_size / settings.batch_size + 1) * settings.batch_size;
  // Lazy steps apply their pending penalties at the end of each slice, so recording a path, which
  // adds slices, would change their last bits.
  PathRecorder* const recorder = is_lazy ? nullptr : settings.path_recorder;
  for (std::size_t first = 0; first < rows.size() && !state.has_diverged;) {
    get_thread_pool().check_interrupt();
    std::size_t count = std::min(slice_size - first % slice_size, rows.size() - first);
    if (recorder != nullptr)
      count = std::min<std::size_t>(
          count, (recorder->get_next_step() - state.step_count) * settings.batch_size);
    batch_.backend.run_sgd_steps(data, rows.subspan(first, count), settings, state);
    if (recorder != nullptr && !state.has_diverged)
      recorder->record_if_due(state.step_count, get_current_parameters(settings, state), {});
    first += count;
    pass_count_ += static_cast<double>(count) / static_cast<double>(data.x.rows);
  }
}

}  // namespace gradfit
