#include "backend/cpu/grouped_gram.hpp"

#include <algorithm>
#include <array>
#include <optional>
#include <ranges>
#include <utility>
#include <vector>

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "backend/cpu/grouped_gram.cpp"
#include <hwy/foreach_target.h>

#include "backend/cpu/simd-inl.hpp"

HWY_BEFORE_NAMESPACE();
namespace gradfit::backend::HWY_NAMESPACE {

/// Adds each of `rows`, which have `stride` values, to the row of `sums` that is its entry of
/// `levels` minus `first_level`.
void add_to_levels(const double* rows, std::size_t stride, std::span<const std::int32_t> levels,
                   std::size_t first_level, double* sums) {
  constexpr hn::CappedTag<double, 4> row_tag;
  constexpr std::size_t prefetch_distance = 16;  // In rows; hides the memory latency.
  for (std::size_t first = 0, last = 0; first < levels.size(); first = last) {
    // Consecutive rows of one level are summed in registers.
    last = first + 1;
    while (last < levels.size() && levels[last] == levels[first]) ++last;
    const std::size_t later_level = levels[std::min(last + prefetch_distance, levels.size() - 1)];
    prefetch(sums + (later_level - first_level) * stride, 0);
    double* level_sums = sums + (levels[first] - first_level) * stride;
    for (std::size_t j = 0; j < stride; j += hn::MaxLanes(row_tag)) {
      auto sum = Load(row_tag, level_sums + j);
      for (std::size_t i = first; i < last; ++i)
        sum = Add(sum, Load(row_tag, rows + i * stride + j));
      Store(sum, row_tag, level_sums + j);
    }
  }
}

}  // namespace gradfit::backend::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace gradfit::backend {

HWY_EXPORT(add_to_levels);

namespace {

/// The sums of one category over a chunk of rows. They cover only the range of levels that has
/// occurred, which is short if the rows are sorted by that category.
class LevelAccumulator {
 public:
  LevelAccumulator(std::size_t level_count, std::size_t stride)
      : level_count_(level_count), stride_(stride) {}

  void add_rows(const double* rows, std::span<const std::int32_t> levels) {
    if (sums_.size() < level_count_ * stride_) {
      const auto [low, high] = std::ranges::minmax(levels);
      cover_levels(low, high + 1);
    }
    HWY_DYNAMIC_DISPATCH(add_to_levels)(rows, stride_, levels, first_level_, sums_.data());
  }

  /// Returns the sums of `level`, which are valid until the next call.
  double* get_level_sums(std::size_t level) {
    if (sums_.size() < level_count_ * stride_) cover_levels(level, level + 1);
    return &sums_[(level - first_level_) * stride_];
  }

  void merge(const LevelAccumulator& other) {
    if (other.sums_.empty()) return;
    cover_levels(other.first_level_, other.first_level_ + other.sums_.size() / stride_);
    double* sums = &sums_[(other.first_level_ - first_level_) * stride_];
    for (std::size_t i = 0; i < other.sums_.size(); ++i) sums[i] += other.sums_[i];
  }

  AlignedVector<double> finish() {
    cover_levels(0, level_count_);
    return std::move(sums_);
  }

 private:
  void cover_levels(std::size_t first, std::size_t last) {
    if (sums_.empty()) {
      first_level_ = first;
      sums_.reserve(level_count_ * stride_);
    }
    if (first < first_level_)
      sums_.insert(sums_.begin(), std::exchange(first_level_, 0) * stride_, 0.0);
    sums_.resize(std::max(sums_.size(), (last - first_level_) * stride_));
  }

  std::size_t level_count_;
  std::size_t stride_;
  std::size_t first_level_ = 0;
  AlignedVector<double> sums_;
};

/// The curvatures and levels of some rows.
struct RowBlock {
  static constexpr std::size_t capacity = 256;  // Rows. A narrow block stays in L1.

  [[nodiscard]] const std::int32_t* get_levels(std::size_t category) const {
    return &levels[category * capacity];
  }

