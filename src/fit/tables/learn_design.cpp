#include "fit/tables/learn_design.hpp"

#include <algorithm>

#include "design/formula_design.hpp"
#include "design/terms.hpp"

namespace gradfit::model {

void learn_design(SegmentedTable& table, const table::Schema& schema, ValueScan scan,
                  Model& model) {
  if (schema.formula) {
    for (const formula::Variable& variable : schema.formula->variables)
      scan.requests.push_back(design::make_sample_request(variable, model.columns));
    const bool needs_scan = std::ranges::any_of(scan.requests, &design::SampleRequest::max_size);
    design::build_formula_design(*schema.formula,
                                 needs_scan
                                     ? table.reduce(scan).samples
                                     : std::vector<design::ValueSample>(scan.requests.size()),
                                 model);
  } else {
    model.design = design::make_default_design(model.columns);
  }
  model.features = design::make_feature_names(model.design, model.columns);
  if (const auto& indices = scan.parsing.libsvm_indices) {
    for (const std::int32_t index : *indices) model.features.push_back(std::to_string(index));
  } else if (model.features.empty()) {
    fail(
        "{}: every column besides the target is empty, an identifier, or text that is nearly all "
        "distinct; add a feature, or keep a column with @features or @categorical",
        schema.name);
  }
}

}  // namespace gradfit::model
