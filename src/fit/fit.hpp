#pragma once

#include "data/data_source.hpp"
#include "fit/fit_plan.hpp"
#include "gradfit/fit.hpp"

/// The stages of fitting arrays, shared by local and distributed fits.
namespace gradfit::model {

/// Throws `Error` if `options` is invalid or sets an option that applies only to tables.
void check_array_options(const Options& options);
/// Creates the fit plan. Features without a name are numbered from 1.
FitPlan plan_array_fit(const TargetSummary& target_summary, std::size_t feature_count,
                       const Options& options, Names names, ThreadPool& thread_pool);
/// Runs the fit. Computes metrics only if a test split or plots are requested.
Model fit_arrays(FitPlan plan, DataSource& rows, ThreadPool& thread_pool);

}  // namespace gradfit::model
