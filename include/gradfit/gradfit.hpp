#pragma once

#include <string_view>

#include "gradfit/checkpoint.hpp"
#include "gradfit/cluster.hpp"
#include "gradfit/column.hpp"
#include "gradfit/cross_validation.hpp"
#include "gradfit/data.hpp"
#include "gradfit/demo.hpp"
#include "gradfit/design.hpp"
#include "gradfit/diagnostic.hpp"
#include "gradfit/equation.hpp"
#include "gradfit/error.hpp"
#include "gradfit/export.hpp"
#include "gradfit/files.hpp"
#include "gradfit/fit.hpp"
#include "gradfit/generate.hpp"
#include "gradfit/metrics.hpp"
#include "gradfit/minimize.hpp"
#include "gradfit/model.hpp"
#include "gradfit/onnx.hpp"
#include "gradfit/options.hpp"
#include "gradfit/penalty_path.hpp"
#include "gradfit/plot.hpp"
#include "gradfit/report.hpp"
#include "gradfit/source.hpp"
#include "gradfit/statistics.hpp"
#include "gradfit/summary.hpp"
#include "gradfit/table_predictor.hpp"
#include "gradfit/terminal.hpp"
#include "gradfit/threads.hpp"

/// The complete public API. These conventions apply to every header.
///
/// Terms. The margin of a row is its linear predictor: the intercept, plus coefficients times
/// features, plus any offset. The objective of a fit is
///
///     weighted mean loss + l2/2 × ‖coefficients‖² + l1 × ‖coefficients‖₁
///
/// Errors. A function throws `Error` for invalid options or input, `FitFailure` if a fit gives no
/// usable model, and `Interrupted` if its `Monitor` cancels it. `std::bad_alloc` and exceptions
/// from the caller's callbacks propagate.
///
/// Ownership. Arguments are borrowed until the call returns, and the data that they refer to must
/// not change during it. Results own their data unless their comment says otherwise.
///
/// Thread safety. Every function may be called from several threads at once, including the const
/// member functions of one `Model`. Worker threads end before the call that started them returns.
/// Results do not depend on the number of threads. A `thread_count` of 0 means all available cores.
namespace gradfit {

/// Returns the library's version, as "major.minor.patch". The string has static lifetime.
std::string_view version();

}  // namespace gradfit
