#include "export/product_terms.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <ranges>
#include <set>

#include "core/compensated.hpp"
#include "design/terms.hpp"

namespace gradfit::exporting {
namespace {

/// The position of one factor in the features of a term.
struct FeatureAxis {
  std::size_t factor_index = 0;
  std::size_t size = 0;
  std::size_t stride = 0;
};

std::vector<FeatureAxis> list_feature_axes(const DesignInfo& design, const Term& term,
                                           std::span<const Column> columns) {
  std::vector<FeatureAxis> axes;
  std::size_t stride = term.feature_count;
  for (const auto [index, size] :
       std::views::zip(term.factors, design::get_term_shape(design, term, columns))) {
    stride /= size;
    axes.push_back({index, size, stride});
  }
  return axes;
}

void append_basis_axis(const Basis& basis, std::size_t factor_index, ProductTerm& product) {
  product.axes.push_back(factor_index);
  product.shape.push_back(basis.pieces.size());
  product.power_count = 2;
  for (const BasisPiece& piece : basis.pieces)
    product.power_count = std::max(product.power_count, piece.coefficients.size());
}

/// Appends an entry for each piece of `basis` to `product`. It is the sum of the functions, each
/// multiplied by `get_weight(function index, output index)`.
template <class GetWeight>
void append_pieces(const Basis& basis, const GetWeight& get_weight, ProductTerm& product) {
  for (const BasisPiece& piece : basis.pieces) {
    const std::size_t end = product.coefficients.size() + product.get_entry_size();
    for (const std::vector<double>& coefficients : piece.coefficients) {
      for (std::size_t output = 0; output < product.output_count; ++output) {
        CompensatedSum sum;
        for (std::size_t k = 0; k < coefficients.size(); ++k)
          sum.add_product(coefficients[k], get_weight(piece.first_function + k, output));
        product.coefficients.push_back(sum.to_double());
      }
    }
    product.coefficients.resize(end);
  }
}

/// Returns the feature offset of each combination of an element of `offsets` and one of `count`
/// indices of `axis`. An index beyond the axis selects its last feature.
std::vector<std::size_t> expand_offsets(std::span<const std::size_t> offsets,
                                        const FeatureAxis& axis, std::size_t count) {
  std::vector<std::size_t> result;
  result.reserve(offsets.size() * count);
  for (const std::size_t offset : offsets) {
    for (std::size_t index = 0; index < count; ++index)
      result.push_back(offset + std::min(index, axis.size - 1) * axis.stride);
  }
  return result;
}

}  // namespace

void ProductTerms::add_term(const DesignInfo& design, const Term& term,
                            std::span<const Column> columns, std::span<const Equation> equations) {
  ProductTerm prototype{.name = term.name, .output_count = equations.size()};
  std::vector level_offsets{term.first_feature};
  std::vector<FeatureAxis> bases;
  for (const FeatureAxis& axis : list_feature_axes(design, term, columns)) {
    const Factor& factor = design.factors[axis.factor_index];
    if (factor.has_levels()) {
      // If training had no missing value, its index selects the feature of an unseen level.
      const std::size_t count = factor.kind == FactorKind::bins
                                    ? axis.size
                                    : columns[factor.argument[0].column].levels.size() + 2;
      prototype.axes.push_back(axis.factor_index);
      prototype.shape.push_back(count);
      level_offsets = expand_offsets(level_offsets, axis, count);
    } else if (factor.kind == FactorKind::number) {
      prototype.numbers.push_back(axis.factor_index);
    } else {
      bases.push_back(axis);
    }
  }
  if (bases.empty()) {
    for (const std::size_t offset : level_offsets) {
      for (const Equation& equation : equations)
        prototype.coefficients.push_back(equation.coefficients[offset]);
    }
    terms.push_back(std::move(prototype));
    return;
  }

  std::ranges::iter_swap(bases.begin(), std::ranges::max_element(bases, {}, &FeatureAxis::size));
  const Basis& basis = design.factors[bases[0].factor_index].basis;
  append_basis_axis(basis, bases[0].factor_index, prototype);
  std::vector function_offsets{0UZ};
  for (const FeatureAxis& axis : bases | std::views::drop(1))
    function_offsets = expand_offsets(function_offsets, axis, axis.size);
  for (const std::size_t function_offset : function_offsets) {
    ProductTerm& product = terms.emplace_back(prototype);
    for (const auto [factor_index, size, stride] : bases | std::views::drop(1)) {
      product.functions.push_back(add_basis_functions(design.factors[factor_index], factor_index) +
                                  function_offset / stride % size);
    }
    for (const std::size_t level_offset : level_offsets) {
      const auto get_weight = [&](std::size_t function, std::size_t output) {
        return equations[output]
            .coefficients[level_offset + function_offset + function * bases[0].stride];
      };
      append_pieces(basis, get_weight, product);
    }
  }
}

std::vector<std::size_t> ProductTerms::list_factors(const ProductTerm& term) const {
  std::set factors(std::from_range, term.axes);
  factors.insert_range(term.numbers);
  for (const std::size_t function : term.functions)
    factors.insert(basis_functions[function].axes[0]);
  return {std::from_range, factors};
}

std::size_t ProductTerms::add_basis_functions(const Factor& factor, std::size_t factor_index) {
  const auto [entry, is_new] = first_functions_.try_emplace(factor_index, basis_functions.size());
  for (std::size_t index = 0; is_new && index < factor.basis.function_count; ++index) {
    ProductTerm& product =
        basis_functions.emplace_back(fmt::format("{}[{}]", factor.name, index + 1));
    append_basis_axis(factor.basis, factor_index, product);
    const auto get_weight = [&](std::size_t function, std::size_t /*output*/) {
      return function == index ? 1.0 : 0.0;
    };
    append_pieces(factor.basis, get_weight, product);
  }
  return entry->second;
}

}  // namespace gradfit::exporting
