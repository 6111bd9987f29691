#pragma once

#include <algorithm>
#include <cstddef>
#include <span>

#include "gradfit/design.hpp"

namespace gradfit {

/// For each of `x`, writes the index of its piece of `basis` to `indices`, and the argument of that
/// piece's polynomials to `arguments`. Each step is a loop over all of `x`, so that the latencies
/// of different elements overlap.
inline void locate_pieces(const Basis& basis, std::span<const double> x, std::size_t* indices,
                          double* arguments) {
  // A binary search without branches, which would mispredict. The index of each element's piece is
  // from `indices[row]` to that plus `size` − 1.
  std::fill_n(indices, x.size(), 0);
  for (std::size_t size = basis.pieces.size(); size > 1; size -= size / 2) {
    const std::size_t step = size / 2;
    const double* knots = basis.knots.data() + step - 1;
    for (std::size_t row = 0; row < x.size(); ++row)
      indices[row] += step & -static_cast<std::size_t>(knots[indices[row]] <= x[row]);
  }
  const BasisPiece* const pieces = basis.pieces.data();
  const double scale = basis.scale;
  for (std::size_t row = 0; row < x.size(); ++row)
    arguments[row] = (x[row] - pieces[indices[row]].origin) / scale;
}

}  // namespace gradfit
