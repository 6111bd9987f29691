#include "design/encode.hpp"

#include <algorithm>
#include <ranges>
#include <set>
#include <utility>

#include "core/rows.hpp"
#include "design/categories.hpp"
#include "design/factors/bins.hpp"
#include "table/formula_fields.hpp"

namespace gradfit::design {

using namespace table;

namespace {

/// A term that is a numeric column as it is, or its missing indicator.
struct PlainNumber {
  std::size_t field = 0;
  std::size_t number_index = 0;
  bool is_missing_indicator = false;
  double mean = 0;
};

/// A term that is a categorical column as it is.
struct PlainCategory {
  std::size_t field = 0;
  std::size_t code_index = 0;
};

/// A term whose code or only feature is computed once for each row, and stored.
struct StoredTerm {
  FeatureProduct product;
  std::size_t output_index = 0;  ///< Of its code or its number.
  bool is_categorical = false;
};

/// Whether the features of `term` are computed from its stored inputs in every pass.
bool is_computed(const DesignInfo& design, const Term& term) {
  return (term.feature_count > 1 || term.factors.size() > 1) && !is_categorical(design, term);
}

/// Returns the ascending indices of the factors of the terms that satisfy `is_computed`.
std::vector<std::size_t> list_input_factors(const DesignInfo& design) {
  std::set<std::size_t> indices;
  for (const Term& term : design.terms) {
    if (is_computed(design, term)) indices.insert_range(term.factors);
  }
  return {std::from_range, indices};
}

/// Builds the design matrix, with mean imputation and a code per categorical term.
class Encoder {
 public:
  Encoder(Table& table, std::span<const Column> columns, const DesignInfo& design,
          std::shared_ptr<const CodedColumns> coded_columns)
      : table_(table),
        columns_(columns),
        design_(design),
        coded_columns_(std::move(coded_columns)),
        input_factors_(list_input_factors(design)),
        derived_factors_(input_factors_) {
    if (coded_columns_) categories_ = coded_columns_->categories;
    std::size_t code_count = 0;
    for (const Term& term : design.terms) {
      feature_count_ += term.feature_count;
      if (is_computed(design, term)) continue;
      const Factor* indicator = find_sole_factor(design, term, FactorKind::missing_indicator);
      if (const auto field = indicator != nullptr ? indicator->argument[0].column
                                                  : find_plain_column(design, term)) {
        plain_numbers_.push_back(
            {*field, number_count_++, indicator != nullptr, columns[*field].mean.value_or(0)});
      } else if (const Factor* category = find_sole_factor(design, term, FactorKind::category)) {
        plain_categories_.push_back({category->argument[0].column, code_count++});
      } else {
        const bool has_code = is_categorical(design, term);
        stored_terms_.push_back({make_feature_product(design, term, columns),
                                 has_code ? code_count++ : number_count_++, has_code});
        derived_factors_.append_range(term.factors);
      }
    }
    number_count_ += input_factors_.size();
    std::ranges::sort(derived_factors_);
    derived_factors_.erase(std::ranges::unique(derived_factors_).begin(), derived_factors_.end());
  }

