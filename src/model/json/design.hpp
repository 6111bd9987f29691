#pragma once

#include <nlohmann/json.hpp>
#include <span>
#include <string>

#include "gradfit/column.hpp"
#include "gradfit/design.hpp"

/// The `design` member of the file of a model that has a formula.
namespace gradfit::model {

/// Appends that member to `text`, with one line per factor and term.
void append_design(const DesignInfo& design, std::string& text);

/// Throws `Error` unless `json` is a valid design over `columns`.
DesignInfo read_design(const nlohmann::json& json, std::span<const Column> columns);

}  // namespace gradfit::model
