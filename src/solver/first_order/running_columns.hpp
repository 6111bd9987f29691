#pragma once

#include <span>
#include <vector>

#include "gradfit/checkpoint.hpp"
#include "reduction/dataset.hpp"

/// The running column summaries that a checkpoint keeps across batches. The target's is last.
namespace gradfit::solver {

/// Merges one batch's means, standard deviations and ranges into `checkpoint`.
void add_batch(Checkpoint& checkpoint, std::span<const ColumnSummary> features,
               const ColumnSummary& target, const Shape& shape);

/// Returns the summaries of all batches so far. A sparse column is never reported as stored in
/// every row, because a later batch may omit it.
std::vector<ColumnSummary> get_running_summaries(const Checkpoint& checkpoint, bool is_sparse);

}  // namespace gradfit::solver
