add_library(gradfit_fuzz_checks STATIC checks.cpp arrow_stream.cpp ../support/tables.cpp)
target_include_directories(gradfit_fuzz_checks PRIVATE ..)
target_link_libraries(gradfit_fuzz_checks PRIVATE
  gradfit::gradfit gradfit_core_headers gradfit_table_headers fmt::fmt)

foreach(target text arrow model)
  add_executable(fuzz_${target} targets/${target}.cpp)
  target_link_libraries(fuzz_${target} PRIVATE gradfit_fuzz_checks)
  target_link_options(fuzz_${target} PRIVATE -fsanitize=fuzzer)
endforeach()

add_executable(fuzz_formula targets/formula.cpp formula_check.cpp)
target_include_directories(fuzz_formula PRIVATE ..)
target_link_libraries(fuzz_formula PRIVATE gradfit_formula gradfit_core
  gradfit_formula_headers gradfit_core_headers fmt::fmt utf8proc::utf8proc)
target_link_options(fuzz_formula PRIVATE -fsanitize=fuzzer)
