#pragma once

#include "arguments.hpp"
#include "program.hpp"

namespace gradfit::cli {

/// Runs `arguments.command`. Throws `Error` for invalid input and `FitFailure` for a failed fit.
void run_command(const Arguments& arguments, const SourceOpener& open_source,
                 const EncoderFactory& make_encoder);

}  // namespace gradfit::cli
