#include "table/tokens.hpp"
#include "core/memory.hpp"

#include <algorithm>
#include <functional>
#include <utility>

namespace gradfit::table {

inline std::uint32_t Dictionary::compute_hash(std::size_t field, std::string_view token_text) {
  constexpr std::uint32_t golden_ratio = 0x9E37'79B9;  // Distributes fields over the buckets.
  return static_cast<std::uint32_t>(std::hash<std::string_view>()(token_text) +
                                    field * golden_ratio);
}

inline std::size_t Dictionary::find_bucket(std::uint32_t hash, std::size_t field,
                                           std::string_view token_text) const {
  const std::size_t mask = buckets_.size() - 1;
  std::size_t index = hash & mask;
  for (; buckets_[index].token_number != 0; index = (index + 1) & mask) {
    if (buckets_[index].hash != hash) continue;
    const Token& token = tokens[buckets_[index].token_number - 1];
    if (token.field == field && get_text(token) == token_text) break;
  }
  return index;
}

std::optional<std::size_t> Dictionary::find_name(std::string_view name) const {
  const std::size_t token_number =
      tokens.empty() ? 0 : buckets_[find_bucket(compute_hash(0, name), 0, name)].token_number;
  return token_number == 0 ? std::nullopt : std::optional(token_number - 1);
}

std::size_t Dictionary::add(std::size_t field, std::string_view token_text,
                            std::size_t cell_count) {
  if (2 * tokens.size() >= buckets_.size()) rehash();
  if (tokens.size() == tokens.capacity()) {
    std::vector<Token> larger;
    reserve_large(larger, buckets_.size() / 2);
    larger.append_range(tokens);
    tokens.swap(larger);
  }
  const std::uint32_t hash = compute_hash(field, token_text);
  const std::size_t index = find_bucket(hash, field, token_text);
  if (buckets_[index].token_number != 0) {
    tokens[buckets_[index].token_number - 1].cell_count += cell_count;
    return buckets_[index].token_number - 1;
  }
  tokens.push_back({text.size(), static_cast<std::uint32_t>(token_text.size()),
                    static_cast<std::uint32_t>(field), cell_count});
  text += token_text;
  buckets_[index] = {hash, static_cast<std::uint32_t>(tokens.size())};
  return tokens.size() - 1;
}

void Dictionary::prefetch_name(std::string_view name) const {
  prefetch(&buckets_[compute_hash(0, name) & (buckets_.size() - 1)], 0);
}

void Dictionary::rehash() {
  constexpr std::size_t min_bucket_count = 64;
  const std::size_t bucket_count = std::max(min_bucket_count, 4 * buckets_.size());
  std::vector<Bucket> empty_buckets;
  resize_large(empty_buckets, bucket_count);
  for (const Bucket bucket : std::exchange(buckets_, std::move(empty_buckets))) {
    if (bucket.token_number == 0) continue;
    std::size_t index = bucket.hash & (bucket_count - 1);
    while (buckets_[index].token_number != 0) index = (index + 1) & (bucket_count - 1);
    buckets_[index] = bucket;
  }
}

}  // namespace gradfit::table
