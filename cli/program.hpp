#pragma once

#include <functional>
#include <gradfit/source.hpp>
#include <optional>
#include <string>

#include "table_output.hpp"

namespace gradfit::cli {

/// Creates a `Source` from a path and an optional sheet name. The Python package's implementation
/// also opens Parquet files and workbooks.
using SourceOpener = std::function<Source(const std::string&, const std::optional<std::string>&)>;

/// Runs the `gradfit` command and returns its exit code: 0 for success, 2 for invalid usage or
/// input, and 3 for a failed fit. Changes the process's signal, terminate and malloc settings.
int run_program(int argc, const char* const* argv, const SourceOpener& open_source,
                const EncoderFactory& make_encoder = {});

}  // namespace gradfit::cli
