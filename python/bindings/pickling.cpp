// A pickle contains the text of the model file. An estimator's long vectors are stored separately
// as arrays, which load about 100 times faster than text.

#include <nanobind/stl/pair.h>

#include <array>

#include "support.hpp"

namespace gradfit::python {
namespace {

constexpr std::array checkpoint_members{&Checkpoint::last, &Checkpoint::mean,
                                        &Checkpoint::deviation, &Checkpoint::low,
                                        &Checkpoint::high};

/// Serializes `model` without its coefficients, which the estimator stores as `coef_`. Returns the
/// JSON text and the checkpoint's vectors.
std::pair<std::string, std::vector<OwnedArray<double>>> pack_model(const Model& model) {
  Model stripped;
  stripped.labels = model.labels;
  stripped.options = model.options;
  stripped.report = model.report;
  stripped.report.constant_features = stripped.report.collinear_features = {};
  stripped.report.separating_features = {};
  stripped.checkpoint = model.checkpoint;
  std::vector<Equation> equations;
  for (const Equation& equation : model.equations())
    equations.push_back({{}, equation.intercept, equation.intercept_remainder});
  stripped.set_equations(std::move(equations));

  std::vector<OwnedArray<double>> arrays;
  for (const auto member : checkpoint_members) {
    if (stripped.checkpoint)
      arrays.push_back(to_array(std::exchange(*stripped.checkpoint.*member, {})));
  }
  return {stripped.to_json(), std::move(arrays)};
}

/// The inverse of `pack_model`.
Model unpack_model(std::string_view text, const std::vector<DoubleArrayView>& arrays) {
  Model model = Model::from_json(text);
  for (std::size_t k = 0; k < checkpoint_members.size(); ++k) {
    if (model.checkpoint) *model.checkpoint.*checkpoint_members[k] = to_vector(arrays.at(k));
  }
  return model;
}

}  // namespace

void define_pickling(nb::module_& module, nb::class_<Model>& model) {
  model.def("__getstate__", &Model::to_json)
      .def("__setstate__",
           [](Model& self, std::string_view text) { new (&self) Model(Model::from_json(text)); })
      .def("to_json", &Model::to_json)
      .def("pack", pack_model);
  module.def("parse_model", Model::from_json);
  module.def("unpack", unpack_model);
}

}  // namespace gradfit::python
