#pragma once

#include <nanobind/nanobind.h>
#include <nanobind/ndarray.h>
#include <nanobind/stl/optional.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/string_view.h>
#include <nanobind/stl/tuple.h>
#include <nanobind/stl/variant.h>
#include <nanobind/stl/vector.h>

#include <gradfit/gradfit.hpp>
#include <memory>

namespace gradfit::python {

namespace nb = nanobind;

/// A read-only view of a contiguous 1-D array.
template <class Value>
using ArrayView = nb::ndarray<const Value, nb::ndim<1>, nb::c_contig, nb::device::cpu>;
using DoubleArrayView = ArrayView<double>;
/// A 1-D NumPy array that owns its values.
template <class Value>
using OwnedArray = nb::ndarray<nb::numpy, Value, nb::ndim<1>>;

/// Moves `values` into a NumPy array without copying them.
template <class Value>
OwnedArray<Value> to_array(std::vector<Value> values) {
  auto owned = std::make_unique<std::vector<Value>>(std::move(values));
  const nb::capsule owner(owned.get(), [](void* pointer) noexcept {
    delete static_cast<std::vector<Value>*>(pointer);
  });
  std::vector<Value>& vector = *owned.release();
  return {vector.data(), {vector.size()}, owner};
}

inline std::vector<double> to_vector(const DoubleArrayView& array) {
  return {array.data(), array.data() + array.size()};
}

/// Returns a getter that copies `member` to a NumPy array.
template <class Owner>
auto make_array_getter(std::vector<double> Owner::* member) {
  return [member](const Owner& owner) { return to_array(owner.*member); };
}

/// Returns a view of `array`, or an empty span if it is absent.
inline std::span<const double> to_span(const std::optional<DoubleArrayView>& array) {
  return array ? std::span(array->data(), array->size()) : std::span<const double>();
}

inline Data make_data(const Matrix& x, const DoubleArrayView& y,
                      const std::optional<DoubleArrayView>& weights,
                      const std::optional<DoubleArrayView>& offsets = {}) {
  return {x, {y.data(), y.size()}, to_span(weights), to_span(offsets)};
}

/// Returns a view of `bytes`. Paths are passed as bytes, since they need not be valid UTF-8.
inline std::string_view to_string_view(const nb::bytes& bytes) {
  return {bytes.c_str(), bytes.size()};
}

/// Like `nb::gil_scoped_release`, but does not abort in a daemon thread that outlives the
/// interpreter.
class ScopedGilRelease {
 public:
  ScopedGilRelease() = default;
  ~ScopedGilRelease();
  ScopedGilRelease(const ScopedGilRelease&) = delete;
  ScopedGilRelease& operator=(const ScopedGilRelease&) = delete;

 private:
  PyThreadState* state_ = PyEval_SaveThread();
};

/// Like `nb::gil_scoped_acquire`, but does not abort in a daemon thread that outlives the
/// interpreter.
class ScopedGilAcquire {
 public:
  ScopedGilAcquire();
  ~ScopedGilAcquire() { PyGILState_Release(state_); }
  ScopedGilAcquire(const ScopedGilAcquire&) = delete;
  ScopedGilAcquire& operator=(const ScopedGilAcquire&) = delete;

 private:
  PyGILState_STATE state_{};
};

/// Calls `function` with the GIL released, and returns its result.
template <class Function>
auto run_without_gil(const Function& function) {
  const ScopedGilRelease gil_release;
  return function();
}

/// Calls `fit` with the GIL released. If the fit fails, returns its last model, so that Python can
/// warn or raise according to the status.
template <class Fit>
Model run_fit_keeping_failed_model(const Fit& fit) {
  try {
    return run_without_gil(fit);
  } catch (const FitFailure& failure) {
    return failure.last();
  }
}

/// Converts `settings`, a dict of option names and values. A value of None leaves its option unset.
Options convert_options(const nb::dict& settings);

/// A `Diagnostic` as `gradfit._errors` represents it.
using DiagnosticParts = std::vector<std::tuple<std::string, std::string, std::optional<bool>>>;
/// Escapes the text, which may quote a path or a cell that is not valid UTF-8.
DiagnosticParts to_parts(const Diagnostic& diagnostic);

/// Returns a monitor that runs Python's signal handlers, shows the progress line on a terminal or
/// in a notebook until it is destroyed and, if `verbose`, prints each epoch's loss.
Monitor make_monitor(bool verbose);

// Each function adds the bindings of one source file to `module`, and to the `Model` class if
// given.
void define_distributed(nb::module_& module);
void define_sources(nb::module_& module);
void define_command(nb::module_& module);
void define_cell_text(nb::module_& module);
void define_used_columns(nb::module_& module);
void define_export(nb::module_& module, nb::class_<Model>& model_class);
void define_pickling(nb::module_& module, nb::class_<Model>& model);
void define_cross_validation(nb::module_& module, nb::class_<Model>& model);
void define_tables(nb::module_& module, nb::class_<Model>& model_class);
void define_plots_and_minimize(nb::module_& module, nb::class_<Model>& model);

}  // namespace gradfit::python
