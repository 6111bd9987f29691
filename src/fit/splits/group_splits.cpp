#include "fit/splits/group_splits.hpp"

#include <fmt/ranges.h>

#include <algorithm>
#include <cmath>
#include <functional>
#include <ranges>
#include <utility>

#include "core/fail.hpp"
#include "core/random.hpp"
#include "core/text.hpp"

namespace gradfit::model {
namespace {

/// The rows of one group or bucket.
struct RowGroup {
  std::span<const GroupCounts::Entry> classes;
  std::size_t row_count = 0;
  SplitId split_id = always_training_split;
};

/// The row counts and group counts of a set of groups.
struct GroupTotals {
  explicit GroupTotals(std::size_t class_count)
      : class_row_counts(class_count), class_group_counts(class_count) {}

  void add(const RowGroup& group) {
    row_count += static_cast<double>(group.row_count);
    ++group_count;
    for (const GroupCounts::Entry& entry : group.classes) {
      class_row_counts[entry.class_index] += static_cast<double>(entry.row_count);
      ++class_group_counts[entry.class_index];
    }
  }

  double row_count = 0;
  std::size_t group_count = 0;
  std::vector<double> class_row_counts;
  std::vector<std::size_t> class_group_counts;
};

/// How far a split is from its ideal. Its members are compared in order.
struct SplitCost {
  /// The sum, over the classes that the split lacks, of 1 / the class's group count. A class with
  /// few groups has few chances to be covered later.
  double absent_classes = 0;
  /// The squared error of the split's fraction of all rows, plus the mean of that for each class.
  double squared_error = 0;

  auto operator<=>(const SplitCost&) const = default;
};

/// Assigns the groups that are not yet held out to one held-out set, or to folds.
class GroupAssigner {
 public:
  GroupAssigner(std::span<RowGroup> groups, std::size_t class_count)
      : groups_(groups), class_count_(class_count), totals_(class_count) {
    for (std::size_t index = 0; index < groups.size(); ++index) {
      if (groups[index].split_id == always_training_split) totals_.add(groups[index]);
    }
    // Holding out the only group of a class would remove the class from the training rows.
    const GroupTotals empty(class_count);
    for (std::size_t index = 0; index < groups.size(); ++index) {
      if (groups[index].split_id == always_training_split &&
          !is_last_of_class(groups[index], empty))
        candidates_.push_back(index);
    }
  }

  /// Returns the number of groups that can be held out.
  [[nodiscard]] std::size_t count_candidates() const { return candidates_.size(); }

  /// Assigns about `fraction` of the rows to `split_id`, but at most `max_group_count` groups. Each
  /// attempt adds groups greedily in a random order, and the first accurate one or else the best is
  /// used. Adding the largest groups first would hold out the same ones for every seed.
  void hold_out(double fraction, SplitId split_id, std::size_t max_group_count, Random& random) {
    // Enough to find the best of the few useful subsets of about ten groups.
    constexpr std::size_t max_attempt_count = 256;
    constexpr std::size_t max_visit_count = 1 << 18;  // A few milliseconds.
    constexpr double relative_tolerance = 0.01;       // 20% ± 0.2% of the rows.
    const SplitCost accepted_cost{
        0, 2 * std::pow(relative_tolerance * std::min(fraction, 1 - fraction), 2)};
    const std::size_t attempt_count =
        std::clamp(max_visit_count / candidates_.size(), 1UZ, max_attempt_count);
    SplitCost best_cost{HUGE_VAL};
    std::vector<std::size_t> best_indices;
    for (std::size_t attempt = 0; attempt < attempt_count && best_cost > accepted_cost; ++attempt) {
      random.shuffle(candidates_);
      GroupTotals held_out(class_count_);
      std::vector<std::size_t> indices;
      for (const std::size_t index : candidates_) {
        const RowGroup& group = groups_[index];
        if (indices.size() == max_group_count) break;
        if (is_last_of_class(group, held_out) ||
            compute_cost_change(group, held_out, fraction) >= SplitCost())
          continue;
        held_out.add(group);
        indices.push_back(index);
      }
      if (const SplitCost cost = compute_cost(held_out, fraction); cost < best_cost) {
        best_cost = cost;
        best_indices = std::move(indices);
      }
    }
    for (const std::size_t index : best_indices) groups_[index].split_id = split_id;
  }

