#pragma once

#include <cstddef>

namespace gradfit::backend {

/// Returns how many of the `count` ascending indices at `columns` are below `limit`. Unlike
/// `std::lower_bound`, this binary search has no branch on the indices, which would be mispredicted
/// several times per row.
template <class Index>
std::size_t count_columns_below(const Index* columns, std::size_t count, std::size_t limit) {
  if (count == 0 || limit == 0) return 0;
  std::size_t first = 0;
  for (std::size_t half = count / 2; half > 0; count -= half, half = count / 2)
    first +=
        half * static_cast<std::size_t>(static_cast<std::size_t>(columns[first + half]) < limit);
  return first + static_cast<std::size_t>(static_cast<std::size_t>(columns[first]) < limit);
}

}  // namespace gradfit::backend
