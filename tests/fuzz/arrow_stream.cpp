#include "fuzz/arrow_stream.hpp"

namespace gradfit::test {
namespace {

struct ArrowType {
  const char* format;
  int byte_width;  ///< The size of a value, or of the offset or view of a string.
};

constexpr std::array<ArrowType, 29> arrow_types{
    {{"g", 8},    {"f", 4},   {"e", 2},         {"c", 1},           {"C", 1},   {"s", 2},
     {"S", 2},    {"i", 4},   {"I", 4},         {"l", 8},           {"L", 8},   {"b", 1},
     {"n", 0},    {"u", 4},   {"U", 8},         {"vu", 16},         {"z", 4},   {"d:9,2", 16},
     {"tdD", 4},  {"tdm", 8}, {"d:9,-3,32", 4}, {"d:70,9,256", 32}, {"tts", 4}, {"ttn", 8},
     {"tss:", 8}, {"tDs", 8}, {"tsn:UTC", 8},   {"tDu", 8},         {"tin", 16}}};

template <class Number>
void append_bytes(std::string& buffer, Number number, std::size_t byte_count = sizeof(Number)) {
  buffer.append(reinterpret_cast<const char*>(&number), byte_count);
}

}  // namespace

FuzzArrowStream::FuzzArrowStream(std::string_view bytes) : remaining_bytes_(bytes) {
  constexpr std::array names{"a", "b", "y"};
  const std::int64_t offset = consume_byte() % 3;
  const std::int64_t row_count = 1 + consume_byte() % 12;
  for (std::size_t j = 0; j < names.size(); ++j) {
    Field& field = make_field(offset + row_count, true);
    field.schema.name = names[j];
    schemas_[j] = &field.schema;
    arrays_[j] = &field.array;
  }
  batch_.schema = {"+s",
                   "",
                   nullptr,
                   0,
                   std::ssize(names),
                   schemas_.data(),
                   nullptr,
                   [](ArrowSchema* schema) { schema->release = nullptr; },
                   nullptr};
  batch_.array = {row_count,
                  0,
                  offset,
                  1,
                  std::ssize(names),
                  batch_.buffers.data(),
                  arrays_.data(),
                  nullptr,
                  [](ArrowArray* array) { array->release = nullptr; },
                  nullptr};
  stream_.private_data = this;
  stream_.release = [](ArrowArrayStream* stream) { stream->release = nullptr; };
  stream_.get_schema = [](ArrowArrayStream* stream, ArrowSchema* schema) {
    *schema = static_cast<FuzzArrowStream*>(stream->private_data)->batch_.schema;
    return 0;
  };
  stream_.get_next = [](ArrowArrayStream* stream, ArrowArray* array) {
    auto& self = *static_cast<FuzzArrowStream*>(stream->private_data);
    *array = self.is_exhausted_ ? ArrowArray{} : self.batch_.array;
    self.is_exhausted_ = true;
    return 0;
  };
}

ArrowArrayStream* FuzzArrowStream::rewind() {
  is_exhausted_ = false;
  return &stream_;
}

std::uint8_t FuzzArrowStream::consume_byte() { return consume_bytes(1)[0]; }

std::string FuzzArrowStream::consume_bytes(std::size_t count) {
  std::string bytes(remaining_bytes_.substr(0, count));
  remaining_bytes_.remove_prefix(bytes.size());
  bytes.resize(count);
  return bytes;
}

const void* FuzzArrowStream::store_buffer(const std::string& buffer) {
  return buffers_.emplace_back(buffer.begin(), buffer.end()).data();
}

FuzzArrowStream::Field& FuzzArrowStream::make_field(std::int64_t length, bool may_be_dictionary) {
  Field& field = fields_.emplace_back();
  const std::uint8_t type_selector = consume_byte();
  const std::uint8_t flags = consume_byte();
  const bool is_dictionary = may_be_dictionary && (flags & 24U) == 24U;
  const ArrowType type =
      is_dictionary ? ArrowType{"c", 1} : arrow_types[type_selector % arrow_types.size()];
  field.schema.format = type.format;
  field.array.length = length;
  field.array.offset = flags & 3U;
  field.array.buffers = field.buffers.data();
  const std::size_t count = field.array.offset + length;
  if ((flags & 4U) != 0) {
    field.array.null_count = -1;
    field.buffers[0] = store_buffer(consume_bytes((count + 7) / 8));
  }
  const std::string_view format = type.format;
  if (format == "u" || format == "U" || format == "vu") {
    make_strings(field, count, type.byte_width);
    return field;
  }
  std::string values = consume_bytes(format == "b" ? (count + 7) / 8 : count * type.byte_width);
  if (is_dictionary) {
    constexpr int level_count = 4;
    for (char& code : values) code = static_cast<char>(code & (level_count - 1));
    Field& dictionary = make_field(level_count, false);
    field.schema.dictionary = &dictionary.schema;
    field.array.dictionary = &dictionary.array;
  }
  field.buffers[1] = store_buffer(values);
  return field;
}

void FuzzArrowStream::make_strings(Field& field, std::size_t count, int offset_bytes) {
  const bool is_view_layout = offset_bytes == 16;
  std::string offsets_or_views(is_view_layout ? 0 : offset_bytes, '\0');
  std::string text;
  for (std::size_t row = 0; row < count; ++row) {
    const std::string cell = consume_bytes(consume_byte() % 24);
    if (is_view_layout) {
      append_bytes(offsets_or_views, static_cast<std::int32_t>(cell.size()));
      std::string view_payload = cell.substr(0, cell.size() > 12 ? 4 : 12);
      if (cell.size() > 12)
        append_bytes(view_payload, static_cast<std::int64_t>(text.size()) << 32);
      view_payload.resize(12);
      offsets_or_views += view_payload;
    }
    text += cell;
    if (!is_view_layout)
      append_bytes(offsets_or_views, static_cast<std::int64_t>(text.size()), offset_bytes);
  }
  field.buffers[1] = store_buffer(offsets_or_views);
  field.buffers[2] = store_buffer(text);
}

}  // namespace gradfit::test