  /// Adds the groups, in descending order of their share of the rows and classes, each to the fold
  /// whose cost increases least. Groups of equal share are in a random order.
  void assign_folds(std::size_t fold_count, Random& random) {
    const GroupTotals empty(class_count_);
    std::vector<double> shares(groups_.size());
    for (const std::size_t index : candidates_)
      shares[index] = compute_cost_change(groups_[index], empty, 0).squared_error;
    random.shuffle(candidates_);
    std::ranges::stable_sort(candidates_, std::greater(),
                             [&](std::size_t index) { return shares[index]; });
    std::vector folds(fold_count, empty);
    for (const std::size_t index : candidates_) {
      RowGroup& group = groups_[index];
      const auto fold = std::ranges::min_element(folds, {}, [&](const GroupTotals& totals) {
        return compute_cost_change(group, totals, 0);
      });
      fold->add(group);
      group.split_id = static_cast<SplitId>(fold - folds.begin());
    }
  }

 private:
  /// Whether `group` is the only group outside `held_out` that has one of the classes.
  [[nodiscard]] bool is_last_of_class(const RowGroup& group, const GroupTotals& held_out) const {
    return std::ranges::any_of(group.classes, [&](const GroupCounts::Entry& entry) {
      return held_out.class_group_counts[entry.class_index] + 1 ==
             totals_.class_group_counts[entry.class_index];
    });
  }

  /// Returns the cost of `split`, whose ideal is `fraction` of the rows of each class.
  [[nodiscard]] SplitCost compute_cost(const GroupTotals& split, double fraction) const {
    SplitCost cost{0, std::pow(split.row_count / totals_.row_count - fraction, 2)};
    for (std::size_t k = 0; k < class_count_; ++k) {
      if (totals_.class_group_counts[k] < 2) continue;
      if (split.class_group_counts[k] == 0)
        cost.absent_classes += 1 / static_cast<double>(totals_.class_group_counts[k]);
      cost.squared_error +=
          std::pow(split.class_row_counts[k] / totals_.class_row_counts[k] - fraction, 2) /
          static_cast<double>(class_count_);
    }
    return cost;
  }

  /// Returns the change in `compute_cost` from adding `group` to `split`.
  [[nodiscard]] SplitCost compute_cost_change(const RowGroup& group, const GroupTotals& split,
                                              double fraction) const {
    const auto compute_error_change = [&](std::size_t added_count, double count, double total) {
      const double added_fraction = static_cast<double>(added_count) / total;
      return added_fraction * (added_fraction + 2 * (count / total - fraction));
    };
    SplitCost change{0, compute_error_change(group.row_count, split.row_count, totals_.row_count)};
    for (const auto& [key, k, row_count] : group.classes) {
      if (split.class_group_counts[k] == 0)
        change.absent_classes -= 1 / static_cast<double>(totals_.class_group_counts[k]);
      change.squared_error +=
          compute_error_change(row_count, split.class_row_counts[k], totals_.class_row_counts[k]) /
          static_cast<double>(class_count_);
    }
    return change;
  }

  std::span<RowGroup> groups_;
  std::size_t class_count_;
  GroupTotals totals_;
  std::vector<std::size_t> candidates_;  ///< The indices of the groups that can be held out.
};

std::vector<RowGroup> list_row_groups(std::span<const GroupCounts::Entry> entries) {
  const auto has_equal_keys = [](const GroupCounts::Entry& first,
                                 const GroupCounts::Entry& second) {
    return first.key == second.key;
  };
  std::vector<RowGroup> groups;
  for (const auto classes : entries | std::views::chunk_by(has_equal_keys)) {
    RowGroup& group = groups.emplace_back(classes);
    for (const GroupCounts::Entry& entry : classes) group.row_count += entry.row_count;
  }
  return groups;
}

/// The groups of a table, with their splits.
class GroupSplitter {
 public:
  GroupSplitter(const GroupCounts& counts, const SplitRequest& request)
      : counts_(counts), request_(request) {}

  KeySplits choose_splits() {
    // The groups that a held-out set must leave for the later splits.
    const std::size_t min_training_count = std::max(1UZ, request_.min_fold_count);
    if (request_.test_size) {
      hold_out(*request_.test_size, test_split,
               min_training_count + (request_.validation_size ? 1 : 0),
               make_diagnostic("@test_size"));
    }
    if (request_.validation_size) {
      hold_out(*request_.validation_size, validation_split, min_training_count,
               make_diagnostic("@early_stopping"));
    }
    KeySplits splits;
    if (request_.max_fold_count > 0) splits.fold_count = assign_folds();
    for (const RowGroup& group : groups_) {
      splits.intervals.append(group.classes.front().key, group.split_id);
      if (group.split_id <= always_training_split) splits.training_row_count += group.row_count;
    }
    splits.description = describe_splits(splits.fold_count);
    return splits;
  }

