#pragma once

#include <string_view>

/// Each check takes arbitrary bytes, and returns whether gradfit accepted them. It throws
/// `std::logic_error` if an invariant is violated.
namespace gradfit::test {

/// Reads `bytes` as delimited text or a LIBSVM file. The last byte selects the options.
bool check_text(std::string_view bytes);
/// Reads the valid Arrow stream whose types and contents `bytes` selects.
bool check_arrow(std::string_view bytes);
/// Loads `bytes` as a model file, then summarizes, predicts and scores with the model.
bool check_model(std::string_view bytes);

}  // namespace gradfit::test
