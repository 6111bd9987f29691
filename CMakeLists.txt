cmake_minimum_required(VERSION 4.4)
project(gradfit VERSION 0.4.0 LANGUAGES CXX
  DESCRIPTION "Linear and logistic regression by gradient descent")

if(CMAKE_CXX_COMPILER_ID STREQUAL GNU AND CMAKE_CXX_COMPILER_VERSION VERSION_LESS 16)
  message(FATAL_ERROR "gradfit needs GCC 16 or later, not ${CMAKE_CXX_COMPILER_VERSION}. "
    "Name one in the variable CXX, and configure a new build directory")
endif()

option(GRADFIT_BUILD_COMMAND "Build the gradfit command" ON)
option(GRADFIT_CUDA "Build the CUDA back end, which needs nvcc" OFF)
option(GRADFIT_FETCH_DEPENDENCIES "Fetch the libraries even if they are installed" OFF)
option(GRADFIT_BUILD_TESTS "Build the tests" OFF)
option(GRADFIT_BUILD_FUZZERS "Build the fuzzers, which need Clang" OFF)
option(GRADFIT_BUILD_BENCHMARKS "Build the benchmarks" OFF)

if(PROJECT_IS_TOP_LEVEL AND NOT CMAKE_BUILD_TYPE AND NOT CMAKE_CONFIGURATION_TYPES)
  set(CMAKE_BUILD_TYPE Release CACHE STRING "" FORCE)
endif()
set(CMAKE_CXX_STANDARD 23)
set(CMAKE_CXX_STANDARD_REQUIRED ON)
set(CMAKE_CXX_EXTENSIONS OFF)
set(CMAKE_CXX_SCAN_FOR_MODULES OFF)
set(CMAKE_POSITION_INDEPENDENT_CODE ON)
set(CMAKE_CXX_VISIBILITY_PRESET hidden)

find_program(GRADFIT_CCACHE ccache)
if(GRADFIT_CCACHE AND NOT CMAKE_CXX_COMPILER_LAUNCHER)
  # With relative paths, the Python package reuses what another build directory compiled.
  set(CMAKE_CXX_COMPILER_LAUNCHER
    ${CMAKE_COMMAND} -E env CCACHE_BASEDIR=${PROJECT_SOURCE_DIR} ${GRADFIT_CCACHE})
endif()

include(GNUInstallDirs)
include(cmake/Dependencies.cmake)
include(cmake/Units.cmake)
if(GRADFIT_CUDA)
  include(cmake/Cuda.cmake)
endif()

# Contraction would break compensated sums; kernels ask for fused operations by name instead.
add_compile_options(
  "$<$<COMPILE_LANGUAGE:CXX>:-Wall;-Wextra;-Wpedantic;-ffp-contract=off;-fno-math-errno>")

# Targets that add nothing for doubles only lengthen the build, and the kernels keep vectors in
# arrays, which rules out the scalable instruction sets.
set(skipped_targets HWY_SSSE3|HWY_AVX3_DL|HWY_SVE|HWY_SVE2|HWY_SVE_256|HWY_SVE2_128|HWY_RVV)
if(NOT hwy_FOUND OR hwy_VERSION VERSION_GREATER_EQUAL 1.3)
  string(APPEND skipped_targets |HWY_AVX3_ZEN4|HWY_AVX3_SPR|HWY_AVX10_2|HWY_NEON_BF16)
endif()
set(GRADFIT_SKIPPED_SIMD "HWY_DISABLED_TARGETS=(${skipped_targets})")

# The other layers keep their flags, so ccache supplies them from the release build.
set(GRADFIT_SANITIZED_LAYERS "" CACHE STRING "The directories of src/ to compile with sanitizers")
if(GRADFIT_SANITIZED_LAYERS)
  add_link_options(-fsanitize=address,undefined)
endif()

add_subdirectory(src)
if(GRADFIT_BUILD_COMMAND)
  add_subdirectory(cli)
endif()
if(GRADFIT_BUILD_TESTS)
  enable_testing()
  add_subdirectory(tests)
endif()
if(GRADFIT_BUILD_FUZZERS)
  add_subdirectory(tests/fuzz)
endif()
if(GRADFIT_BUILD_BENCHMARKS)
  add_subdirectory(benchmarks)
endif()
if(SKBUILD)
  add_subdirectory(python)
else()
  include(cmake/Install.cmake)
endif()
