// A model as SQL, C or ONNX, and the conversion of an estimator's attributes to a model.

#include "support.hpp"

namespace gradfit::python {
namespace {

/// Returns a model with one equation for each of `intercepts`. `coefficients` is concatenated over
/// the equations. The model takes its status and iteration count from `report`, if there is one.
Model make_linear_model(std::vector<std::string> features, std::vector<std::string> labels,
                        const DoubleArrayView& coefficients, const std::vector<double>& intercepts,
                        const std::vector<std::optional<double>>& remainders,
                        const nb::dict& settings, const Report* report) {
  const std::size_t feature_count = features.size();
  if (coefficients.size() != intercepts.size() * feature_count)
    throw Error("coef_ does not have one column for each feature; correct its shape");
  std::vector<Equation> equations;
  for (std::size_t k = 0; k < intercepts.size(); ++k) {
    const double* first = coefficients.data() + k * feature_count;
    equations.push_back({{first, first + feature_count}, intercepts[k], remainders.at(k)});
  }
  Model model;
  model.set_equations(std::move(equations));
  model.features = std::move(features);
  model.labels = std::move(labels);
  model.options = convert_options(settings);
  model.report.status = Status::completed;
  if (report != nullptr) model.report = *report;
  // These indices may refer to a subset of the features.
  model.report.constant_features = model.report.collinear_features = {};
  model.report.separating_features = {};
  return model;
}

Model replace_labels(Model model, std::vector<std::string> labels) {
  if (labels.size() != model.labels.size()) throw Error("the number of labels must not change");
  model.labels = std::move(labels);
  return model;
}

/// Returns a regression model whose predicted values are the margins of the classifier `model`.
Model make_margin_model(Model model) {
  model.labels.clear();
  model.options.loss = Loss::squared;
  return model;
}

nb::bytes serialize_as_onnx(const Model& model, std::optional<bool> has_matrix_input,
                            OnnxScores scores, bool has_string_labels) {
  const std::string bytes = run_without_gil(
      [&] { return to_onnx(model, {has_matrix_input, scores, has_string_labels}); });
  return nb::bytes(bytes.data(), bytes.size());
}

}  // namespace

void define_export(nb::module_& module, nb::class_<Model>& model_class) {
  using namespace nb::literals;
  nb::enum_<OnnxScores>(module, "OnnxScores")
      .value("automatic", OnnxScores::automatic)
      .value("margins", OnnxScores::margins)
      .value("one_vs_rest", OnnxScores::one_vs_rest)
      .value("modified_huber", OnnxScores::modified_huber);
  module.def("make_linear_model", make_linear_model, "features"_a, "labels"_a, "coefficients"_a,
             "intercepts"_a, "remainders"_a, "options"_a, "report"_a.none());
  const auto format_sql = [](const Model& self, const std::string& table,
                             const std::vector<std::string>& keep,
                             std::optional<std::string_view> dialect) {
    return to_sql(self, table, keep, dialect.transform(parse_sql_dialect));
  };
  model_class.def("to_sql", format_sql, "table"_a, "keep"_a, "dialect"_a.none())
      .def("to_c", to_c)
      .def("to_onnx", serialize_as_onnx, "has_matrix_input"_a = nb::none(),
           "scores"_a = OnnxScores::automatic, "has_string_labels"_a = false)
      .def("replace_labels", replace_labels)
      .def("make_margin_model", make_margin_model);
}

}  // namespace gradfit::python
