# nvcc 13 takes neither GCC 16 nor C++23, so it compiles the kernels as C++20 with an older GCC.
if(NOT CMAKE_CUDA_HOST_COMPILER AND NOT DEFINED ENV{CUDAHOSTCXX})
  find_program(CMAKE_CUDA_HOST_COMPILER NAMES g++-15 g++-14 g++-13 g++-12 REQUIRED)
endif()
if(NOT DEFINED CMAKE_CUDA_ARCHITECTURES AND NOT DEFINED ENV{CUDAARCHS})
  # Machine code for Ampere and Hopper. The driver compiles the portable code for other GPUs.
  set(CMAKE_CUDA_ARCHITECTURES 75-virtual 80-real 90-real)
endif()
set(CMAKE_CUDA_RUNTIME_LIBRARY None)
set(CMAKE_CUDA_COMPILER_LAUNCHER ${CMAKE_CXX_COMPILER_LAUNCHER})
enable_language(CUDA)
find_package(CUDAToolkit 13 REQUIRED)
# Programs must link the C++ library of GCC 16, not that of the older compiler.
set(CMAKE_CUDA_IMPLICIT_LINK_DIRECTORIES "")
