// Times one job through the public API, and prints its median duration in seconds.
// Usage: gradfit_library_job JOB DATA MODEL OUTPUT [OPTION VALUE]...

#include <functional>
#include <gradfit/gradfit.hpp>
#include <iostream>
#include <map>
#include <numeric>
#include <string>
#include <vector>

#include "timing.hpp"

namespace {

void run_job(const std::vector<std::string>& arguments) {
  using namespace gradfit;
  const std::string& job = arguments.at(0);
  const std::string& data_path = arguments.at(1);
  const std::string& model_path = arguments.at(2);
  const std::string& output_path = arguments.at(3);
  Options options{.plots = job == "report"};
  for (std::size_t k = 4; k < arguments.size(); k += 2)
    set_option(options, arguments[k], arguments.at(k + 1));
  const Model loaded_model = job == "save" ? Model::load(model_path) : Model();

  const std::map<std::string, std::function<void(const TextSink&)>> writers{
      {"report", [&](const auto& sink) { sink(report_page(fit_file(data_path, options).model)); }},
      {"predict",
       [&](const auto& sink) {
         write_predictions(Model::load(model_path), std::vector{Source::file(data_path)}, options,
                           sink);
       }},
      {"score", [&](const auto& sink) {
         sink(summary_json(score_file(Model::load(model_path), data_path)));
       }}};
  const auto run_once = [&] {
    if (job == "fit") return fit_file(data_path, options).model.save(output_path);
    if (job == "save") return loaded_model.save(output_path);
    if (job == "load") return static_cast<void>(Model::load(model_path));
    write_file(output_path, writers.at(job));
  };

  constexpr double min_total_seconds = 0.3;  // The same as in the other interfaces' benchmarks.
  std::vector<double> durations;
  while (durations.size() < 3 ||
         std::reduce(durations.begin(), durations.end()) < min_total_seconds)
    durations.push_back(benchmarks::measure_seconds(run_once));
  std::cout << benchmarks::compute_median(durations) << '\n';
}

}  // namespace

int main(int argc, char** argv) {
  try {
    run_job({argv + 1, argv + argc});
  } catch (const std::exception& error) {
    std::cerr << error.what() << '\n';
    return 1;
  }
}
