#include "solver/categories/laplacian_factor.hpp"

#include <algorithm>
#include <functional>
#include <queue>
#include <ranges>
#include <utility>

#include "solver/categories/level_matrix.hpp"

namespace gradfit::solver {

/// A weighted multigraph. Each vertex also has an excess: its diagonal entry minus its edges.
class LaplacianFactor::Graph {
 public:
  explicit Graph(Vector excess)
      : excess(std::move(excess)),
        degrees(this->excess.size()),
        edges_(degrees.size()),
        is_eliminated_(degrees.size()),
        neighbor_numbers_(degrees.size()) {}

  /// Eliminates a vertex with these distinct `neighbors`, which it reorders, and this
  /// `inverse_pivot`.
  void eliminate(std::span<Edge> neighbors, double vertex_excess, double inverse_pivot) {
    for (const Edge& edge : neighbors)
      excess[edge.neighbor] += edge.weight * inverse_pivot * vertex_excess;
    if (neighbors.size() < 2) return;
    // Joining each neighbour to a heavier one minimizes the variance.
    std::ranges::sort(neighbors, {},
                      [](Edge edge) { return std::pair(edge.weight, edge.neighbor); });
    cumulative_weights_.clear();
    double total = 0;
    for (const Edge& edge : neighbors) cumulative_weights_.push_back(total += edge.weight);
    for (std::size_t k = 0; k + 1 < neighbors.size(); ++k) {
      const double later_weight = total - cumulative_weights_[k];
      const auto drawn =
          std::upper_bound(cumulative_weights_.begin() + static_cast<std::ptrdiff_t>(k) + 1,
                           cumulative_weights_.end() - 1,
                           cumulative_weights_[k] + random_.draw_uniform() * later_weight);
      add_edge(neighbors[k].neighbor, neighbors[drawn - cumulative_weights_.begin()].neighbor,
               neighbors[k].weight * inverse_pivot * later_weight);
    }
  }

  /// Removes `vertex`, and writes its distinct neighbours to `neighbors`.
  void remove_vertex(std::int32_t vertex, std::vector<Edge>& neighbors) {
    is_eliminated_[vertex] = 1;
    neighbors.clear();
    for (const Edge edge : std::exchange(edges_[vertex], {})) {
      if (is_eliminated_[edge.neighbor] != 0) continue;
      --degrees[edge.neighbor];
      std::size_t& number = neighbor_numbers_[edge.neighbor];
      if (number == 0) {
        neighbors.push_back({edge.neighbor});
        number = neighbors.size();
      }
      neighbors[number - 1].weight += edge.weight;
    }
    for (const Edge& edge : neighbors) neighbor_numbers_[edge.neighbor] = 0;
  }

  Vector excess;
  std::vector<std::int32_t> degrees;  ///< Parallel edges count separately.

 private:
  void add_edge(std::int32_t first, std::int32_t second, double weight) {
    constexpr std::size_t min_capacity = 8;  // Saves the first three reallocations.
    for (const auto& [from, to] : {std::pair(first, second), std::pair(second, first)}) {
      edges_[from].reserve(min_capacity);
      edges_[from].push_back({to, weight});
      ++degrees[from];
    }
  }

  std::vector<std::vector<Edge>> edges_;  ///< They may lead to eliminated vertices.
  std::vector<std::uint8_t> is_eliminated_;
  std::vector<std::size_t> neighbor_numbers_;  ///< One more than an index into `neighbors`, or 0.
  std::vector<double> cumulative_weights_;
  Random random_{0};
};

LaplacianFactor::LaplacianFactor(std::span<const Cell> cells, const Vector& inverse_pivots,
                                 const Eigen::Ref<const Vector>& diagonal,
                                 const ThreadPool& thread_pool) {
  Vector excess = diagonal;
  for (const Cell& cell : cells)
    excess[cell.column] -= inverse_pivots[cell.row] != 0 ? cell.weight : 0;
  // The ridge in `diagonal` is below this only by rounding error.
  constexpr double min_relative_excess = 1e-12;
  Graph graph(excess.cwiseMax(min_relative_excess * diagonal));
  std::vector<Edge> neighbors;
  const auto has_same_row = [](const Cell& left, const Cell& right) {
    return left.row == right.row;
  };
  for (const auto row_cells : cells | std::views::chunk_by(has_same_row)) {
    const double inverse_pivot = inverse_pivots[row_cells.front().row];
    if (inverse_pivot == 0) continue;
    double row_excess = 1 / inverse_pivot;
    neighbors.clear();
    for (const Cell& cell : row_cells) {
      if (diagonal[cell.column] == 0) continue;
      neighbors.push_back({cell.column, cell.weight});
      row_excess -= cell.weight;
    }
    graph.eliminate(neighbors, std::max(0.0, row_excess), inverse_pivot);
  }

  // The order is approximately by minimum degree: a key is updated only when it reaches the top.
  using Key = std::pair<std::int32_t, std::int32_t>;
  std::priority_queue<Key, std::vector<Key>, std::greater<>> queue;
  for (std::int32_t vertex = 0; vertex < diagonal.size(); ++vertex)
    queue.emplace(graph.degrees[vertex], vertex);
  while (!queue.empty()) {
    const auto [degree, vertex] = queue.top();
    queue.pop();
    if (graph.degrees[vertex] > degree) {
      queue.emplace(graph.degrees[vertex], vertex);
      continue;
    }
    constexpr std::size_t steps_per_check = 4096;  // Milliseconds.
    if (order_.size() % steps_per_check == 0) thread_pool.check_interrupt();
    graph.remove_vertex(vertex, neighbors);
    double pivot = graph.excess[vertex];
    for (const Edge& edge : neighbors) pivot += edge.weight;
    const double inverse_pivot = diagonal[vertex] != 0 && pivot >= min_normal ? 1 / pivot : 0;
    order_.push_back(vertex);
    inverse_pivots_.push_back(inverse_pivot);
    for (const Edge& edge : neighbors)
      multipliers_.push_back({edge.neighbor, edge.weight * inverse_pivot});
    starts_.push_back(multipliers_.size());
    graph.eliminate(neighbors, graph.excess[vertex], inverse_pivot);
  }
}

// NOLINTNEXTLINE(readability-non-const-parameter): it misses the writes through `Eigen::Map`.
void LaplacianFactor::solve(double* values, Index width) const {
  for_each_column_group(width, [&]<int Width>(Index first) {
    const auto get_row = [&](std::int32_t level) {
      return Eigen::Map<RowSegment<Width>>(values + level * width + first);
    };
    const auto get_multipliers = [&](std::size_t step) {
      return std::span(multipliers_).subspan(starts_[step], starts_[step + 1] - starts_[step]);
    };
    for (std::size_t step = 0; step < order_.size(); ++step) {
      const RowSegment<Width> row = get_row(order_[step]);
      for (const Edge edge : get_multipliers(step)) get_row(edge.neighbor) += edge.weight * row;
    }
    for (std::size_t step = order_.size(); step-- > 0;) {
      RowSegment<Width> row = inverse_pivots_[step] * get_row(order_[step]);
      for (const Edge edge : get_multipliers(step)) row += edge.weight * get_row(edge.neighbor);
      get_row(order_[step]) = row;
    }
  });
}

}  // namespace gradfit::solver
