#pragma once

#include <algorithm>

#include "core/thread_pool.hpp"
#include "gradfit/files.hpp"

namespace gradfit {

/// Formats chunks of rows in parallel with `append_row(row, buffer)`, and writes them to `sink` in
/// order.
template <class Buffer, class AppendRow>
void write_in_chunks(std::size_t row_count, std::size_t column_count, const AppendRow& append_row,
                     const TextSink& sink, ThreadPool& thread_pool) {
  constexpr std::size_t cells_per_chunk = 1 << 14;  // A few hundred kilobytes of text.
  const std::size_t chunk_size = cells_per_chunk / column_count + 1;
  const auto format_chunk = [&](std::size_t chunk_index) {
    Buffer text;
    const std::size_t end = std::min(row_count, (chunk_index + 1) * chunk_size);
    for (std::size_t row = chunk_index * chunk_size; row < end; ++row) append_row(row, text);
    return text;
  };
  thread_pool.map_ordered((row_count + chunk_size - 1) / chunk_size, format_chunk,
                          [&](const Buffer& text) { sink({text.data(), text.size()}); });
}

}  // namespace gradfit
