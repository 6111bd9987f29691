#include "table_output.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <filesystem>
#include <string_view>
#include <thread>

namespace gradfit::cli {
namespace {

using Extensions = std::initializer_list<std::string_view>;

bool has_extension(const std::filesystem::path& name, Extensions extensions) {
  std::string extension = name.extension().string();
  for (char& character : extension) {
    if (character >= 'A' && character <= 'Z') character += 'a' - 'A';
  }
  return std::ranges::contains(extensions, extension);
}

/// Returns the name of the binary format that `name` implies, or an empty string.
std::string find_binary_format(const std::filesystem::path& name) {
  if (has_extension(name, {".parquet", ".parq", ".pq", ".pqt"})) return "Parquet";
  return has_extension(name, {".feather", ".ftr", ".arrow", ".ipc"}) ? "Feather" : "";
}

/// Returns how to get the format that `name` implies if gradfit does not write it, and otherwise an
/// empty string.
std::string_view explain_unsupported_format(const std::filesystem::path& name) {
  if (has_extension(name, {".xlsx", ".xlsm", ".xlsb", ".xls", ".ods", ".numbers"}))
    return "end the name in .csv, which spreadsheets open";
  if (has_extension(name, {".bz2", ".xz", ".lzma", ".zst", ".zstd", ".lz4", ".lz", ".br", ".sz",
                           ".snappy", ".z", ".zip", ".7z", ".rar", ".tar", ".tgz"}))
    return "end the name in .csv.gz, or omit -o and pipe the CSV to a compressor";
  const bool is_other_format = has_extension(
      name,
      {".json",   ".jsonl",  ".ndjson",  ".geojson", ".xml",   ".yaml",     ".yml",    ".toml",
       ".html",   ".htm",    ".md",      ".tex",     ".pdf",   ".png",      ".svg",    ".sql",
       ".db",     ".sqlite", ".sqlite3", ".duckdb",  ".orc",   ".avro",     ".arrows", ".h5",
       ".hdf",    ".hdf5",   ".nc",      ".zarr",    ".npy",   ".npz",      ".pkl",    ".pickle",
       ".joblib", ".mat",    ".rds",     ".rda",     ".rdata", ".dta",      ".sav",    ".sas7bdat",
       ".xpt",    ".dbf",    ".arff",    ".libsvm",  ".svm",   ".svmlight", ".psv",    ".onnx"});
  return is_other_format ? "end the name in .csv, .tsv or .csv.gz, and convert that file" : "";
}

/// Returns `count` elements of `values`, `stride` apart, from the index `first`.
template <class Value>
std::vector<Value> copy_strided(const std::vector<Value>& values, std::size_t first,
                                std::size_t count, std::size_t stride = 1) {
  std::vector<Value> result(count);
  for (std::size_t k = 0; k < count; ++k) result[k] = values[first + k * stride];
  return result;
}

/// Calls `visit(first_row, batch_row_count)` for consecutive batches of `row_count` rows.
void for_each_batch(std::size_t row_count, std::size_t column_count,
                    const std::function<void(std::size_t, std::size_t)>& visit) {
  constexpr std::size_t cells_per_batch = 1 << 16;  // A few megabytes as Python strings.
  constexpr std::size_t min_batch_size = 1024;      // Amortizes the fixed cost of a column.
  const std::size_t batch_size = std::max(min_batch_size, cells_per_batch / column_count);
  for (std::size_t first = 0; first < row_count; first += batch_size)
    visit(first, std::min(batch_size, row_count - first));
}

/// Returns `row_count` rows of `predictions` from `first_row`, as the columns `names`.
std::vector<OutputColumn> slice_predictions(const Model& model, const Predictions& predictions,
                                            std::span<const std::string> names,
                                            std::size_t first_row, std::size_t row_count) {
  std::vector<OutputColumn> columns;
  const auto add_column = [&](auto values) {
    columns.push_back({names[columns.size()], std::move(values)});
  };
  for (const KeptColumn& kept : predictions.kept)
    add_column(copy_strided(kept.cells, first_row, row_count));
  if (model.is_classifier()) {
    add_column(LabelColumn{model.labels, copy_strided(predictions.classes, first_row, row_count)});
  } else {
    add_column(copy_strided(predictions.values, first_row, row_count));
  }
  const std::size_t class_count = predictions.probabilities.empty() ? 0 : model.labels.size();
  for (std::size_t k = 0; k < class_count; ++k) {
    add_column(copy_strided(predictions.probabilities, first_row * class_count + k, row_count,
                            class_count));
  }
  return columns;
}

/// Returns `row_count` rows of `sample` from `first_row`.
std::vector<OutputColumn> slice_sample(const Sample& sample, std::size_t first_row,
                                       std::size_t row_count) {
  const std::size_t feature_count = sample.names.size() - 1;
  std::vector<OutputColumn> columns;
  columns.reserve(sample.names.size());
  for (std::size_t j = 0; j < feature_count; ++j) {
    columns.push_back({sample.names[j], copy_strided(sample.x, first_row * feature_count + j,
                                                     row_count, feature_count)});
  }
  std::vector<double> targets = copy_strided(sample.y, first_row, row_count);
  static const std::array<std::string, 2> binary_labels{"0", "1"};
  if (sample.names.back() == "label") {
    columns.push_back({"label", LabelColumn{binary_labels, {targets.begin(), targets.end()}}});
  } else {
    columns.push_back({sample.names.back(), std::move(targets)});
  }
  return columns;
}

}  // namespace

TableWriter::TableWriter(const std::string& output_path, const std::vector<std::string>& data_paths,
                         const EncoderFactory& make_encoder)
    : is_gzipped_(has_extension(output_path, {".gz", ".gzip"})) {
  const std::filesystem::path path = output_path;
  const std::filesystem::path name = is_gzipped_ ? path.stem() : path.filename();
  if (has_extension(name, {".tsv", ".tab"})) separator_ = '\t';
  if (const std::string_view fix = explain_unsupported_format(name); !fix.empty()) {
    throw Error(fmt::format("{}: gradfit does not write {} files; {}", output_path,
                            name.extension().string(), fix));
  }
  const std::string format = find_binary_format(name);
  if (format.empty()) return;
  if (is_gzipped_) {
    throw Error(fmt::format("{}: {} has its own compression; remove {} from the name", output_path,
                            format, path.extension().string()));
  }
  if (!make_encoder) {
    throw Error(fmt::format(
        "{}: the standalone command does not write {}; end the name in .csv, or use the gradfit "
        "command that the Python package installs (`pip install .` in gradfit's source)",
        output_path, format));
  }
  encode_batch_ = make_encoder(format, data_paths);
}

void TableWriter::write_text(const TextSink& sink,
                             const std::function<void(const TextSink&)>& write) const {
  is_gzipped_ ? write_gzip(sink, write) : write(sink);
}

std::vector<std::string> TableWriter::write_predictions(const Model& model,
                                                        std::span<const Source> data,
                                                        const Options& options,
                                                        const Monitor& monitor,
                                                        const TextSink& sink) const {
  std::vector<std::string> notes;
  if (!encode_batch_) {
    write_text(sink, [&](const TextSink& text_sink) {
      notes = gradfit::write_predictions(model, data, options, text_sink, monitor, separator_);
    });
    return notes;
  }
  const std::thread::id calling_thread_id = std::this_thread::get_id();
  const auto encode_predictions = [&](const Predictions& predictions) {
    const std::vector<std::string> names = list_output_columns(model, predictions);
    for_each_batch(std::max(predictions.values.size(), predictions.classes.size()), names.size(),
                   [&](std::size_t first_row, std::size_t row_count) {
                     // A table in memory arrives as one call, during which the library cannot poll.
                     if (std::this_thread::get_id() == calling_thread_id && monitor.interrupted &&
                         monitor.interrupted())
                       throw Interrupted();
                     encode_batch_(
                         slice_predictions(model, predictions, names, first_row, row_count), sink);
                   });
  };
  notes = predict_in_batches(model, data, options, encode_predictions, monitor);
  encode_batch_({}, sink);
  return notes;
}

void TableWriter::write_sample(const Sample& sample, const TextSink& sink) const {
  if (!encode_batch_) {
    return write_text(sink, [&](const TextSink& text_sink) {
      gradfit::write_sample(sample, text_sink, separator_);
    });
  }
  for_each_batch(sample.y.size(), sample.names.size(),
                 [&](std::size_t first_row, std::size_t row_count) {
                   encode_batch_(slice_sample(sample, first_row, row_count), sink);
                 });
  encode_batch_({}, sink);
}

}  // namespace gradfit::cli
