#include "distributed/messages.hpp"

#include "gradfit/gradfit.hpp"

namespace gradfit::archive {

void serialize(Archive& archive, Options& options) {
  for (const OptionInfo& info : option_table()) {
    OptionValue value = get_option(options, info.name);
    archive(value);
    if (archive.is_reading()) set_option(options, info.name, value);
  }
}

void serialize(Archive& archive, table::Dictionary& dictionary) {
  if (!archive.is_reading()) return archive(dictionary.tokens, dictionary.text);
  table::Dictionary loaded;
  archive(loaded.tokens, loaded.text);
  for (const table::Token& token : loaded.tokens)
    dictionary.add(token.field, loaded.get_text(token), token.cell_count);
}

}  // namespace gradfit::archive

namespace gradfit::distributed {

void serialize_version(archive::Archive& archive) {
  std::string sender_version(version());
  archive(sender_version);
  archive::Archive::check_valid(sender_version == version());
}

}  // namespace gradfit::distributed
