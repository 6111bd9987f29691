#pragma once

#include <functional>
#include <vector>

#include "fit/splits/key_histogram.hpp"
#include "fit/splits/split_request.hpp"

namespace gradfit::model {

/// Returns the result of a `KeyHistogramScan` with these `ranges` on all rows.
using RangeScanner = std::function<KeyHistogram(std::vector<KeyBin> ranges)>;

/// Divides the rows, from the largest key down, into the test set, the validation set, folds 0, 1
/// and so on, and the rows that are never held out. Equal keys stay together. The boundaries are
/// exact: the bins that contain one are scanned again until each has one key. `kind` formats the
/// values. Throws `Error` if there are too few distinct keys.
KeySplits choose_ordered_splits(const RangeScanner& scan_ranges, const SplitRequest& request,
                                ColumnKind kind);

}  // namespace gradfit::model
