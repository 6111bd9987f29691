// The part of cuBLAS that the back end uses, on the CPU.
#pragma once

#include <cstdint>

// NOLINTBEGIN(readability-identifier-naming): these are the names of cuBLAS.
constexpr int CUBLAS_VER_MAJOR = 0;  // So the back end loads the emulation as libcublas.so.0.

enum cublasStatus_t { CUBLAS_STATUS_SUCCESS, CUBLAS_STATUS_INVALID_VALUE };
enum cublasOperation_t { CUBLAS_OP_N, CUBLAS_OP_T };
using cublasHandle_t = void*;

extern "C" {
[[gnu::visibility("default")]] cublasStatus_t cublasCreate_v2(cublasHandle_t* handle);
[[gnu::visibility("default")]] cublasStatus_t cublasDgemmStridedBatched_64(
    cublasHandle_t handle, cublasOperation_t a_operation, cublasOperation_t b_operation,
    std::int64_t m, std::int64_t n, std::int64_t k, const double* alpha, const double* a,
    std::int64_t lda, std::int64_t a_stride, const double* b, std::int64_t ldb,
    std::int64_t b_stride, const double* beta, double* c, std::int64_t ldc, std::int64_t c_stride,
    std::int64_t batch_count);
}
// NOLINTEND(readability-identifier-naming)
