#pragma once

#include <cstddef>

namespace gradfit {

/// The numbers of rows that were dropped, by cause.
struct DroppedRows {
  std::size_t without_target = 0;
  std::size_t without_exposure = 0;  ///< Both the exposure and the target are 0.
  std::size_t incomplete = 0;        ///< A feature is missing, with `MissingRows::drop`.

  void merge(const DroppedRows& other) {
    without_target += other.without_target;
    without_exposure += other.without_exposure;
    incomplete += other.incomplete;
  }
};

}  // namespace gradfit
