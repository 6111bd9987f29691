# Unity build: compiles each source directory of a target as one translation unit. Parsing headers
# dominates compile time, so this halves the time of a build and of clang-tidy. File-local names
# must be unique within a directory.
option(GRADFIT_UNITE_FOLDERS "Compile each source directory as one translation unit" ON)
function(gradfit_enable_unity_build target)
  set_target_properties(${target} PROPERTIES
    UNITY_BUILD ${GRADFIT_UNITE_FOLDERS} UNITY_BUILD_MODE GROUP)
  get_target_property(sources ${target} SOURCES)
  foreach(source IN LISTS sources)
    cmake_path(GET source PARENT_PATH directory)
    cmake_path(GET directory FILENAME directory_name)
    # A Highway file includes itself once for each instruction set.
    file(STRINGS ${source} includes_itself REGEX "hwy/foreach_target.h")
    if(NOT includes_itself)
      set_source_files_properties(${source} PROPERTIES UNITY_GROUP ${directory_name})
    endif()
  endforeach()
endfunction()
