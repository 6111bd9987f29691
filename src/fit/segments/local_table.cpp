#include "fit/segments/local_table.hpp"

#include <utility>

#include "core/fail.hpp"
#include "data/data_source.hpp"
#include "data/streamed_source.hpp"

namespace gradfit::model {

LocalTable::FileVersion LocalTable::get_file_version(const std::filesystem::path& path) {
  std::error_code ignored;
  return {path, std::filesystem::file_size(path, ignored),
          std::filesystem::last_write_time(path, ignored)};
}

LocalTable::LocalTable(std::span<const Source> sources, const Options& options,
                       const table::ReadSpec& read_spec, ThreadPool& thread_pool, bool can_spill)
    : SegmentedTable(thread_pool), segments_(options) {
  thread_pool.set_memory_budget(MemoryBudget(options));
  for (const Source& source : sources) {
    const auto* source_path = std::get_if<std::filesystem::path>(&source.content);
    // A source that was converted from a file has that file's path as its name.
    std::filesystem::path path = source.converted_from.empty() ? std::string() : source.name;
    if (source_path != nullptr) path = *source_path;
    std::error_code ignored;
    if (!path.empty() && path != "-" && std::filesystem::is_regular_file(path, ignored))
      file_versions_.push_back(get_file_version(path));
  }
  try {
    spilled_table_ = table::read_table(sources, options, read_spec, thread_pool,
                                       can_spill ? &segments_ : nullptr);
  } catch (const Error&) {
    check_unchanged();  // A concurrent modification is the more likely cause.
    throw;
  }
  check_unchanged();
  if (segments_.get_segment_count() == 0)
    resident_.emplace(std::move(spilled_table_), 0, thread_pool);
}

void LocalTable::check_unchanged() const {
  for (const FileVersion& file_version : file_versions_) {
    if (get_file_version(file_version.path) != file_version)
      fail("{}: the file changed while it was in use; wait until it is written, or use a copy",
           file_version.path.string());
  }
}

std::any LocalTable::reduce_segments(const AnyReduction<Segment>& reduction) {
  std::any total;
  for_each_segment([&](Segment& segment) { return reduction.compute(segment); },
                   [&](std::any part) { reduction.merge(total, std::move(part)); });
  return total;
}

std::unique_ptr<DataSource> LocalTable::encode_rows(const EncodingSpec& encoding,
                                                    const BatchSplitter& splitter,
                                                    std::size_t /*feature_count*/) {
  if (resident_) {
    resident_->encode_features(encoding);
    return std::make_unique<ResidentSource>(resident_->assign_rows(splitter));
  }
  auto rows = std::make_unique<StreamedSource>(segments_.get_budget_bytes(),
                                               !splitter.split_plan.class_values.empty());
  const auto encode_segment = [&](Segment& segment) {
    segments_.release(segment.index);
    segment.encode_features(encoding);
    if (segment.table.row_count > 0) segment.assign_rows(splitter);
    return std::move(segment.rows);
  };
  for_each_segment(encode_segment, [&](const SegmentRows& segment_rows) {
    if (segment_rows.assignment) rows->file.append(segment_rows.assignment->rows);
  });
  return rows;
}

}  // namespace gradfit::model
