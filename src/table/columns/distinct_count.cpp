#include "table/columns/distinct_count.hpp"

#include <algorithm>
#include <array>
#include <bit>
#include <functional>

namespace gradfit::table {
namespace {

constexpr std::size_t sketch_size = 1024;  // k. The relative standard error is 1/√k.

}  // namespace

void DistinctCount::add(std::string_view text) {
  const std::size_t hash = std::hash<std::string_view>()(text);
  if (hash < max_hash) hashes.push_back(hash);
  if (hashes.size() >= 2 * sketch_size) compact();
}

void DistinctCount::add(double value) {
  const auto bytes = std::bit_cast<std::array<char, sizeof(value)>>(value);
  add({bytes.data(), bytes.size()});
}

void DistinctCount::merge(const DistinctCount& other) {
  hashes.insert(hashes.end(), other.hashes.begin(), other.hashes.end());
  compact();
}

void DistinctCount::compact() {
  std::ranges::sort(hashes);
  hashes.erase(std::unique(hashes.begin(), hashes.end()), hashes.end());
  if (is_exact()) return;
  hashes.resize(sketch_size);
  max_hash = hashes.back();
}

bool DistinctCount::is_exact() const { return hashes.size() < sketch_size; }

double DistinctCount::estimate_count() const {
  return is_exact() ? static_cast<double>(hashes.size())
                    : sketch_size * 0x1p64 / static_cast<double>(max_hash);
}

}  // namespace gradfit::table
