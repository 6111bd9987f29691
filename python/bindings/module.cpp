// The public C++ interface as `gradfit._core`. Its types are declared in `_core.pyi`.

#include <cmath>

#include "support.hpp"

namespace gradfit::python {
namespace {

using namespace nb::literals;

using OwnedDoubleArray = OwnedArray<double>;

struct DeviceMatrix : Matrix {
  nb::ndarray<nb::ro> array;
};

/// Defines the overloads of `make_dense_view` and `make_device_view` for `Value`. A view keeps its
/// array alive.
template <class Value>
void define_dense(nb::module_& module) {
  const auto make_view = [](const nb::ndarray<const Value, nb::ndim<2>, nb::device::cpu>& x) {
    return Matrix::strided(x.data(), x.shape(0), x.shape(1), x.stride(0), x.stride(1));
  };
  module.def("make_dense_view", make_view, "x"_a.noconvert(), nb::keep_alive<0, 1>());
  // A DLPack capsule gives up its array when it is read, so the view owns the array.
  const auto make_device_view =
      [](const nb::ndarray<const Value, nb::ndim<2>, nb::device::cuda>& x) {
        return DeviceMatrix{view_on_device(Matrix::strided(x.data(), x.shape(0), x.shape(1),
                                                           x.stride(0), x.stride(1))),
                            nb::ndarray<nb::ro>(x)};
      };
  module.def("make_device_view", make_device_view, "x"_a.noconvert());
}

/// Defines the overload of `make_csr_view` for `Value` and `Index`. The view keeps its arrays
/// alive.
template <class Value, class Index>
void define_csr(nb::module_& module) {
  const auto make_view = [](const ArrayView<Value>& values, const ArrayView<Index>& columns,
                            const ArrayView<Index>& row_starts, std::size_t column_count) {
    if (row_starts.size() == 0 || static_cast<std::size_t>(row_starts(row_starts.size() - 1)) >
                                      std::min(values.size(), columns.size())) {
      throw Error("the sparse matrix's indptr exceeds the length of its data; rebuild it");
    }
    return Matrix::csr(values.data(), columns.data(), row_starts.data(), row_starts.size() - 1,
                       column_count);
  };
  module.def("make_csr_view", make_view, "values"_a.noconvert(), "columns"_a.noconvert(),
             "row_starts"_a.noconvert(), "column_count"_a, nb::keep_alive<0, 1>(),
             nb::keep_alive<0, 2>(), nb::keep_alive<0, 3>());
}

Model fit_arrays(const Matrix& x, const DoubleArrayView& y,
                 const std::optional<DoubleArrayView>& weights,
                 const std::optional<DoubleArrayView>& offsets, const nb::dict& settings,
                 std::vector<std::string> labels, const std::optional<DoubleArrayView>& start,
                 std::optional<Checkpoint> resume, std::optional<CrossValidationPlan> plan,
                 bool singular_values, bool record_path, bool verbose) {
  Options options = convert_options(settings);
  options.resume = std::move(resume);
  if (plan) options.plan = std::move(*plan);
  options.singular_values = singular_values;
  options.record_path = record_path;
  if (start) options.start = to_vector(*start);
  const Monitor monitor = make_monitor(verbose);
  return run_fit_keeping_failed_model([&] {
    return fit(make_data(x, y, weights, offsets), options, {.labels = std::move(labels)}, monitor);
  });
}

/// Fits least squares to each column of `y`. The models have no feature names, since the estimators
/// do not need them.
std::vector<Model> fit_multi_target(const Matrix& x, const Matrix& y,
                                    const std::optional<DoubleArrayView>& weights,
                                    const nb::dict& settings, bool singular_values) {
  Options options = convert_options(settings);
  options.singular_values = singular_values;
  const Monitor monitor = make_monitor(false);
  std::vector<TargetFit> fits =
      run_without_gil([&] { return fit_targets(x, y, to_span(weights), options, monitor); });
  options.loss = Loss::squared;
  std::vector<Model> models(fits.size());
  for (std::size_t k = 0; k < fits.size(); ++k) {
    models[k].options = options;
    models[k].report = std::move(fits[k].report);
    static_cast<Equation&>(models[k]) = std::move(fits[k]);
  }
  return models;
}

/// Returns the margins of the rows of `x`. `coefficients` is concatenated over the equations, and
/// `remainders` has the low-order part of each intercept, or NaN where there is none.
OwnedDoubleArray compute_margins(const Matrix& x, const DoubleArrayView& coefficients,
                                 const DoubleArrayView& intercepts,
                                 const std::optional<DoubleArrayView>& remainders,
                                 std::size_t thread_count) {
  if (remainders && remainders->size() != intercepts.size())
    throw Error("remainders and intercepts must have the same length");
  std::vector<EquationView> equations(intercepts.size());
  for (std::size_t k = 0; k < equations.size(); ++k) {
    const std::size_t feature_count = coefficients.size() / equations.size();
    equations[k] = {{coefficients.data() + k * feature_count, feature_count}, intercepts(k)};
    if (remainders && !std::isnan((*remainders)(k)))
      equations[k].intercept_remainder = (*remainders)(k);
  }
  return to_array(run_without_gil([&] { return margins_of(x, equations, thread_count); }));
}

/// Returns a getter for the list of `member` of each of a model's equations.
template <class Value>
auto make_equation_getter(Value Equation::* member) {
  return [member](const Model& model) {
    std::vector<Value> values;
    for (const Equation& equation : model.equations()) values.push_back(equation.*member);
    return values;
  };
}

OwnedDoubleArray concatenate_coefficients(const Model& model) {
  std::vector<double> coefficients;
  coefficients.reserve(model.equations().size() * model.features.size());
  for (const Equation& equation : model.equations())
    coefficients.insert(coefficients.end(), equation.coefficients.begin(),
                        equation.coefficients.end());
  return to_array(std::move(coefficients));
}

void define_model(nb::module_& module) {
  nb::class_<Checkpoint>(module, "Checkpoint")
      .def(nb::init<>())
      .def_ro("steps", &Checkpoint::steps)
      .def_ro("rows", &Checkpoint::rows)
      .def_ro("weight", &Checkpoint::weight);

  nb::class_<Report>(module, "Report")
      .def_prop_ro("status", [](const Report& report) { return to_string(report.status); })
      .def_ro("message", &Report::message)
      .def_prop_ro("diagnostic",
                   [](const Report& report) {
                     return to_parts(get_diagnostic(report.message, report.structured_message));
                   })
      .def_ro("iterations", &Report::iterations)
      .def_ro("objective", &Report::objective)
      .def_ro("gap", &Report::gap)
      .def_ro("stable_rate", &Report::stable_rate)
      .def_ro("stopped_early", &Report::stopped_early)
      .def_ro("rank", &Report::rank)
      .def_ro("separating_features", &Report::separating_features)
      .def_prop_ro("singular_values", make_array_getter(&Report::singular_values),
                   nb::rv_policy::automatic)
      .def_prop_ro("loss_history", make_array_getter(&Report::loss_history),
                   nb::rv_policy::automatic);

  nb::class_<Model> model(module, "Model");
  define_tables(module, model);
  define_plots_and_minimize(module, model);
  define_cross_validation(module, model);
  define_export(module, model);
  define_pickling(module, model);
  model.def_prop_ro("coefficients", concatenate_coefficients, nb::rv_policy::automatic)
      .def_prop_ro("intercepts", make_equation_getter(&Equation::intercept))
      .def_prop_ro("intercept_remainders", make_equation_getter(&Equation::intercept_remainder))
      .def_ro("report", &Model::report)
      .def_ro("checkpoint", &Model::checkpoint)
      .def("get_option",
           [](const Model& self, std::string_view name) { return get_option(self.options, name); });
}

}  // namespace
}  // namespace gradfit::python