  std::size_t size = 0;
  std::array<double, capacity> curvatures{};
  std::vector<std::int32_t> levels;  ///< By category, then by row.
};

/// Two indices into `HessianSpec::categories`.
struct CategoryPair {
  std::size_t first = 0;
  std::size_t second = 0;
  /// If so, its cells are summed after the pass, because each chunk cannot afford their array.
  bool is_dense = false;
};

/// Appends the cells of `block` to `cells`. Consecutive rows of a panel mostly share theirs.
void append_cells(const RowBlock& block, CategoryPair pair, std::vector<Cell>& cells) {
  const std::int32_t* rows = block.get_levels(pair.first);
  const std::int32_t* columns = block.get_levels(pair.second);
  Cell cell{rows[0], columns[0], 0};
  for (std::size_t i = 0; i < block.size; ++i) {
    if (rows[i] != cell.row || columns[i] != cell.column)
      cells.push_back(std::exchange(cell, {rows[i], columns[i], 0}));
    cell.weight += block.curvatures[i];
  }
  cells.push_back(cell);
}

/// Returns the distinct cells of `blocks`, in row-major order.
std::vector<Cell> sum_dense_cells(std::span<const std::shared_ptr<const RowBlock>> blocks,
                                  CategoryPair pair, std::span<const LevelRange> categories) {
  const auto row_count = static_cast<std::int32_t>(categories[pair.first].count);
  const auto column_count = static_cast<std::int32_t>(categories[pair.second].count);
  AlignedVector<double> weights(static_cast<std::size_t>(row_count * column_count));
  for (const auto& block : blocks) {
    const std::int32_t* rows = block->get_levels(pair.first);
    const std::int32_t* columns = block->get_levels(pair.second);
    for (std::size_t i = 0; i < block->size; ++i)
      weights[rows[i] * column_count + columns[i]] += block->curvatures[i];
  }
  std::vector<Cell> cells(weights.size() - std::ranges::count(weights, 0.0) + 1);
  Cell* next = cells.data();
  const double* weight = weights.data();
  for (std::int32_t row = 0; row < row_count; ++row) {
    for (std::int32_t column = 0; column < column_count; ++column, ++weight) {
      *next = {row, column, *weight};
      next += *weight != 0 ? 1 : 0;  // A branch would mispredict.
    }
  }
  cells.pop_back();
  return cells;
}

/// The state that all chunks share.
class GroupedGramKernel final : public GramKernel {
 public:
  GroupedGramKernel(const Backend& backend, const Matrix& x, const Shape& shape,
                    const EvaluationPoint& point, const HessianSpec& spec)
      : x(x),
        spec(spec),
        numeric_features(list_numeric_features(spec.categories, x.columns)),
        scaling(point.scaling->select_features(numeric_features)),
        products(find_product_storage(this->x)),
        row_count_(shape.row_count),
        numeric_point_(point) {
    for (const LevelRange levels : spec.categories)
      code_indices.push_back(std::ranges::count_if(
          spec.categories, [&](LevelRange other) { return other.first < levels.first; }));
    for (std::size_t a = 0; a < spec.categories.size(); ++a) {
      for (std::size_t b = a + 1; b < spec.categories.size(); ++b)
        pairs.push_back(
            {a, b, CrossTabulation::is_dense(spec.categories[a], spec.categories[b], row_count_)});
    }
    Matrix numbers = x;
    Shape numeric_shape = shape;
    const auto* storage = std::get_if<CodedStorage>(&x.storage);
    if ((storage != nullptr && storage->columns->products.empty()) || numeric_features.empty()) {
      numbers = storage != nullptr ? storage->columns->get_numbers(*storage, x.rows)
                                   : Matrix{x.rows, 0, {}};
      numeric_shape = {shape.row_count, numbers.columns, static_cast<double>(numbers.columns),
                       false, shape.total_weight};
      numeric_point_.scaling = &scaling;
    } else {
      numeric_spec_.feature_indices = numeric_features;
    }
    numeric_kernel =
        backend.make_gram_kernel(numbers, numeric_shape, numeric_point_, numeric_spec_);
  }

  [[nodiscard]] double estimate_cycles() const override {
    const std::size_t entry_count = has_sparse_numbers()
                                        ? products->columns->entries_per_row - code_indices.size()
                                        : numeric_features.size();
    return numeric_kernel->estimate_cycles() +
           static_cast<double>(row_count_) *
               estimate_grouped_row(spec.categories, entry_count, row_count_);
  }

  [[nodiscard]] std::size_t count_values_per_chunk() const override {
    std::size_t count = numeric_kernel->count_values_per_chunk();
    for (const LevelRange levels : spec.categories) count += levels.count * stride;
    return count;
  }

  [[nodiscard]] std::unique_ptr<GramAccumulator> make_accumulator() const override;

  [[nodiscard]] bool has_sparse_numbers() const {
    return products != nullptr && !products->columns->has_dense_numbers();
  }

