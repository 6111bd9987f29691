#include <cmath>
#include <ranges>

#include "backend/cpu/margins.hpp"
#include "core/fail.hpp"
#include "core/rows.hpp"
#include "data/row_margins.hpp"
#include "data/target_summary.hpp"
#include "design/categories.hpp"
#include "loss/loss.hpp"
#include "model/classes.hpp"
#include "model/metrics.hpp"
#include "model/plot_data/plot_data.hpp"
#include "model/predict.hpp"
#include "reduction/cost_model.hpp"
#include "table/values/numbers.hpp"

namespace gradfit {
namespace {

/// Returns the target value of each class: its label if all labels are numbers, otherwise its
/// index.
std::vector<double> get_label_values(const std::vector<std::string>& labels) {
  std::vector<double> values;
  for (const std::string& label : labels) {
    if (const auto number = table::parse_plain_number(label)) values.push_back(*number);
  }
  if (values.size() < labels.size()) values.assign_range(std::views::iota(0UZ, labels.size()));
  return values;
}

/// Throws `Error` if `x` is malformed or its column count does not match `equations`.
template <class Equations>
void check_features(const Matrix& x, const Equations& equations, ThreadPool& thread_pool) {
  for (const auto& equation : equations) {
    if (x.columns != equation.coefficients.size()) {
      fail("X has {} columns, but the model has {} features; give the same ones, in order",
           x.columns, equation.coefficients.size());
    }
  }
  check_structure(x, thread_pool);
}

/// Creates a predictor for caller-encoded features, where all-zero indicators do not mean an unseen
/// level.
Predictor make_array_predictor(const Model& model, const Matrix& x, ThreadPool& thread_pool) {
  check_features(x, model.equations(), thread_pool);
  Predictor predictor = model::make_predictor(model);
  predictor.categories.clear();
  return predictor;
}

/// Throws `Error` if required `offsets` are absent, do not match the rows of `x`, or are given for
/// softmax.
void check_offsets(const Model& model, const Matrix& x, std::span<const double> offsets) {
  if (offsets.empty() ? model.has_offsets() && x.rows > 0 : offsets.size() != x.rows)
    fail("X has {} rows, but there are {} offsets; give one per row", x.rows, offsets.size());
  if (!offsets.empty() && model.equations().size() > 1)
    fail("an offset cannot be added to the margins of more than two classes; drop it");
}

/// Validates `data`. For a classifier, replaces the targets with class indices, which `storage` may
/// own.
Data encode_class_targets(const Model& model, Data data, std::vector<double>& storage) {
  check_total_weight(compute_target_summary(data, {0, 0, get_loss_spec(model.options)}));
  check_offsets(model, data.x, data.offsets);
  if (model.is_classifier())
    data.y = encode_class_indices(get_label_values(model.labels), data.y, storage);
  return data;
}

/// Converts `margins` to predicted means. Throws `Error` on overflow.
std::vector<double> apply_inverse_link(const LossSpec& loss_spec, std::vector<double> margins) {
  for (std::size_t row = 0; row < margins.size(); ++row) {
    margins[row] = loss::apply_inverse_link(loss_spec, margins[row]);
    if (!std::isfinite(margins[row]))
      fail("the prediction for data row {} is too large for a double; check its values", row + 1);
  }
  return margins;
}

}  // namespace

Predictor model::make_predictor(const Model& model) {
  Predictor predictor{
      get_loss_spec(model.options), model.labels.size(), {std::from_range, model.equations()}};
  for (const Term& term : model.design.terms) {
    const Factor* factor = design::find_sole_factor(model.design, term, FactorKind::category);
    if (factor == nullptr) continue;
    const LevelRange levels =
        predictor.categories.emplace_back(term.first_feature, term.feature_count);
    for (const Equation& equation : predictor.equations)
      predictor.unseen_effects.push_back(compute_mean_effect(
          equation, levels, model.columns[factor->argument[0].column].level_weights));
  }
  return predictor;
}

void Model::set_equations(std::vector<Equation> equations) {
  const bool is_single_equation = equations.size() == 1;
  static_cast<Equation&>(*this) = is_single_equation ? std::move(equations.front()) : Equation();
  class_equations = is_single_equation ? std::vector<Equation>() : std::move(equations);
}

std::vector<double> margins_of(const Matrix& x, std::span<const EquationView> equations,
                               std::size_t thread_count) {
  ThreadPool thread_pool(thread_count);
  check_features(x, equations, thread_pool);
  return compute_row_margins(x, equations, thread_pool);
}

std::vector<double> Model::margins(const Matrix& x, std::size_t thread_count) const {
  return margins_of(x, backend::make_equation_views(equations()), thread_count);
}

Predictions Model::predict(const Matrix& x, std::size_t thread_count) const {
  return predict(x, {}, thread_count);
}

Predictions Model::predict(const Matrix& x, std::span<const double> offsets,
                           std::size_t thread_count) const {
  check_offsets(*this, x, offsets);
  std::vector<double> all_margins = margins(x, thread_count);
  for (std::size_t row = 0; row < offsets.size(); ++row) all_margins[row] += offsets[row];
  ThreadPool thread_pool(thread_count);
  return model::compute_predictions(get_loss_spec(options), labels.size(), std::move(all_margins),
                                    thread_pool);
}

Predictions model::compute_predictions(const LossSpec& loss_spec, std::size_t class_count,
                                       std::vector<double> all_margins, ThreadPool& thread_pool) {
  if (class_count == 0) return {apply_inverse_link(loss_spec, std::move(all_margins)), {}, {}};
  const std::size_t output_count = get_output_count(class_count);
  const std::size_t row_count = all_margins.size() / output_count;
  const bool has_binary_probabilities =
      loss::get_traits(loss_spec).has_probabilities && output_count == 1;
  Predictions result{{},
                     std::vector<std::size_t>(row_count),
                     std::vector<double>(has_binary_probabilities ? 2 * row_count : 0)};
  const RowPartition chunks(row_count, estimate_scalar_losses(all_margins.size()));
  thread_pool.for_each(chunks.get_chunk_count(), [&](std::size_t chunk) {
    const RowRange rows = chunks[chunk];
    for (std::size_t row = rows.first; row < rows.last; ++row) {
      const auto margins = std::span(all_margins).subspan(row * output_count, output_count);
      result.classes[row] = predict_class(margins);
      if (output_count > 1) loss::evaluate_softmax(0, margins);
      if (!has_binary_probabilities) continue;
      // Computing 1 − p instead would lose the relative precision of a small probability.
      result.probabilities[2 * row] = loss::LogitLink::invert(-all_margins[row]);
      result.probabilities[2 * row + 1] = loss::LogitLink::invert(all_margins[row]);
    }
  });
  if (output_count > 1) result.probabilities = std::move(all_margins);
  return result;
}

Metrics Model::score(const Data& data, std::size_t thread_count) const {
  ThreadPool thread_pool(thread_count);
  std::vector<double> class_indices;
  const Data rows = encode_class_targets(*this, data, class_indices);
  const Predictor predictor = make_array_predictor(*this, data.x, thread_pool);
  return model::finalize_metrics(
      score_rows(predictor, rows, predictor.compute_margins(rows, thread_pool), true, thread_pool),
      thread_pool);
}

Model Model::surveyed(const Data& data, std::size_t thread_count) const {
  ThreadPool thread_pool(thread_count);
  std::vector<double> class_indices;
  const Data rows = encode_class_targets(*this, data, class_indices);
  Model copy = *this;
  copy.survey = model::compute_plot_data(*this, make_array_predictor(*this, data.x, thread_pool),
                                         {rows}, {}, {}, {}, thread_pool);
  return copy;
}

}  // namespace gradfit
