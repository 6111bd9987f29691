# Installs gradfit, then builds and runs the C++ examples as a separate project would.
set(work ${BUILD}/package-test)
file(REMOVE_RECURSE ${work})

function(run)
  execute_process(COMMAND ${ARGN} WORKING_DIRECTORY ${BUILD} OUTPUT_VARIABLE output
    ERROR_VARIABLE output RESULT_VARIABLE failed)
  if(failed)
    message(FATAL_ERROR "${ARGN}\n${output}")
  endif()
  set(output "${output}" PARENT_SCOPE)
endfunction()

run(${CMAKE_COMMAND} --install ${BUILD} --prefix ${work}/prefix)
run(${work}/prefix/bin/gradfit --version)

file(COPY ${SOURCE}/examples DESTINATION ${work})
file(GLOB pages ${SOURCE}/docs/*.md)
foreach(page IN LISTS pages)
  file(READ ${page} text)
  while(text MATCHES "```cpp\n(#include[^\n]*\n)?(.*)")
    set(text "${CMAKE_MATCH_2}")
    string(FIND "${text}" "```" end)
    string(SUBSTRING "${text}" 0 ${end} example)
    string(APPEND examples "{\n${example}}\n")
  endwhile()
endforeach()
if(NOT examples MATCHES "predict_table")
  message(FATAL_ERROR "The manual's examples were not found")
endif()
configure_file(${CMAKE_CURRENT_LIST_DIR}/manual_examples.cpp.in ${work}/examples/cpp/manual.cpp @ONLY)
file(APPEND ${work}/examples/cpp/CMakeLists.txt
  "add_executable(manual manual.cpp)\ntarget_link_libraries(manual PRIVATE gradfit::gradfit)\n")

run(${CMAKE_COMMAND} -S ${work}/examples/cpp -B ${work}/build -G ${GENERATOR}
  -DCMAKE_PREFIX_PATH=${work}/prefix -DCMAKE_CXX_COMPILER=${COMPILER} -DCMAKE_CXX_FLAGS=${FLAGS})
run(${CMAKE_COMMAND} --build ${work}/build)
run(${CMAKE_COMMAND} -E chdir ${work} ${work}/build/manual)
run(${CMAKE_COMMAND} -E chdir ${work} ${work}/build/fit_and_predict)
if(NOT output STREQUAL
   "price = 20 + 2 area + 10 rooms\n100 square metres, 3 rooms: 250\n100 square metres in B: 290\n")
  message(FATAL_ERROR "The example printed:\n${output}")
endif()
