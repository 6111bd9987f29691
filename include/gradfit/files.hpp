#pragma once

#include <cstddef>
#include <filesystem>
#include <functional>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "gradfit/metrics.hpp"
#include "gradfit/model.hpp"
#include "gradfit/options.hpp"
#include "gradfit/report.hpp"
#include "gradfit/source.hpp"

// Fitting, predicting and scoring on raw tables and LIBSVM files, as the `gradfit` command does.
//
// `data` is one or more sources, whose rows are concatenated in order. Data larger than
// `Options::memory` is streamed through a temporary file. Every function that reads `data` throws
// `Error` if it cannot be read or parsed, and `Interrupted` if `monitor` cancels the call.
namespace gradfit {

/// Receives output text in consecutive chunks. Each view is valid only during the call. Calls are
/// never concurrent, but may come from a worker thread.
using TextSink = std::function<void(std::string_view)>;

/// The result of `fit_table` or `fit_file`.
struct FileFit {
  Model model;           ///< With `train` metrics, and `test` metrics if requested.
  std::size_t rows = 0;  ///< The number of rows used, including held-out ones.
  std::string format;    ///< A human-readable description of the detected format.
  std::string name;      ///< A human-readable name of the sources.
};

/// Infers the column types of `data`, converts the columns to features, and fits a model. The
/// target is the column `options.target`, by default the last. Imputed means and category levels
/// are learned from the training rows only. `test`, if not empty, is scored as `Model::test`.
///
/// Throws `Error` for invalid options, which include `options.keep`, and `options.test_size`
/// together with `test`. Throws `FitFailure` if the fit diverges, stalls or has no finite optimum.
FileFit fit_table(std::span<const Source> data, const Options& options = {},
                  std::span<const Source> test = {}, const Monitor& monitor = {});

/// Predicts each row of `data`, whose columns are matched to the model's by name. Of `options`,
/// only `OptionGroup::reading`, `missing`, `keep`, `threads` and `memory` apply. `options.missing`
/// adds to the model's own list. Throws `Error` if a required column is absent.
///
/// Each call takes time in proportion to the model's size. For many calls, use `TablePredictor`.
Predictions predict_table(const Model& model, std::span<const Source> data,
                          const Options& options = {}, const Monitor& monitor = {});

/// Computes the model's metrics on `data`. As `predict_table`, but `options.target` and
/// `options.weight` also apply, and default to the model's. If `data` lacks the model's weight
/// column, every row has weight 1.
Metrics score_table(const Model& model, std::span<const Source> data, const Options& options = {},
                    const Monitor& monitor = {});

/// Returns a copy of `model` whose plot data, `Model::survey`, is computed from `data`. The
/// arguments are those of `score_table`, but `data` must fit in memory.
Model survey_table(const Model& model, std::span<const Source> data, const Options& options = {},
                   const Monitor& monitor = {});

/// `fit_table` for the file `data` and the optional held-out file `test`. See `Source::file`.
FileFit fit_file(const std::filesystem::path& data, const Options& options = {},
                 const std::optional<std::filesystem::path>& test = {},
                 const Monitor& monitor = {});
/// `predict_table` for the file `data`.
Predictions predict_file(const Model& model, const std::filesystem::path& data,
                         const Options& options = {}, const Monitor& monitor = {});
/// `score_table` for the file `data`.
Metrics score_file(const Model& model, const std::filesystem::path& data,
                   const Options& options = {}, const Monitor& monitor = {});

/// Predicts `data` as `predict_table` does, and passes the predictions of consecutive rows to
/// `consume`, at least once. Neither the data nor the predictions need fit in memory. Calls are
/// never concurrent, but may come from a worker thread. Returns the `Predictions::notes`.
std::vector<std::string> predict_in_batches(const Model& model, std::span<const Source> data,
                                            const Options& options,
                                            const std::function<void(Predictions)>& consume,
                                            const Monitor& monitor = {});

/// Returns the column names of a file of `predictions`, which must come from `model`: those of
/// `Predictions::kept`, then `prediction`, then `p_LABEL` for each class if there are
/// probabilities. Throws `Error` if a kept column has the name of an output column.
std::vector<std::string> list_output_columns(const Model& model, const Predictions& predictions);

/// Writes `predictions` to `sink` as CSV, with `list_output_columns` as the header row. Text that a
/// spreadsheet would evaluate as a formula is prefixed with `'`.
void write_predictions(const Model& model, const Predictions& predictions, const TextSink& sink,
                       std::size_t thread_count = 0);

/// Predicts `data` as `predict_table` does, and writes the CSV above to `sink`. Neither the data
/// nor the predictions need fit in memory. Returns the `Predictions::notes`. After an exception,
/// `sink` may have received part of the output. `separator` is a comma, a semicolon or a tab.
std::vector<std::string> write_predictions(const Model& model, std::span<const Source> data,
                                           const Options& options, const TextSink& sink,
                                           const Monitor& monitor = {}, char separator = ',');

/// Calls `write` once with a sink, and passes the text sent to that sink to `output` in the gzip
/// format.
void write_gzip(const TextSink& output, const std::function<void(const TextSink&)>& write);

/// Calls `write` once with a sink, and atomically replaces the file at `path` with the text sent to
/// that sink. If `write` throws or writing fails, an existing file is unchanged. Symbolic links are
/// followed, and an existing file's permissions are kept. A device, pipe or `/dev/fd` entry is
/// written directly instead. Throws `Error` if `path` cannot be written.
void write_file(const std::filesystem::path& path,
                const std::function<void(const TextSink&)>& write);

}  // namespace gradfit
