// The table pipeline.

#include <nanobind/stl/pair.h>
#include <nanobind/stl/tuple.h>

#include <gradfit/terminal.hpp>

#include "support.hpp"

namespace gradfit::python {
namespace {

using Sources = std::vector<Source>;

Model fit_sources(const Sources& data, const nb::dict& settings, const Sources& test, bool plots,
                  bool verbose) {
  Options options = convert_options(settings);
  options.record_path = true;
  options.plots = plots;
  const Monitor monitor = make_monitor(verbose);
  return run_fit_keeping_failed_model(
      [&] { return fit_table(data, options, test, monitor).model; });
}

/// Returns the predicted values, class indices, probabilities and notes.
auto predict_sources(const TablePredictor& predictor, const Sources& data,
                     const nb::dict& settings) {
  const Options options = convert_options(settings);
  Predictions result =
      run_without_gil([&] { return predictor.predict(data, options, make_monitor(false)); });
  return std::tuple(to_array(std::move(result.values)), to_array(std::move(result.classes)),
                    to_array(std::move(result.probabilities)), std::move(result.notes));
}

/// Returns the metrics as JSON, and their notes.
auto score_sources(const Model& model, const Sources& data, const nb::dict& settings) {
  const Options options = convert_options(settings);
  const Metrics metrics =
      run_without_gil([&] { return score_table(model, data, options, make_monitor(false)); });
  return std::pair(summary_json(metrics), metrics.notes);
}

/// Returns the notes on the training rows, the test rows and the statistics of a fit.
std::vector<DiagnosticParts> list_fit_notes(const Model& model) {
  std::vector<DiagnosticParts> notes;
  for (const Diagnostic& note : make_reading_diagnostics(model)) notes.push_back(to_parts(note));
  for (const std::string& note : model.test.value_or(Metrics()).notes)
    notes.push_back(to_parts("in the test rows, " + note));
  if (const auto& statistics = model.statistics; statistics && !statistics->withheld.empty()) {
    Diagnostic note = get_diagnostic(statistics->withheld, statistics->structured_withheld);
    note.parts.insert(note.parts.begin(), {"statistics omitted: "});
    notes.push_back(to_parts(note));
  }
  return notes;
}

/// Maps each option name to whether it is a list, whether it is text, and whether it is a reader
/// option.
nb::dict describe_options() {
  nb::dict options;
  for (const OptionInfo& info : option_table()) {
    options[nb::cast(info.name)] = std::tuple(
        info.type == OptionType::list, info.type == OptionType::text, is_about_reading(info));
  }
  return options;
}

}  // namespace

void define_tables(nb::module_& module, nb::class_<Model>& model_class) {
  define_sources(module);
  define_command(module);
  model_class.def_ro("labels", &Model::labels)
      .def("format_summary",
           [](const Model& self, std::size_t max_count) {
             return escape_for_terminal(summary(self, max_count));
           })
      .def("format_summary_json", [](const Model& self) { return summary_json(self); })
      .def("get_notes", list_fit_notes)
      .def("save", [](const Model& self, const nb::bytes& path) {
        run_without_gil([&] { self.save(to_string_view(path)); });
      });
  module.def("load", [](const nb::bytes& path) {
    return run_without_gil([&] { return Model::load(to_string_view(path)); });
  });
  module.def("fit_table", fit_sources);
  nb::class_<TablePredictor>(module, "TablePredictor")
      .def(nb::init<const Model&>())
      .def("predict", predict_sources);
  module.def("score_table", score_sources);
  module.def("compute_plot_data", [](const Model& model, const Sources& data) {
    return run_without_gil([&] { return survey_table(model, data, {}, make_monitor(false)); });
  });
  module.def("write_report", [](const Model& model, const nb::bytes& path) {
    run_without_gil([&] {
      write_file(to_string_view(path), [&](const TextSink& sink) { sink(report_page(model)); });
    });
  });
  module.attr("options") = describe_options();
}

}  // namespace gradfit::python
