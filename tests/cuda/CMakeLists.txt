# The unchanged CUDA back end, compiled as C++ against the emulation. Its `get_cuda_backend` takes
# precedence over the library's.
add_library(gradfit_cuda_emulation SHARED emulation/emulation.cpp)
set_target_properties(gradfit_cuda_emulation PROPERTIES OUTPUT_NAME cublas SOVERSION 0)
target_include_directories(gradfit_cuda_emulation PUBLIC emulation)
# Sanitizers cannot follow its fibers.
target_compile_options(gradfit_cuda_emulation PRIVATE -fno-sanitize=all)

get_property(sources GLOBAL PROPERTY GRADFIT_CUDA_SOURCES)
set_source_files_properties(${sources} PROPERTIES LANGUAGE CXX)
add_library(gradfit_emulated_cuda OBJECT ${sources})
gradfit_enable_unity_build(gradfit_emulated_cuda)
target_compile_options(gradfit_emulated_cuda PRIVATE -O1 -Wno-unknown-pragmas)
target_link_libraries(gradfit_emulated_cuda PUBLIC gradfit_cuda_emulation ${CMAKE_DL_LIBS}
  PRIVATE gradfit_backend_headers gradfit_core_headers gradfit_loss_headers gradfit_reduction_headers fmt::fmt)
