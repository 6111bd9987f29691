#include <nanobind/stl/pair.h>

#include <gradfit/penalty_path.hpp>

#include "support.hpp"

namespace gradfit::python {
namespace {

std::vector<std::size_t> to_indices(const ArrayView<std::int64_t>& array) {
  return {array.data(), array.data() + array.size()};
}

/// Returns a getter for an array of the values that `append` extracts from each trial, ordered by
/// candidate, then by fold.
template <class Append>
auto make_trial_getter(Append append) {
  return [append](const CrossValidation& validation) {
    std::vector<double> values;
    for (const CrossValidation::Candidate& candidate : validation.candidates) {
      for (const CrossValidation::Trial& trial : candidate.trials) append(trial, values);
    }
    return to_array(std::move(values));
  };
}

std::vector<Penalty> to_penalties(const std::vector<std::pair<double, double>>& l1_and_l2) {
  std::vector<Penalty> penalties;
  penalties.reserve(l1_and_l2.size());
  for (const auto& [l1, l2] : l1_and_l2) penalties.push_back({l1, l2});
  return penalties;
}

/// Fits least squares without an intercept along `penalties`. Returns the coefficients,
/// concatenated over the penalties, and the report of each fit.
std::pair<OwnedArray<double>, std::vector<Report>> fit_array_path(
    const Matrix& x, const DoubleArrayView& y, const std::optional<DoubleArrayView>& weights,
    const std::vector<std::pair<double, double>>& penalties, bool positive, double tol,
    std::int64_t max_iter, const std::optional<DoubleArrayView>& start) {
  PenaltyPathOptions options{
      .intercept = false, .positive = positive, .tol = tol, .max_iter = max_iter};
  if (start) options.start = to_vector(*start);
  const Monitor monitor = make_monitor(false);
  std::vector<TargetFit> fits = run_without_gil([&] {
    return fit_penalty_path(make_data(x, y, weights), to_penalties(penalties), options, monitor);
  });
  std::vector<double> coefficients;
  coefficients.reserve(fits.size() * x.columns);
  std::vector<Report> reports;
  for (TargetFit& path_fit : fits) {
    coefficients.append_range(std::exchange(path_fit.coefficients, {}));
    reports.push_back(std::move(path_fit.report));
  }
  return {to_array(std::move(coefficients)), std::move(reports)};
}

}  // namespace

void define_cross_validation(nb::module_& module, nb::class_<Model>& model) {
  nb::class_<CrossValidationPlan>(module, "CrossValidationPlan")
      .def(nb::init<>())
      .def_rw("is_on_sum", &CrossValidationPlan::is_on_sum)
      .def_rw("keeps_fits", &CrossValidationPlan::keeps_fits)
      .def("add_path",
           [](CrossValidationPlan& plan, const std::vector<std::pair<double, double>>& penalties) {
             plan.paths.push_back(to_penalties(penalties));
           })
      .def("add_fold", [](CrossValidationPlan& plan, const ArrayView<std::int64_t>& train,
                          const ArrayView<std::int64_t>& test) {
        plan.folds.push_back({to_indices(train), to_indices(test)});
      });

  using Trial = CrossValidation::Trial;
  using Values = std::vector<double>;
  nb::class_<CrossValidation>(module, "CrossValidation")
      .def_ro("chosen", &CrossValidation::chosen)
      .def_ro("unfinished", &CrossValidation::unfinished)
      .def("get_losses",
           make_trial_getter([](const Trial& trial, Values& out) { out.push_back(trial.loss); }))
      .def("get_iteration_counts", make_trial_getter([](const Trial& trial, Values& out) {
             out.push_back(static_cast<double>(trial.iterations));
           }))
      .def("get_parameters", make_trial_getter([](const Trial& trial, Values& out) {
             for (const Equation& equation : trial.equations) {
               out.insert(out.end(), equation.coefficients.begin(), equation.coefficients.end());
               out.push_back(equation.intercept);
             }
           }));
  model.def_ro("cross_validation", &Model::cross_validation);

  using namespace nb::literals;
  module.def("fit_penalty_path", fit_array_path, "x"_a, "y"_a, "weights"_a.none(), "penalties"_a,
             "positive"_a, "tol"_a, "max_iter"_a, "start"_a.none());
}

}  // namespace gradfit::python
