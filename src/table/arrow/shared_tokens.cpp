#include "table/arrow/shared_tokens.hpp"

#include <algorithm>
#include <array>
#include <span>

#include "core/rows.hpp"
#include "core/text.hpp"
#include "table/parsed_chunk.hpp"

namespace gradfit::table {

template <class Visitor>
void SharedTokens::for_each_key(std::int64_t index, std::int64_t count,
                                const Visitor& visit) const {
  constexpr std::int64_t buffer_size = 256;
  std::array<std::int64_t, buffer_size> buffer;  // NOLINT(*-member-init)
  for (std::int64_t first = 0; first < count; first += buffer_size) {
    const auto keys = std::span(buffer).first(std::min(buffer_size, count - first));
    type_.read_keys(array_, index + first, keys);
    for (const std::int64_t key : keys) visit(key);
  }
}

SharedTokens::SharedTokens(const ArrowType& type, const ArrowArray& array, std::int64_t index,
                           std::int64_t count)
    : type_(type), array_(array), token_indices_(type.get_key_count(array) + 1) {
  std::uint32_t* const cell_counts = token_indices_.data();
  for_each_key(index, count, [=](std::int64_t key) { ++cell_counts[key]; });
  reserve_large(tokens_, token_indices_.size() - std::ranges::count(token_indices_, 0));
  std::string scratch;
  for (std::int64_t key = 0; key < std::ssize(token_indices_); ++key) {
    const std::uint32_t cell_count = std::exchange(token_indices_[key], tokens_.size());
    if (cell_count == 0) continue;
    const std::string_view text = trim(type.read_key_text(array, key, scratch));
    tokens_.push_back({text_.size(), static_cast<std::uint32_t>(text.size()), 0, cell_count});
    text_ += text;
  }
}

std::size_t SharedTokens::get_max_text_size() const {
  return std::ranges::max(tokens_, {}, &Token::size).size;
}

void SharedTokens::append_to(Table& table, std::size_t field, const MissingValues& missing,
                             ThreadPool& thread_pool) {
  constexpr double cycles_per_token = 100;
  const RowPartition chunks(tokens_.size(), cycles_per_token * static_cast<double>(tokens_.size()));
  thread_pool.for_each(chunks.get_chunk_count(), [&](std::size_t chunk) {
    for (Token& token : std::span(tokens_).subspan(chunks[chunk].first, chunks[chunk].size())) {
      token.field = field;
      token.parsed = parse_token({text_.data() + token.offset, token.size}, true, missing);
    }
  });
  first_token_ = table.append_tokens(tokens_, text_);
}

void SharedTokens::write_cells(std::int64_t index, std::int64_t count, double* out,
                               std::size_t stride) const {
  for_each_key(index, count,
               [&, indices = token_indices_.data(), first = first_token_](std::int64_t key) {
                 *out = make_token_cell(first + indices[key]);
                 out += stride;
               });
}

}  // namespace gradfit::table
