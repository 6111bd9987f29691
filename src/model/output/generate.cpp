#include "gradfit/generate.hpp"

#include <algorithm>
#include <array>
#include <cmath>

#include "core/fail.hpp"
#include "core/random.hpp"
#include "core/text.hpp"
#include "loss/loss.hpp"

namespace gradfit {
namespace {

struct Settings {
  std::size_t row_count;
  std::size_t column_count;
  double noise;
};

void fill_line(const Settings& settings, Random& random, Sample& sample) {
  for (std::size_t row = 0; row < settings.row_count; ++row) {
    const double x = sample.x.emplace_back(2 * random.draw_uniform());
    sample.y.push_back(4 + 3 * x + settings.noise * random.draw_normal());
  }
}

void fill_blobs(const Settings& settings, Random& random, Sample& sample) {
  // From the origin along each axis, so the clusters barely overlap.
  constexpr double distance = 2;
  for (std::size_t row = 0; row < settings.row_count; ++row) {
    const double label = sample.y.emplace_back(static_cast<double>(row % 2));
    for (std::size_t j = 0; j < settings.column_count; ++j)
      sample.x.push_back((2 * label - 1) * distance + settings.noise * random.draw_normal());
  }
}

/// Generates features as independent noise plus five latent factors, and a noisy linear target.
void fill_linear(const Settings& settings, Random& random, Sample& sample) {
  constexpr std::size_t factor_count = 5;
  std::vector<double> loadings(settings.column_count * factor_count);
  std::vector<double> coefficients(settings.column_count);
  for (double& loading : loadings) loading = random.draw_normal() / std::sqrt(double{factor_count});
  for (double& coefficient : coefficients)
    coefficient = random.draw_normal() / std::sqrt(static_cast<double>(settings.column_count));
  for (std::size_t row = 0; row < settings.row_count; ++row) {
    std::array<double, factor_count> latent_factors{};
    for (double& factor : latent_factors) factor = random.draw_normal();
    double score = settings.noise * random.draw_normal();
    for (std::size_t j = 0; j < settings.column_count; ++j) {
      double value = random.draw_normal();
      for (std::size_t k = 0; k < factor_count; ++k)
        value += loadings[j * factor_count + k] * latent_factors[k];
      score += coefficients[j] * sample.x.emplace_back(value);
    }
    sample.y.push_back(score);
  }
}

void fill_logistic(const Settings& settings, Random& random, Sample& sample) {
  fill_linear(settings, random, sample);
  for (double& y : sample.y) y = random.draw_uniform() < loss::LogitLink::invert(y) ? 1 : 0;
}

/// The default settings, target name and generating function of one `SampleKind`.
struct Generator {
  Settings defaults;
  std::string_view target;
  void (*fill)(const Settings&, Random&, Sample&);
};

constexpr std::array<SampleKind, 4> kinds{{
    {"line", "y = 4 + 3x plus noise"},
    {"blobs", "two Gaussian clusters of points, labelled 0 and 1"},
    {"linear", "correlated columns and a noisy linear target"},
    {"logistic", "correlated columns and labels drawn from a logistic model"},
}};

constexpr std::array<Generator, kinds.size()> generators{{
    {{100, 1, 1}, "y", fill_line},
    {{250, 2, 1}, "label", fill_blobs},
    {{1000, 10, 1}, "y", fill_linear},
    {{1000, 10, 0}, "label", fill_logistic},
}};

}  // namespace

std::span<const SampleKind> sample_kinds() { return kinds; }

Sample generate(std::string_view kind, const SampleOptions& options) {
  const auto* const found = std::ranges::find(kinds, kind, &SampleKind::name);
  if (found == kinds.end())
    fail("there is no sample {}; `gradfit generate @help` lists them", quote(kind));
  const Generator& generator = generators.at(found - kinds.begin());
  const Settings settings{options.rows.value_or(generator.defaults.row_count),
                          options.columns.value_or(generator.defaults.column_count),
                          options.noise.value_or(generator.defaults.noise)};
  Sample sample;
  if (settings.row_count == 0 || settings.column_count == 0 ||
      settings.row_count > sample.x.max_size() / settings.column_count)
    fail("@rows and @columns must be at least 1, and fit in memory");
  if (!(settings.noise >= 0) || std::isinf(settings.noise))
    fail("@noise needs a number of 0 or more");
  if (kind == "line" && settings.column_count != 1)
    fail("a line has one column; for more, generate linear");

  sample.x.reserve(settings.row_count * settings.column_count);
  for (std::size_t j = 1; j <= settings.column_count; ++j)
    sample.names.push_back(settings.column_count == 1 ? "x" : fmt::format("x{}", j));
  sample.names.emplace_back(generator.target);
  Random random(options.seed);
  generator.fill(settings, random, sample);
  return sample;
}

}  // namespace gradfit
