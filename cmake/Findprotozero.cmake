# protozero has only headers, and installs no CMake package.
find_path(protozero_INCLUDE_DIR protozero/pbf_writer.hpp)

include(FindPackageHandleStandardArgs)
find_package_handle_standard_args(protozero REQUIRED_VARS protozero_INCLUDE_DIR)
if(protozero_FOUND AND NOT TARGET protozero::protozero)
  add_library(protozero::protozero INTERFACE IMPORTED)
  target_include_directories(protozero::protozero INTERFACE ${protozero_INCLUDE_DIR})
endif()