  Matrix x;
  const HessianSpec& spec;
  std::vector<std::size_t> numeric_features;
  ColumnScaling scaling;         ///< Of `numeric_features`.
  const CodedStorage* products;  ///< Null unless some features are computed.
  std::size_t stride = GroupedSums::get_stride(numeric_features.size());
  std::vector<std::size_t> code_indices;  ///< Each category's index among a row's codes.
  std::vector<CategoryPair> pairs;
  std::unique_ptr<GramKernel> numeric_kernel;

 private:
  std::size_t row_count_;
  EvaluationPoint numeric_point_;
  HessianSpec numeric_spec_;
};

class GroupedAccumulator final : public GramAccumulator {
 public:
  explicit GroupedAccumulator(const GroupedGramKernel& kernel)
      : kernel_(kernel),
        categories_(kernel.spec.categories),
        numeric_gram_(kernel.numeric_kernel->make_accumulator()),
        reader_(kernel.x),
        rows_(kernel.has_sparse_numbers() ? 0 : RowBlock::capacity * kernel.stride),
        numbers_(kernel.numeric_features.size()),
        codes_(categories_.size()) {
    block_.levels.resize(RowBlock::capacity * categories_.size());
    for (const LevelRange levels : categories_)
      level_sums_.emplace_back(levels.count, kernel.stride);
    for (const CategoryPair pair : kernel.pairs)
      tables_.push_back({categories_[pair.second].count});
    cells_.resize(tables_.size());
    if (kernel.products != nullptr) expanded_rows_.emplace(*kernel.products, FeatureScope::numeric);
  }

  void add_tile(RowRange tile, const RowDerivatives& rows, const double* squared_norms) override {
    numeric_gram_->add_tile(tile, rows, squared_norms);
    const auto* storage = std::get_if<CodedStorage>(&kernel_.x.storage);
    if (expanded_rows_) expanded_rows_->load_rows(tile.first, tile.size());
    for (std::size_t row = tile.first; row < tile.last; ++row) {
      const double curvature = rows.curvatures.data()[row - tile.first];
      if (!(curvature > 0)) continue;
      if (expanded_rows_) {
        const Row numbers{expanded_rows_->get_values(row - tile.first),
                          expanded_rows_->get_columns(row - tile.first)};
        const std::int32_t* codes = storage->codes + row * categories_.size();
        rows_.empty() ? add_sparse_row(numbers, codes, curvature)
                      : buffer_row(numbers.values.data(), codes, curvature);
      } else if (storage != nullptr) {
        buffer_row(storage->numbers + static_cast<std::ptrdiff_t>(row) * storage->numbers_stride,
                   storage->codes + row * categories_.size(), curvature);
      } else {
        split_entries(reader_[row]);
        buffer_row(numbers_.data(), codes_.data(), curvature);
      }
    }
  }

  void flush() override {
    numeric_gram_->flush();
    add_buffered_rows();
    for (auto [table, cells] : std::views::zip(tables_, cells_)) table.add_run(std::move(cells));
  }

  void merge(const GramAccumulator& later_chunk) override {
    const auto& other = static_cast<const GroupedAccumulator&>(later_chunk);
    numeric_gram_->merge(*other.numeric_gram_);
    for (auto [sums, other_sums] : std::views::zip(level_sums_, other.level_sums_))
      sums.merge(other_sums);
    for (auto [table, other_table] : std::views::zip(tables_, other.tables_))
      table.runs.append_range(other_table.runs | std::views::as_rvalue);
    blocks_.append_range(other.blocks_);
  }

  AlignedVector<double> finish(ThreadPool& thread_pool) override {
    return numeric_gram_->finish(thread_pool);
  }

  GroupedSums finish_groups(ThreadPool& thread_pool) override {
    GroupedSums sums;
    sums.max_cell_count = kernel_.spec.max_cell_count;
    for (LevelAccumulator& level_sums : level_sums_) sums.level_sums.push_back(level_sums.finish());
    thread_pool.for_each(tables_.size(), [&](std::size_t k) {
      if (!kernel_.pairs[k].is_dense) return tables_[k].combine_runs(thread_pool);
      tables_[k].add_run(sum_dense_cells(blocks_, kernel_.pairs[k], categories_));
    });
    sums.tables = std::move(tables_);
    sums.enforce_cell_limit();
    return sums;
  }

