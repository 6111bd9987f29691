#pragma once

#include "fit/splits/group_counts.hpp"
#include "fit/splits/split_request.hpp"

namespace gradfit::model {

/// Assigns each group to one split, so that each split has about its fraction of every class. The
/// training rows keep every class. Throws `Error` if there are too few groups.
KeySplits choose_group_splits(const GroupCounts& counts, const SplitRequest& request);

}  // namespace gradfit::model
