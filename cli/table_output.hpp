#pragma once

#include <functional>
#include <gradfit/gradfit.hpp>
#include <span>
#include <string>
#include <variant>
#include <vector>

/// Writes the tables of `predict` and `generate` in the format that the output file's name implies.
namespace gradfit::cli {

/// A column of class labels.
struct LabelColumn {
  std::span<const std::string> labels;
  std::vector<std::size_t> indices;  ///< Into `labels`, one per row.
};

/// The values of consecutive rows in one output column. Strings are the cells of a kept column.
struct OutputColumn {
  std::string name;
  std::variant<std::vector<double>, std::vector<std::string>, LabelColumn> values;
};

/// Takes the next rows of a table, or no columns after the last row, and passes any bytes of the
/// file that are complete to the sink.
using BatchEncoder = std::function<void(std::vector<OutputColumn>, const TextSink&)>;
/// Creates the encoder of a binary format, `Parquet` or `Feather`, for a table whose kept columns
/// come from the given paths. Only the Python package has one.
using EncoderFactory =
    std::function<BatchEncoder(const std::string&, const std::vector<std::string>&)>;

class TableWriter {
 public:
  /// Selects the format from the extension of `output_path`; an unknown one is CSV. Throws `Error`
  /// if it names a format that cannot be written.
  TableWriter(const std::string& output_path, const std::vector<std::string>& data_paths,
              const EncoderFactory& make_encoder);

  /// Writes the predictions for `data` to `sink`, and returns their notes.
  std::vector<std::string> write_predictions(const Model& model, std::span<const Source> data,
                                             const Options& options, const Monitor& monitor,
                                             const TextSink& sink) const;
  void write_sample(const Sample& sample, const TextSink& sink) const;

 private:
  /// Calls `write` with `sink`, or with a sink that compresses to it.
  void write_text(const TextSink& sink, const std::function<void(const TextSink&)>& write) const;

  char separator_ = ',';
  bool is_gzipped_ = false;
  BatchEncoder encode_batch_;  ///< Set for a binary format.
};

}  // namespace gradfit::cli
