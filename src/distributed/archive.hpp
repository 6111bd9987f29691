#pragma once

#include <array>
#include <cstring>
#include <map>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <type_traits>
#include <variant>
#include <vector>

#include "core/fail.hpp"

/// Binary serialization. Each `serialize` overload both reads and writes, and a struct without one
/// is serialized member by member.
namespace gradfit::archive {

/// A byte buffer that values are either written to or read from, in native byte order.
class Archive {
 public:
  /// Creates an archive for writing.
  Archive() = default;
  /// Creates an archive that reads `bytes`, which must outlive it.
  explicit Archive(std::string_view bytes) : is_reading_(true), input_(bytes) {}

  [[nodiscard]] bool is_reading() const { return is_reading_; }
  /// Returns the bytes written.
  std::string take_bytes() && { return std::move(output_); }

  /// Reads or writes each of `values`, in order.
  template <class... Values>
  void operator()(Values&... values) {
    (serialize_value(values), ...);
  }

  /// Reads or writes `count` bytes at `bytes`.
  void serialize_bytes(void* bytes, std::size_t count) {
    if (count == 0) return;
    if (!is_reading_) return void(output_.append(static_cast<const char*>(bytes), count));
    check_valid(count <= input_.size());
    std::memcpy(bytes, input_.data(), count);
    input_.remove_prefix(count);
  }

  /// Writes and returns `count`, or reads and returns an element count, which cannot exceed the
  /// remaining bytes.
  std::size_t serialize_count(std::size_t count) {
    serialize_bytes(&count, sizeof(count));
    check_valid(!is_reading_ || count <= input_.size());
    return count;
  }

  /// Reads a `Value` into storage that lives as long as this archive.
  template <class Value>
  const Value& read_referent() {
    const auto value = std::make_shared<Value>();
    referents_.push_back(value);
    serialize_value(*value);
    return *value;
  }

  /// Throws `Error` for a malformed or incompatible message unless `is_valid`.
  static void check_valid(bool is_valid) {
    if (!is_valid)
      fail(
          "cannot deserialize a message between the client and a worker; install the same gradfit "
          "version on the client and every worker");
  }

 private:
  template <class Value>
  void serialize_value(Value& value) {
    if constexpr (std::is_arithmetic_v<Value> || std::is_enum_v<Value>) {
      serialize_bytes(&value, sizeof(value));
    } else if constexpr (requires { serialize(*this, value); }) {
      serialize(*this, value);
    } else if constexpr (!std::is_empty_v<Value>) {
      // A structured binding pack (P1061), which GCC and Clang also accept in C++23.
#pragma GCC diagnostic push
#pragma GCC diagnostic ignored "-Wc++26-extensions"
      auto& [... members] = value;
#pragma GCC diagnostic pop
      (*this)(members...);
    }
  }

  std::vector<std::shared_ptr<const void>> referents_;
  bool is_reading_ = false;
  std::string_view input_;
  std::string output_;
};

/// Serializes a contiguous, resizable container, such as `std::vector` or `std::string`.
template <class Container>
  requires requires(Container container) {
    container.resize(0);
    container.data();
  }
void serialize(Archive& archive, Container& container) {
  container.resize(archive.serialize_count(container.size()));
  if constexpr (std::is_trivially_copyable_v<typename Container::value_type>) {
    archive.serialize_bytes(container.data(), container.size() * sizeof(container[0]));
  } else {
    for (auto& item : container) archive(item);
  }
}

/// Serializes the elements that `values` borrows.
template <class Value>
  requires std::is_arithmetic_v<Value>
void serialize(Archive& archive, std::span<const Value>& values) {
  if (archive.is_reading()) return void(values = archive.read_referent<std::vector<Value>>());
  archive.serialize_count(values.size());
  archive.serialize_bytes(const_cast<Value*>(values.data()), values.size_bytes());
}

/// Serializes the object that `pointer` borrows, which must not be null.
template <class Value>
void serialize(Archive& archive, const Value*& pointer) {
  if (archive.is_reading()) return void(pointer = &archive.read_referent<Value>());
  archive(*const_cast<Value*>(pointer));
}

template <class Value, std::size_t Size>
void serialize(Archive& archive, std::array<Value, Size>& items) {
  for (Value& item : items) archive(item);
}

template <class Value>
void serialize(Archive& archive, std::optional<Value>& value) {
  bool is_set = value.has_value();
  archive(is_set);
  if (is_set) archive(value ? *value : value.emplace());
}

template <class Value>
void serialize(Archive& archive, std::map<std::size_t, Value>& entries) {
  std::vector<std::size_t> keys;
  keys.reserve(entries.size());
  for (const auto& entry : entries) keys.push_back(entry.first);
  archive(keys);
  for (const std::size_t key : keys) archive(entries[key]);
}

template <class... Alternatives>
void serialize(Archive& archive, std::variant<Alternatives...>& value) {
  std::size_t index = value.index();
  archive(index);
  Archive::check_valid(index < sizeof...(Alternatives));
  std::size_t alternative_index = 0;
  if (archive.is_reading())
    ((alternative_index++ == index ? void(value = Alternatives()) : void()), ...);
  std::visit([&](auto& alternative) { archive(alternative); }, value);
}

}  // namespace gradfit::archive
