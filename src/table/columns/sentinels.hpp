#pragma once

#include <cmath>
#include <cstddef>
#include <string>
#include <vector>

#include "core/interval.hpp"
#include "core/thread_pool.hpp"
#include "table/table.hpp"

/// Sentinels: values such as -9999 and 9999-12-31 that represent a missing value.
namespace gradfit::table {

/// The possible sentinels among the numbers or dates of one column. Mergeable over segments.
struct SentinelEvidence {
  struct Candidate {
    double value = 0;
    std::size_t cell_count = 0;
  };

  void add_candidate(Candidate candidate);
  void merge(const SentinelEvidence& other);
  /// Returns the candidates that are repeated and far from all other values, in a column of this
  /// `kind` with `value_count` non-missing cells.
  [[nodiscard]] std::vector<double> find_sentinels(ColumnKind kind, std::size_t value_count,
                                                   bool is_target = false) const;

  std::vector<Candidate> candidates;    ///< The conventional sentinels that occur, ascending.
  Interval range{HUGE_VAL, -HUGE_VAL};  ///< Of all other values.
};

/// Returns the range of the plain numbers of each field.
std::vector<Interval> compute_plain_ranges(const Table& table, ThreadPool& thread_pool);

/// Returns one entry per field. `plain_ranges` is the result of `compute_plain_ranges`.
std::vector<SentinelEvidence> collect_sentinel_evidence(const Table& table,
                                                        std::span<const Interval> plain_ranges);

/// Whether `number` is one of the conventional sentinels.
bool is_sentinel_number(double number);

/// A value that is treated as missing in one field. A date matches every time on that day.
struct Sentinel {
  std::size_t field = 0;
  double value = 0;
  bool is_date = false;

  /// Formats `value` in the syntax of `Options::missing`.
  [[nodiscard]] std::string format_value() const;
};

/// Replaces each cell that matches one of `sentinels` with a missing value.
void replace_sentinels(Table& table, std::span<const Sentinel> sentinels);

}  // namespace gradfit::table
