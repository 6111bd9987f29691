#include "fuzz/checks.hpp"

#include <algorithm>
#include <array>
#include <cmath>
#include <functional>
#include <stdexcept>

#include "fuzz/arrow_stream.hpp"
#include "support/tables.hpp"

namespace gradfit::test {
namespace {

void check_invariant(bool condition, const char* description) {
  if (!condition) throw std::logic_error(description);
}

/// Decodes reader options from one byte.
Options make_options(unsigned option_bits) {
  Options options{.threads = 1};
  if ((option_bits & 0xC0U) != 0xC0U) return options;  // A final newline selects none.
  if ((option_bits & 1U) != 0) options.header = (option_bits & 2U) != 0;
  if ((option_bits & 4U) != 0) options.decimal = ",";
  if ((option_bits & 8U) != 0) options.date_order = DateOrder::mdy;
  if ((option_bits & 16U) != 0) options.missing = {"1", "-"};
  if ((option_bits & 32U) != 0) options.encoding = "gbk";
  return options;
}

/// Checks that the parsed values are finite, and that a saved model encodes the same features from
/// the source. Returns false if the source is rejected.
bool check_source(const std::function<Source()>& open_source, const Options& options) {
  PreparedTable table;
  try {
    table = prepare_table(std::array{open_source()}, options);
  } catch (const Error&) {
    return false;
  }
  const auto is_finite = [](double value) { return std::isfinite(value); };
  check_invariant(table.y.size() == table.row_count && std::ranges::all_of(table.y, is_finite),
                  "each row must have a finite target");
  check_invariant(std::ranges::all_of(table.x, is_finite), "the features must be finite");

  Model model;
  model.features = table.features;
  model.columns = table.columns;
  model.options = {.loss = Loss::squared, .missing = options.missing};
  // Small enough that no sum can overflow.
  for (std::size_t j = 0; j < model.features.size(); ++j)
    model.coefficients.push_back(1e-9 / static_cast<double>(j + 1));
  const std::string json = model.to_json();
  model = Model::from_json(json);
  check_invariant(model.to_json() == json, "the model must round-trip through JSON");
  summary(model);
  std::vector<double> predicted;
  try {
    predicted = predict_table(model, std::array{open_source()}, options).values;
  } catch (const Error&) {
    return true;  // Prediction also reads rows without a target, and may reject them.
  }
  if (predicted.size() != table.row_count) return true;
  const std::vector<double> expected =
      model.margins(Matrix::row_major(table.x.data(), table.row_count, table.features.size()), 1);
  for (std::size_t row = 0; row < table.row_count; ++row) {
    double magnitude = 0;
    for (std::size_t j = 0; j < table.features.size(); ++j)
      magnitude += 1e-9 * std::abs(table.x[row * table.features.size() + j]);
    check_invariant(std::abs(predicted[row] - expected[row]) <= 1e-12 * magnitude + 1e-300,
                    "prediction must encode the same features as fitting");
  }
  return true;
}

}  // namespace

bool check_text(std::string_view bytes) {
  const Options options =
      make_options(bytes.empty() ? 0 : static_cast<unsigned char>(bytes.back()));
  if (!bytes.empty() && static_cast<unsigned char>(bytes.back()) >= 0xC0U) bytes.remove_suffix(1);
  return check_source([&] { return Source::text(bytes); }, options);
}

bool check_arrow(std::string_view bytes) {
  FuzzArrowStream stream(bytes);
  Options options{.threads = 1};
  if (bytes.size() % 3 == 0) options.categorical = {"a"};
  return check_source([&] { return Source::arrow(stream.rewind()); }, options);
}

bool check_model(std::string_view bytes) {
  Model model;
  try {
    model = Model::from_json(bytes);
  } catch (const Error&) {
    return false;
  }
  check_invariant(Model::from_json(model.to_json()).to_json() == model.to_json(),
                  "the model must round-trip through JSON");
  summary(model);
  summary_json(model);
  try {
    const Options options{.threads = 1};
    const std::array table{
        Source::text("x1,x2,x,town,day,paid,label,y\n1,2,,b,1/2/2024,true,0,1\n")};
    write_predictions(
        model, predict_table(model, table, options), [](std::string_view /*text*/) {}, 1);
    summary(score_table(model, table, options), model);
  } catch (const Error&) {
    return true;  // The model may need other columns.
  }
  return true;
}

}  // namespace gradfit::test
