# The Python package links this too; its command also reads Parquet files and workbooks.
file(GLOB_RECURSE sources CONFIGURE_DEPENDS *.cpp)
list(REMOVE_ITEM sources ${CMAKE_CURRENT_SOURCE_DIR}/main.cpp)
add_library(gradfit_program STATIC ${sources})
gradfit_enable_unity_build(gradfit_program)
target_include_directories(gradfit_program INTERFACE .)
target_link_libraries(gradfit_program PUBLIC gradfit::gradfit PRIVATE CLI11::CLI11 fmt::fmt)

add_executable(gradfit_command main.cpp)
target_link_libraries(gradfit_command PRIVATE gradfit_program)
set_target_properties(gradfit_command PROPERTIES
  OUTPUT_NAME gradfit RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}
  INSTALL_RPATH_USE_LINK_PATH ON)  # For libraries outside the loader's search path.

# The command prints its manual page and completion scripts. They are installed under `share`, which
# in a wheel is that of the Python environment.
if(NOT CMAKE_CROSSCOMPILING)
  set(share_directory ${CMAKE_INSTALL_DATAROOTDIR})
  if(SKBUILD)
    set(share_directory ${SKBUILD_DATA_DIR}/share)
  endif()
  function(gradfit_install_output path)
    set(output ${PROJECT_BINARY_DIR}/share/${path})
    cmake_path(GET output PARENT_PATH output_directory)
    file(MAKE_DIRECTORY ${output_directory})
    add_custom_command(TARGET gradfit_command POST_BUILD COMMAND gradfit_command ${ARGN} > ${output})
    cmake_path(GET path PARENT_PATH directory)
    install(FILES ${output} DESTINATION ${share_directory}/${directory} COMPONENT documentation)
  endfunction()
  gradfit_install_output(man/man1/gradfit.1 man)
  gradfit_install_output(bash-completion/completions/gradfit completion bash)
  gradfit_install_output(zsh/site-functions/_gradfit completion zsh)
  gradfit_install_output(fish/vendor_completions.d/gradfit.fish completion fish)
endif()