  /// The numbers overwrite each row's cells if they fit, so a numeric table is never copied. If
  /// most of the cells are categories, a compact copy makes every pass faster.
  FeatureMatrix encode_rows(ThreadPool& thread_pool) {
    assign_token_codes();
    const std::size_t field_count = table_.fields.size();
    const bool is_in_place =
        number_count_ <= field_count && (categories_.empty() || 2 * number_count_ >= field_count);
    const std::size_t stride = is_in_place ? field_count : number_count_;
    FeatureMatrix result;
    double* numbers = is_in_place
                          ? table_.cells.data()
                          : result.numbers.resize_uninitialized(table_.row_count * stride, 0);
    std::int32_t* codes =
        result.codes.resize_uninitialized(table_.row_count * categories_.size(), 0);
    const bool has_encoded_numbers =
        is_in_place && derived_factors_.empty() &&
        std::ranges::all_of(plain_numbers_, [&](const PlainNumber& number) {
          return table_.fields[number.field].token_indices.empty() &&
                 !number.is_missing_indicator && number.field == number.number_index;
        });

    constexpr double cycles_per_cell = 4;
    const std::size_t cell_count = std::max(field_count, number_count_ + categories_.size());
    const RowPartition chunks(table_.row_count,
                              cycles_per_cell * static_cast<double>(table_.row_count * cell_count));
    const auto encode_chunk = [&](std::size_t chunk) {
      std::vector<double> row_numbers(number_count_);
      std::vector<double> inputs(derived_factors_.empty() ? 0 : design_.factors.size());
      formula::Evaluator evaluator;
      const RowRange rows = chunks[chunk];
      for (std::size_t row = rows.first; row < rows.last; ++row) {
        const double* cells = table_.get_row(row);
        std::int32_t* row_codes = codes + row * categories_.size();
        for (const PlainCategory& category : plain_categories_)
          row_codes[category.code_index] = get_code(cells, category);
        if (has_encoded_numbers) continue;
        if (!inputs.empty()) {
          compute_inputs(row, evaluator, inputs);
          write_derived_values(inputs, row_numbers, row_codes);
        }
        for (const PlainNumber& number : plain_numbers_)
          row_numbers[number.number_index] = get_number(cells, number);
        std::ranges::copy(row_numbers, numbers + row * stride);
      }
    };
    if (!has_encoded_numbers || !categories_.empty())
      thread_pool.for_each(chunks.get_chunk_count(), encode_chunk);

    if (is_in_place) result.numbers = std::move(table_.cells);
    const auto row_stride = static_cast<std::ptrdiff_t>(stride);
    result.x = Matrix::strided(numbers, table_.row_count, feature_count_, row_stride, 1);
    result.coded_columns = coded_columns_;
    if (coded_columns_)
      result.x.storage = CodedStorage{coded_columns_.get(), numbers, row_stride, codes};
    return result;
  }

 private:
  /// A cell then costs a lookup in an array that is a tenth of the size of the tokens.
  void assign_token_codes() {
    token_codes_.resize(plain_categories_.empty() ? 0 : table_.tokens.size());
    for (const auto [field, code_index] : plain_categories_) {
      const auto first = static_cast<std::int32_t>(categories_[code_index].first);
      for (const std::uint32_t index : table_.fields[field].token_indices) {
        const double level = table_.get_token(index).parsed.value;
        token_codes_[index] =
            level == unseen_level ? ~first : first + static_cast<std::int32_t>(level);
      }
    }
  }

  [[nodiscard]] std::int32_t get_code(const double* cells, const PlainCategory& category) const {
    return token_codes_[get_token_index(cells[category.field])];
  }

  [[nodiscard]] double get_number(const double* cells, const PlainNumber& number) const {
    const double value = table_.get_value(cells[number.field]);
    if (number.is_missing_indicator) return std::isnan(value) ? 1 : 0;
    return std::isnan(value) ? number.mean : value;
  }

  /// Sets the element of `inputs` for each of `derived_factors_`.
  void compute_inputs(std::size_t row, formula::Evaluator& evaluator,
                      std::span<double> inputs) const {
    const auto get_value = [&, cells = table_.get_row(row)](std::size_t field) {
      const double value = table_.get_value(cells[field]);
      return std::isnan(value) ? columns_[field].mean.value_or(0) : value;
    };
    for (const std::size_t index : derived_factors_) {
      const Factor& factor = design_.factors[index];
      double input = factor.argument.size() == 1 ? get_value(factor.argument[0].column)
                                                 : evaluate_row(table_, row, factor.argument,
                                                                factor.name, evaluator, get_value);
      if (factor.kind == FactorKind::bins) input = static_cast<double>(find_bin(factor, input));
      if (factor.kind == FactorKind::category && input == unseen_level)
        input = static_cast<double>(columns_[factor.argument[0].column].feature_count());
      inputs[index] = input;
    }
  }

  /// Writes `stored_terms_`, and the inputs of the computed terms, to a row's numbers and codes.
  void write_derived_values(std::span<const double> inputs, std::span<double> numbers,
                            std::int32_t* codes) const {
    for (const auto& [product, output_index, is_categorical] : stored_terms_) {
      double value = 0;
      std::int32_t feature_index = 0;
      product.compute_entries(inputs.data(), &value, &feature_index);
      is_categorical ? void(codes[output_index] = feature_index)
                     : void(numbers[output_index] = value);
    }
    double* next = numbers.last(input_factors_.size()).data();
    for (const std::size_t index : input_factors_) *next++ = inputs[index];
  }

