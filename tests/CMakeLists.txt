set(GRADFIT_THIRD_PARTY_DATA ${PROJECT_SOURCE_DIR}/../shared/data CACHE PATH
  "The directory with nist/, libsvm/, tables/ and csv-spectrum/; their tests are skipped without it")

file(GLOB sources CONFIGURE_DEPENDS support/*.cpp linalg/*.cpp backend/*.cpp solver/*.cpp table/*.cpp model/*.cpp
  export/*.cpp report/*.cpp command/*.cpp fuzz/*.cpp cuda/*.cpp)
add_library(gradfit_test_cases OBJECT ${sources})
gradfit_enable_unity_build(gradfit_test_cases)
target_include_directories(gradfit_test_cases PUBLIC .)
target_link_libraries(gradfit_test_cases PUBLIC gradfit::gradfit gradfit_core_headers
  gradfit_loss_headers gradfit_formula_headers gradfit_linalg_headers gradfit_backend_headers gradfit_reduction_headers gradfit_data_headers gradfit_design_headers gradfit_table_headers
  gradfit_fit_headers hwy::hwy fmt::fmt FastFloat::fast_float nlohmann_json::nlohmann_json ZLIB::ZLIB GTest::gmock_main)
target_compile_definitions(gradfit_test_cases PRIVATE ${GRADFIT_SKIPPED_SIMD}
  GRADFIT_SOURCE="${PROJECT_SOURCE_DIR}"
  GRADFIT_THIRD_PARTY_DATA="${GRADFIT_THIRD_PARTY_DATA}")
# Only this file depends on the build directory, so ccache shares the others between directories.
set_property(SOURCE support/files.cpp PROPERTY COMPILE_DEFINITIONS
  GRADFIT_COMMAND="$<TARGET_FILE:gradfit_command>")
# The library is what is tested; optimising the tests fully would only double their build.
target_compile_options(gradfit_test_cases PRIVATE -O1)

add_subdirectory(cuda)
add_executable(gradfit_tests cuda/emulation/failure_test.cpp)
target_link_libraries(gradfit_tests PRIVATE gradfit_emulated_cuda gradfit_test_cases)
add_dependencies(gradfit_tests gradfit_command)
if(GRADFIT_CUDA)  # The same cases on a real GPU, for scripts/test-gpu.
  add_executable(gradfit_gpu_tests)
  target_link_libraries(gradfit_gpu_tests PRIVATE gradfit_test_cases)
endif()

include(GoogleTest)
gtest_discover_tests(gradfit_tests DISCOVERY_MODE PRE_TEST NO_PRETTY_VALUES)

string(TOUPPER "${CMAKE_BUILD_TYPE}" build_type)
add_test(NAME Package.InstallsAndLinks COMMAND ${CMAKE_COMMAND}
  -DBUILD=${PROJECT_BINARY_DIR} -DSOURCE=${PROJECT_SOURCE_DIR} -DCOMPILER=${CMAKE_CXX_COMPILER}
  -DGENERATOR=${CMAKE_GENERATOR} "-DFLAGS=${CMAKE_CXX_FLAGS} ${CMAKE_CXX_FLAGS_${build_type}}"
  -P ${CMAKE_CURRENT_SOURCE_DIR}/package/install_and_link.cmake)
add_test(NAME Package.ConfiguresWithFetchedSimdjson COMMAND ${CMAKE_COMMAND} --fresh
  -S ${PROJECT_SOURCE_DIR} -B ${PROJECT_BINARY_DIR}/fetch-test -G ${CMAKE_GENERATOR}
  -DCMAKE_CXX_COMPILER=${CMAKE_CXX_COMPILER} -DCMAKE_DISABLE_FIND_PACKAGE_simdjson=ON
  -DFETCHCONTENT_SOURCE_DIR_SIMDJSON=${CMAKE_CURRENT_SOURCE_DIR}/package/simdjson_mock)
