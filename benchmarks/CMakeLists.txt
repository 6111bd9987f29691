add_executable(gradfit_benchmarks bare_read.cpp engine.cpp)
target_include_directories(gradfit_benchmarks PRIVATE .)
target_compile_definitions(gradfit_benchmarks PRIVATE ${GRADFIT_SKIPPED_SIMD})
target_link_libraries(gradfit_benchmarks PRIVATE gradfit::gradfit gradfit_core_headers
  gradfit_loss_headers gradfit_reduction_headers gradfit_backend_headers gradfit_data_headers hwy::hwy fmt::fmt benchmark::benchmark_main)

add_executable(gradfit_library_job library_job.cpp)
target_link_libraries(gradfit_library_job PRIVATE gradfit::gradfit)