  Table& table_;
  std::span<const Column> columns_;
  const DesignInfo& design_;
  std::shared_ptr<const CodedColumns> coded_columns_;
  std::span<const LevelRange> categories_;
  std::vector<PlainNumber> plain_numbers_;
  std::vector<PlainCategory> plain_categories_;
  std::vector<StoredTerm> stored_terms_;
  std::vector<std::size_t> input_factors_;    ///< Their inputs are the last numbers of a row.
  std::vector<std::size_t> derived_factors_;  ///< Those, and the factors of `stored_terms_`.
  std::vector<std::int32_t> token_codes_;     ///< By token index.
  std::size_t number_count_ = 0;
  std::size_t feature_count_ = 0;
};

}  // namespace

void match_levels(Table& table, std::span<const Column> columns,
                  std::span<const LevelIndex> level_indices, ThreadPool& thread_pool) {
  const auto categorical_fields =
      find_fields(columns.first(table.feature_field_count), ColumnKind::category);
  const auto match_column = [&](std::size_t k) {
    const Column& column = columns[categorical_fields[k]];
    LevelIndex level_index = level_indices.empty() ? LevelIndex(column.levels) : level_indices[k];
    for (Token& token : table.get_tokens(categorical_fields[k])) {
      std::optional<std::size_t> level;
      if (token.parsed.type != CellType::missing) {
        level = level_index.find(table.get_text(token), token.parsed);
      } else if (column.missing > 0) {
        level = column.levels.size();
      }
      token.parsed.value = level ? static_cast<double>(*level) : unseen_level;
    }
  };
  // Looking up this many tokens takes about as long as starting a thread.
  constexpr std::size_t max_serial_token_count = 1024;
  if (table.tokens.size() > max_serial_token_count)
    return thread_pool.for_each(categorical_fields.size(), match_column);
  for (std::size_t k = 0; k < categorical_fields.size(); ++k) match_column(k);
}

std::shared_ptr<const CodedColumns> make_coded_columns(const DesignInfo& design,
                                                       std::span<const Column> columns) {
  std::vector<LevelRange> categories = list_categories(design);
  const std::vector<std::size_t> input_factors = list_input_factors(design);
  if (categories.empty() && input_factors.empty()) return nullptr;
  std::vector<FeatureProduct> products;
  for (const Term& term : design.terms) {
    if (is_computed(design, term)) products.push_back(make_feature_product(design, term, columns));
  }
  // Each remaining term is one number.
  const std::size_t first_input = design.terms.size() - categories.size() - products.size();
  for (FeatureProduct& product : products) {
    for (ProductFactor& factor : product.factors)
      factor.input_index =
          first_input +
          (std::ranges::lower_bound(input_factors, factor.input_index) - input_factors.begin());
  }
  const Term& last = design.terms.back();
  return std::make_shared<const CodedColumns>(
      std::move(categories), last.first_feature + last.feature_count, std::move(products));
}

const Term* find_coded_term(const DesignInfo& design) {
  const auto term = std::ranges::find_if(design.terms, [&](const Term& candidate) {
    return is_categorical(design, candidate) || is_computed(design, candidate);
  });
  return term != design.terms.end() ? &*term : nullptr;
}

FeatureMatrix encode_features(Table& table, std::span<const Column> columns,
                              const DesignInfo& design, ThreadPool& thread_pool,
                              std::shared_ptr<const CodedColumns> coded_columns) {
  FeatureMatrix features;
  if (table.sparse) {
    const SparseRows& rows = features.sparse.emplace(std::move(*table.sparse));
    features.x = rows.make_matrix();
  } else {
    if (!coded_columns) coded_columns = make_coded_columns(design, columns);
    features = Encoder(table, columns, design, std::move(coded_columns)).encode_rows(thread_pool);
  }
  table.cells = {};
  table.tokens = {};
  table.text = {};
  return features;
}

}  // namespace gradfit::design