// threadpoolctl finds this library by these symbols, and calls them through ctypes.
extern "C" NB_EXPORT int gradfit_get_thread_count() {
  return static_cast<int>(gradfit::get_default_thread_count());
}

extern "C" NB_EXPORT void gradfit_set_thread_count(int thread_count) {
  // threadpoolctl restores a count by setting it. No limit must remain then, so that a later change
  // of the CPU affinity or of `OMP_NUM_THREADS` still applies.
  gradfit::set_default_thread_limit(0);
  if (thread_count > 0 && thread_count != gradfit_get_thread_count())
    gradfit::set_default_thread_limit(static_cast<std::size_t>(thread_count));
}

NB_MODULE(_core, module) {
  using namespace gradfit::python;
  nb::register_exception_translator([](const std::exception_ptr& exception, void* /*payload*/) {
    try {
      std::rethrow_exception(exception);
    } catch (const gradfit::Error& error) {
      const nb::object make_error = nb::module_::import_("gradfit._errors").attr("make_error");
      PyErr_SetObject(PyExc_ValueError, make_error(to_parts(error.get_diagnostic())).ptr());
    } catch (const gradfit::Interrupted&) {
      if (PyErr_Occurred() == nullptr) PyErr_SetNone(PyExc_KeyboardInterrupt);
    }
  });
  module.attr("version") = gradfit::version();
  module.def("get_default_thread_count", gradfit::get_default_thread_count);

  nb::class_<gradfit::Matrix>(module, "Matrix")
      .def_ro("rows", &gradfit::Matrix::rows)
      .def_ro("columns", &gradfit::Matrix::columns)
      .def_prop_ro("is_sparse", &gradfit::Matrix::is_sparse)
      .def_prop_ro("is_on_device", &gradfit::Matrix::is_on_device);
  const nb::class_<DeviceMatrix, gradfit::Matrix> device_matrix(module, "DeviceMatrix");
  define_dense<double>(module);
  define_dense<float>(module);
  define_csr<double, std::int32_t>(module);
  define_csr<double, std::int64_t>(module);
  define_csr<float, std::int32_t>(module);
  define_csr<float, std::int64_t>(module);
  define_model(module);
  define_distributed(module);
  define_cell_text(module);
  define_used_columns(module);

  module.def("fit", fit_arrays, "x"_a, "y"_a, "weights"_a.none(), "offsets"_a.none(), "options"_a,
             "labels"_a, "start"_a.none(), "resume"_a.none(), "plan"_a.none(), "singular_values"_a,
             "record_path"_a, "verbose"_a);

  module.def("fit_targets", fit_multi_target, "x"_a, "y"_a, "weights"_a.none(), "options"_a,
             "singular_values"_a);
  module.def("compute_margins", compute_margins, "x"_a, "coefficients"_a, "intercepts"_a,
             "remainders"_a.none(), "thread_count"_a);
}
