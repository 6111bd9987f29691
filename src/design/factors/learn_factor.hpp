#pragma once

#include <span>
#include <vector>

#include "core/thread_pool.hpp"
#include "design/factors/value_sample.hpp"
#include "formula/variable.hpp"
#include "table/table.hpp"

/// Turns the variables of a formula into factors. Their column indices are both field indices and
/// indices into `columns`.
namespace gradfit::design {

/// Asks for the training values of an expression.
struct SampleRequest {
  Expression argument;
  std::size_t max_size = 0;  ///< 0 if no values are needed.
};

SampleRequest make_sample_request(const formula::Variable& variable,
                                  std::span<const Column> columns);

/// Returns one sample per request, from the rows of `table` that have a finite value and a weight
/// > 0. `weights` may be empty.
std::vector<ValueSample> collect_samples(const table::Table& table, std::span<const double> weights,
                                         std::span<const SampleRequest> requests,
                                         ThreadPool& thread_pool);

/// Returns the factor of `variable`, given the `sample` of its request. `splits_booleans` gives a
/// boolean column two levels instead of one number. Throws `Error` if the values do not suit it.
Factor learn_factor(const formula::Variable& variable, std::span<const Column> columns,
                    const ValueSample& sample, bool splits_booleans);

}  // namespace gradfit::design
