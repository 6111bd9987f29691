#pragma once

#include <optional>
#include <span>

#include "core/thread_pool.hpp"
#include "gradfit/column.hpp"
#include "gradfit/options.hpp"
#include "gradfit/source.hpp"
#include "table/segments.hpp"

namespace gradfit::table {

/// Specifies which columns to read, in addition to the settings in `Options`.
struct ReadSpec {
  bool reads_target = true;
  /// A model's columns, in its order. If unset, every column that has no other role is a feature.
  std::optional<std::span<const Column>> columns = {};
  bool is_weight_optional = false;
  /// The options that the model was fitted with.
  const Options* fit_options = nullptr;
  bool has_na_class = false;  ///< Whether `NA` is one of the model's class labels.
};

/// Reads and concatenates tables or LIBSVM files. Errors name the file, line and column. If the
/// rows exceed the memory budget of `segments`, all of them are spilled there. The result may have
/// no rows or invalid UTF-8, and LIBSVM columns are not yet renumbered.
Table read_table(std::span<const Source> sources, const Options& options, const ReadSpec& spec,
                 ThreadPool& thread_pool, Segments* segments = nullptr);

/// Throws `Error` at the first cell that is not valid UTF-8.
void check_utf8(const Table& table);
/// Throws `Error` if `row_count` is 0.
void check_has_rows(const Schema& schema, std::size_t row_count);

}  // namespace gradfit::table
