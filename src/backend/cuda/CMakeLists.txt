set(headers gradfit_backend_headers gradfit_core_headers gradfit_loss_headers gradfit_reduction_headers)
file(GLOB sources CONFIGURE_DEPENDS *.cpp *.cu)
list(FILTER sources EXCLUDE REGEX unavailable.cpp)
# The tests compile the same sources against an emulation of CUDA.
set_property(GLOBAL PROPERTY GRADFIT_CUDA_SOURCES ${sources})

if(GRADFIT_CUDA)
  add_library(gradfit_cuda OBJECT ${sources})
  set_target_properties(gradfit_cuda PROPERTIES CUDA_STANDARD 20 CUDA_VISIBILITY_PRESET hidden)
  target_compile_options(gradfit_cuda PRIVATE
    $<$<COMPILE_LANGUAGE:CUDA>:--extended-lambda --expt-relaxed-constexpr --Werror=all-warnings -lineinfo>)
  target_link_libraries(gradfit_cuda PRIVATE CUDA::toolkit)
  # The static runtime loads the driver on first use, so the program starts without one.
  target_link_libraries(gradfit PRIVATE CUDA::cudart_static)
else()
  add_library(gradfit_cuda OBJECT unavailable.cpp)
endif()
target_link_libraries(gradfit_cuda PRIVATE ${headers} fmt::fmt)
target_sources(gradfit PRIVATE $<TARGET_OBJECTS:gradfit_cuda>)
