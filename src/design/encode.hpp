#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>
#include <span>
#include <string>
#include <vector>

#include "core/coded_columns.hpp"
#include "core/memory.hpp"
#include "core/thread_pool.hpp"
#include "gradfit/data.hpp"
#include "gradfit/design.hpp"
#include "table/columns/levels.hpp"
#include "table/table.hpp"

namespace gradfit::design {

/// The design matrix `x` and its storage, which is coded if a term is categorical or computed, and
/// sparse for LIBSVM text. A `RowReader` returns an unseen level as an explicit 0 in that column's
/// first feature.
struct FeatureMatrix {
  Matrix x;

  std::optional<table::SparseRows> sparse;
  UninitializedBuffer<double> numbers;
  UninitializedBuffer<std::int32_t> codes;
  std::shared_ptr<const CodedColumns> coded_columns;
};

/// The value of a token whose level did not occur in training.
constexpr double unseen_level = -1;
/// Sets the value of each token in a categorical column to its level index, or to `unseen_level`. A
/// missing value gets the index after the last level if the column has a missing indicator.
/// `level_indices` has one entry per categorical column, or is empty.
void match_levels(table::Table& table, std::span<const Column> columns,
                  std::span<const table::LevelIndex> level_indices, ThreadPool& thread_pool);

/// Returns the first term that needs a `CodedStorage`, or null. Such a term is categorical, or is
/// computed from its inputs because it has several features or factors.
const Term* find_coded_term(const DesignInfo& design);
/// Returns the columns of the storage of `design`, or null if that is a dense matrix.
std::shared_ptr<const CodedColumns> make_coded_columns(const DesignInfo& design,
                                                       std::span<const Column> columns);

/// Builds the design matrix and releases the cells of `table`. Call `match_levels` first.
/// `coded_columns` is an earlier result of `make_coded_columns`, or null.
FeatureMatrix encode_features(table::Table& table, std::span<const Column> columns,
                              const DesignInfo& design, ThreadPool& thread_pool,
                              std::shared_ptr<const CodedColumns> coded_columns);

}  // namespace gradfit::design