 private:
  [[nodiscard]] std::size_t count_groups(SplitId split_id) const {
    return std::ranges::count(groups_, split_id, &RowGroup::split_id);
  }

  /// Explains why only `candidate_count` groups are available for the next split.
  [[nodiscard]] std::string describe_candidates(std::size_t candidate_count) const {
    const std::size_t remaining_count = count_groups(always_training_split);
    std::string text =
        fmt::format("{} has {}", quote(request_.column_name), format_group_count(groups_.size()));
    if (remaining_count < groups_.size())
      text += fmt::format(", of which the test set has {}", groups_.size() - remaining_count);
    if (candidate_count < remaining_count && remaining_count > 1) {
      text += fmt::format(", and {} cannot be held out without removing a class from training",
                          remaining_count - candidate_count);
    }
    return text;
  }

  void hold_out(double fraction, SplitId split_id, std::size_t min_remaining_count,
                const Diagnostic& option) {
    GroupAssigner assigner(groups_, class_count_);
    if (assigner.count_candidates() == 0) {
      fail("{} has no group to hold out: {}; add groups, or name another column with @group",
           option, describe_candidates(0));
    }
    const std::size_t group_count = count_groups(always_training_split);
    assigner.hold_out(fraction, split_id,
                      std::max(group_count, min_remaining_count + 1) - min_remaining_count,
                      random_);
  }

  /// Returns the number of folds.
  std::size_t assign_folds() {
    GroupAssigner assigner(groups_, class_count_);
    const std::size_t fold_count = std::min(assigner.count_candidates(), request_.max_fold_count);
    if (fold_count < request_.min_fold_count && counts_.is_bucketed)
      fail("with this many groups, @folds can be at most {}; lower it", fold_count);
    if (fold_count < request_.min_fold_count) {
      fail("{} folds need as many groups to hold out, but {}; {}", request_.min_fold_count,
           describe_candidates(assigner.count_candidates()),
           fold_count > 1 ? make_diagnostic("lower @folds to {}", fold_count)
                          : make_diagnostic("add groups, or name another column with @group"));
    }
    assigner.assign_folds(fold_count, random_);
    return fold_count;
  }

  /// Formats the number of groups in `count` elements of `groups_`.
  [[nodiscard]] std::string format_group_count(std::size_t count) const {
    if (!counts_.is_bucketed) return format_count(count, "group");
    const double estimate = counts_.distinct_keys.estimate_count() * static_cast<double>(count) /
                            static_cast<double>(groups_.size());
    // The estimate has an error of a few percent, so only two digits are significant.
    const double unit = std::pow(10.0, std::max(0.0, std::floor(std::log10(estimate)) - 1));
    return fmt::format("about {:.0f} groups", std::round(estimate / unit) * unit);
  }

  [[nodiscard]] std::string describe_splits(std::size_t fold_count) const {
    std::vector<std::string> parts;
    if (request_.test_size)
      parts.push_back(format_group_count(count_groups(test_split)) + " in the test set");
    if (request_.validation_size)
      parts.push_back(format_group_count(count_groups(validation_split)) + " for validation");
    if (fold_count > 0) {
      const std::size_t count = std::ranges::count_if(
          groups_, [](const RowGroup& group) { return group.split_id < always_training_split; });
      parts.push_back(fmt::format("{} in {} folds", format_group_count(count), fold_count));
    }
    std::string text = fmt::format("by {}, which has {}: {}", quote(request_.column_name),
                                   format_group_count(groups_.size()), fmt::join(parts, ", "));
    if (counts_.missing_row_count > 0)
      text +=
          "; one group is the " + format_count(counts_.missing_row_count, "row") + " with no value";
    return text;
  }

  const GroupCounts& counts_;
  const SplitRequest& request_;
  std::vector<GroupCounts::Entry> entries_ = counts_.list_entries();
  std::vector<RowGroup> groups_ = list_row_groups(entries_);
  std::size_t class_count_ =
      std::ranges::max(entries_, {}, &GroupCounts::Entry::class_index).class_index + 1;
  Random random_{request_.seed};
};

}  // namespace

KeySplits choose_group_splits(const GroupCounts& counts, const SplitRequest& request) {
  return GroupSplitter(counts, request).choose_splits();
}

}  // namespace gradfit::model
