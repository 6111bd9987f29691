#include "program.hpp"

int main(int argc, char** argv) {
  return gradfit::cli::run_program(argc, argv, [](const std::string& path, const auto& /*sheet*/) {
    return gradfit::Source::file(path);
  });
}
