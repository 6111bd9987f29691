// `minimize` on a user-supplied function, and the plot data types.

#include <nanobind/stl/pair.h>

#include <algorithm>

#include "support.hpp"

namespace gradfit::python {
namespace {

OwnedArray<double> copy_to_array(std::span<const double> x) {
  return to_array(std::vector(x.begin(), x.end()));
}

/// Wraps `function`, which must outlive the result.
ValueFunction make_value_function(const nb::callable& function) {
  return [&function](std::span<const double> x) {
    return nb::cast<double>(function(copy_to_array(x)));
  };
}

/// Minimizes `function` without releasing the GIL, since nearly all of the time is spent in Python.
Minimum minimize_callable(const nb::callable& function, const std::vector<double>& start,
                          const std::optional<nb::callable>& gradient,
                          const MinimizeOptions& options) {
  GradientFunction gradient_function;
  if (gradient) {
    gradient_function = [&](std::span<const double> x, std::span<double> out) {
      const auto values = nb::cast<DoubleArrayView>((*gradient)(copy_to_array(x)));
      std::copy_n(values.data(), std::min(values.size(), out.size()), out.begin());
    };
  }
  return minimize(make_value_function(function), start, gradient_function, options);
}

void define_minimize(nb::module_& module) {
  nb::class_<MinimizeOptions>(module, "MinimizeOptions")
      .def(nb::init<>())
      .def_rw("learning_rate", &MinimizeOptions::learning_rate, nb::arg().none())
      .def_rw("momentum", &MinimizeOptions::momentum)
      .def_rw("max_iter", &MinimizeOptions::max_iter)
      .def_rw("tol", &MinimizeOptions::tol, nb::arg().none())
      .def_rw("restarts", &MinimizeOptions::restarts)
      .def_rw("bounds", &MinimizeOptions::bounds)
      .def_rw("seed", &MinimizeOptions::seed)
      .def_rw("check_gradient", &MinimizeOptions::check_gradient);
  nb::class_<Descent>(module, "Descent")
      .def_prop_ro("status", [](const Descent& descent) { return to_string(descent.status); })
      .def_ro("message", &Descent::message)
      .def_prop_ro("points", make_array_getter(&Descent::points), nb::rv_policy::automatic)
      .def_prop_ro("values", make_array_getter(&Descent::values), nb::rv_policy::automatic);
  nb::class_<Minimum>(module, "Minimum")
      .def_ro("value", &Minimum::value)
      .def_ro("best", &Minimum::best)
      .def_ro("descents", &Minimum::descents)
      .def("make_plots", [](const Minimum& self, const nb::callable& function) {
        return plots_of(self, make_value_function(function));
      });
  module.def("minimize", minimize_callable, nb::arg(), nb::arg(), nb::arg().none(), nb::arg());
}

void define_plot_types(nb::module_& module) {
  nb::class_<Axis>(module, "Axis")
      .def_ro("label", &Axis::label)
      .def_ro("low", &Axis::low)
      .def_ro("high", &Axis::high)
      .def_ro("is_logarithmic", &Axis::is_logarithmic)
      .def_ro("is_whole", &Axis::is_whole)
      .def_ro("is_date", &Axis::is_date)
      .def_ro("names", &Axis::names);
  nb::enum_<Series::Kind>(module, "SeriesKind")
      .value("line", Series::Kind::line)
      .value("guide", Series::Kind::guide)
      .value("contour", Series::Kind::contour)
      .value("region", Series::Kind::region)
      .value("points", Series::Kind::points)
      .value("bars", Series::Kind::bars)
      .value("path", Series::Kind::path)
      .value("band", Series::Kind::band)
      .value("rug", Series::Kind::rug);
  nb::class_<Series>(module, "Series")
      .def_ro("kind", &Series::kind)
      .def_ro("label", &Series::label)
      .def_ro("colour", &Series::colour)
      .def_ro("shape", &Series::shape)
      .def_prop_ro("x", make_array_getter(&Series::x), nb::rv_policy::automatic)
      .def_prop_ro("y", make_array_getter(&Series::y), nb::rv_policy::automatic);
  nb::class_<Plot>(module, "Plot")
      .def_ro("name", &Plot::name)
      .def_ro("title", &Plot::title)
      .def_ro("keys", &Plot::keys)
      .def_ro("band_note", &Plot::band_note)
      .def_ro("x", &Plot::x)
      .def_ro("y", &Plot::y)
      .def_ro("series", &Plot::series);
}

/// Returns `model` with `coefficients` and with plot data for the rows of `x`. For a classifier,
/// `y` has indices into `labels`.
Model attach_plot_data(Model model, const std::vector<DoubleArrayView>& coefficients,
                       const Matrix& x, const DoubleArrayView& y,
                       const std::optional<DoubleArrayView>& weights,
                       std::vector<std::string> features, std::vector<std::string> labels) {
  const ScopedGilRelease gil_release;
  for (std::size_t k = 0; k < model.labels.size(); ++k) model.labels[k] = std::to_string(k);
  model.features = std::move(features);
  std::vector equations(model.equations().begin(), model.equations().end());
  for (std::size_t k = 0; k < equations.size(); ++k)
    equations[k].coefficients = to_vector(coefficients.at(k));
  model.set_equations(std::move(equations));
  model = model.surveyed(make_data(x, y, weights));
  model.labels = std::move(labels);
  return model;
}

}  // namespace

void define_plots_and_minimize(nb::module_& module, nb::class_<Model>& model) {
  define_plot_types(module);
  define_minimize(module);
  model.def("make_plots", [](const Model& self) { return plots_of(self); })
      .def_prop_ro("has_plot_data", [](const Model& self) { return self.survey != nullptr; })
      .def("with_plot_data", attach_plot_data, nb::arg(), nb::arg(), nb::arg(), nb::arg().none(),
           nb::arg(), nb::arg());
}

}  // namespace gradfit::python