 private:
  /// Sets `numbers_` and `codes_` from a sparse row, which stores each of them.
  void split_entries(Row row) {
    std::size_t number_count = 0;
    std::size_t code_count = 0;
    for (std::size_t entry = 0; entry < row.values.size(); ++entry) {
      if (number_count < numbers_.size() &&
          row.get_column(entry) == kernel_.numeric_features[number_count]) {
        numbers_[number_count++] = row.values[entry];
      } else {
        codes_.at(code_count++) = row.columns[entry];
      }
    }
  }

  /// A row of positive weight has no unseen level.
  void buffer_row(const double* __restrict numbers, const std::int32_t* __restrict codes,
                  double curvature) {
    const double* __restrict shift = kernel_.scaling.shift.data();
    const double* __restrict scale = kernel_.scaling.scale.data();
    double* __restrict row = &rows_[block_.size * kernel_.stride];
    const std::size_t numeric_count = numbers_.size();
    for (std::size_t j = 0; j < numeric_count; ++j)
      row[j] = (numbers[j] - shift[j]) * scale[j] * curvature;
    row[numeric_count] = curvature;
    buffer_levels(codes, curvature);
  }

  /// As `buffer_row`, but adds the entries of `numbers` directly to the sums of the row's levels.
  void add_sparse_row(Row numbers, const std::int32_t* codes, double curvature) {
    const ColumnScaling& scaling = kernel_.scaling;
    for (std::size_t a = 0; a < categories_.size(); ++a) {
      double* sums =
          level_sums_[a].get_level_sums(codes[kernel_.code_indices[a]] - categories_[a].first);
      for (std::size_t entry = 0; entry < numbers.values.size(); ++entry) {
        const std::size_t j = numbers.columns[entry];
        sums[j] += (numbers.values[entry] - scaling.shift[j]) * scaling.scale[j] * curvature;
      }
      sums[numbers_.size()] += curvature;
    }
    buffer_levels(codes, curvature);
  }

  void buffer_levels(const std::int32_t* __restrict codes, double curvature) {
    block_.curvatures[block_.size] = curvature;
    for (std::size_t a = 0; a < categories_.size(); ++a)
      block_.levels[a * RowBlock::capacity + block_.size] =
          codes[kernel_.code_indices[a]] - static_cast<std::int32_t>(categories_[a].first);
    if (++block_.size == RowBlock::capacity) add_buffered_rows();
  }

  [[gnu::noinline]] void add_buffered_rows() {
    if (block_.size == 0) return;
    for (std::size_t a = 0; a < categories_.size() && !rows_.empty(); ++a)
      level_sums_[a].add_rows(rows_.data(), {block_.get_levels(a), block_.size});
    for (auto [pair, cells] : std::views::zip(kernel_.pairs, cells_)) {
      if (!pair.is_dense) append_cells(block_, pair, cells);
    }
    if (std::ranges::any_of(kernel_.pairs, &CategoryPair::is_dense))
      blocks_.push_back(std::make_shared<const RowBlock>(block_));
    block_.size = 0;
  }

  const GroupedGramKernel& kernel_;
  std::span<const LevelRange> categories_;
  std::unique_ptr<GramAccumulator> numeric_gram_;
  std::vector<LevelAccumulator> level_sums_;
  /// By pair. `merge` takes the cells of the later chunk, which is then discarded.
  mutable std::vector<CrossTabulation> tables_;
  std::vector<std::vector<Cell>> cells_;                 ///< By pair, until `flush`.
  std::vector<std::shared_ptr<const RowBlock>> blocks_;  ///< For the dense pairs.
  RowReader reader_;
  std::optional<ExpandedRows> expanded_rows_;  ///< The numeric features of the current tile.

  RowBlock block_;
  AlignedVector<double> rows_;  ///< c z, then c, for each row of `block_`. Empty if z is sparse.
  std::vector<double> numbers_;
  std::vector<std::int32_t> codes_;
};

std::unique_ptr<GramAccumulator> GroupedGramKernel::make_accumulator() const {
  return std::make_unique<GroupedAccumulator>(*this);
}

}  // namespace

std::unique_ptr<GramKernel> make_grouped_gram_kernel(const Backend& backend, const Matrix& x,
                                                     const Shape& shape,
                                                     const EvaluationPoint& point,
                                                     const HessianSpec& spec) {
  return std::make_unique<GroupedGramKernel>(backend, x, shape, point, spec);
}

}  // namespace gradfit::backend
#endif
