// The command's entry point, with Python's readers and writers of binary formats.

#include "arguments.hpp"
#include "program.hpp"
#include "support.hpp"

namespace gradfit::python {
namespace {

/// Returns `function()`, called with the GIL. Converts a Python exception to the C++ one that the
/// command reports.
template <class Function>
auto call_from_command(const Function& function) {
  const nb::gil_scoped_acquire gil;
  try {
    return function();
  } catch (const nb::python_error& error) {
    if (error.matches(PyExc_MemoryError)) throw std::bad_alloc();
    const nb::bytes message(nb::str(error.value()).attr("encode")("utf-8", "surrogateescape"));
    throw Error(message.c_str());
  }
}

nb::list convert_paths(std::span<const std::string> paths) {
  nb::list converted;
  for (const std::string& path : paths) converted.append(nb::bytes(path.data(), path.size()));
  return converted;
}

/// Calls `make_opener` with the training paths and the options of a valid command line. Only `fit`
/// has training paths.
nb::object create_opener(const nb::callable& make_opener, std::span<const char* const> argv) {
  const cli::Arguments arguments =
      cli::parse_arguments(static_cast<int>(argv.size()), argv.data()).value();
  const nb::list training_paths =
      arguments.command == cli::Command::fit ? convert_paths(arguments.data_paths) : nb::list();
  nb::dict settings;
  for (const OptionInfo& info : option_table())
    settings[nb::cast(info.name)] = get_option(arguments.options, info.name);
  return make_opener(training_paths, settings);
}

/// Converts `columns` to the dict that `TableEncoder.encode_batch` takes.
nb::dict convert_output_columns(std::vector<cli::OutputColumn> columns) {
  nb::dict converted;
  for (auto& [name, values] : columns) {
    if (auto* numbers = std::get_if<std::vector<double>>(&values)) {
      converted[nb::cast(name)] = to_array(std::move(*numbers));
    } else if (auto* classes = std::get_if<cli::LabelColumn>(&values)) {
      converted[nb::cast(name)] = nb::make_tuple(std::vector(std::from_range, classes->labels),
                                                 to_array(std::move(classes->indices)));
    } else {
      converted[nb::cast(name)] = std::get<std::vector<std::string>>(values);
    }
  }
  return converted;
}

/// Runs the command and returns its exit status. The result of `make_opener` opens its data files,
/// and that of `make_encoder` encodes an output file of a binary format.
int run_command(const std::vector<nb::bytes>& arguments, const nb::callable& make_opener,
                const nb::callable& make_encoder) {
  std::vector<const char*> argv;
  argv.reserve(arguments.size());
  for (const nb::bytes& argument : arguments) argv.push_back(argument.c_str());
  nb::object opener;
  nb::list opened_sources;  // Each object owns the memory that its `Source` refers to.
  const auto open_source = [&](const std::string& path, const std::optional<std::string>& sheet) {
    return call_from_command([&] {
      if (!opener.is_valid()) opener = create_opener(make_opener, argv);
      const nb::object source = opener(nb::bytes(path.data(), path.size()), sheet);
      opened_sources.append(source);
      return nb::cast<Source>(source);
    });
  };
  nb::object encoder;
  const auto encode_batch = [&](std::vector<cli::OutputColumn> columns, const TextSink& sink) {
    call_from_command([&] {
      const nb::bytes encoded(columns.empty() ? encoder.attr("finish_file")()
                                              : encoder.attr("encode_batch")(
                                                    convert_output_columns(std::move(columns))));
      sink(to_string_view(encoded));
    });
  };
  const auto create_encoder = [&](const std::string& format,
                                  const std::vector<std::string>& paths) {
    call_from_command([&] { encoder = make_encoder(format, convert_paths(paths)); });
    return cli::BatchEncoder(encode_batch);
  };
  return run_without_gil([&] {
    return cli::run_program(static_cast<int>(argv.size()), argv.data(), open_source,
                            create_encoder);
  });
}

}  // namespace

void define_command(nb::module_& module) { module.def("run_command", run_command); }

}  // namespace gradfit::python
