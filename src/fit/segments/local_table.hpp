#pragma once

#include <filesystem>
#include <optional>
#include <span>
#include <vector>

#include "fit/segments/segmented_table.hpp"
#include "table/read.hpp"

namespace gradfit::model {

/// Local sources, read into one resident segment if they fit the memory budget, and otherwise into
/// the segments of a temporary file.
class LocalTable : public SegmentedTable {
 public:
  /// Unless `can_spill` is set, the table is resident whatever its size.
  LocalTable(std::span<const Source> sources, const Options& options,
             const table::ReadSpec& read_spec, ThreadPool& thread_pool, bool can_spill = true);

  /// Throws `Error` if the size or modification time of a source file changed since before it was
  /// read.
  void check_unchanged() const;

  std::unique_ptr<DataSource> encode_rows(const EncodingSpec& encoding,
                                          const BatchSplitter& splitter,
                                          std::size_t feature_count) override;
  Segment* get_resident_segment() override { return resident_ ? &*resident_ : nullptr; }

  /// Calls `process(segment)` for the segments in parallel, and `consume` with the results in
  /// order. A resident segment has all threads, and any other has one.
  template <class Process, class Consume>
  void for_each_segment(const Process& process, const Consume& consume) {
    if (resident_) return consume(process(*resident_));
    std::size_t next_index = 0;
    const auto get_next_index = [&] {
      return next_index < segments_.get_segment_count() ? std::optional(next_index++)
                                                        : std::nullopt;
    };
    const auto load_and_process = [&](std::size_t segment_index) {
      ThreadPool serial_pool(1);
      Segment segment(segments_.load(spilled_table_, segment_index), segment_index, serial_pool);
      return process(segment);
    };
    thread_pool.run_pipeline(segments_.get_max_loaded_count(), get_next_index, load_and_process,
                             consume);
  }

 private:
  /// The file attributes that reveal a concurrent modification.
  struct FileVersion {
    std::filesystem::path path;
    std::uintmax_t size = 0;
    std::filesystem::file_time_type write_time;

    bool operator==(const FileVersion&) const = default;
  };

  static FileVersion get_file_version(const std::filesystem::path& path);
  std::any reduce_segments(const AnyReduction<Segment>& reduction) override;

  std::vector<FileVersion> file_versions_;
  std::optional<Segment> resident_;
  table::Table spilled_table_;  ///< The schema and the sources of `segments_`.
  table::Segments segments_;
};

}  // namespace gradfit::model
