# One target per directory. Its include path holds a link to that directory alone, so a layer can include
# only the layers that it USES.
function(gradfit_layer name)
  cmake_parse_arguments(LAYER "" "" "USES;LIBRARIES" ${ARGN})
  set(include_directory ${CMAKE_CURRENT_BINARY_DIR}/layers/${name})
  file(MAKE_DIRECTORY ${include_directory})
  file(CREATE_LINK ${CMAKE_CURRENT_SOURCE_DIR}/${name} ${include_directory}/${name} SYMBOLIC)
  add_library(gradfit_${name}_headers INTERFACE)
  target_include_directories(gradfit_${name}_headers INTERFACE
    ${include_directory} ${PROJECT_SOURCE_DIR}/include)

  file(GLOB_RECURSE sources CONFIGURE_DEPENDS ${name}/*.cpp)
  list(FILTER sources EXCLUDE REGEX "/backend/cuda/[^/]*$")
  if(sources)
    list(TRANSFORM LAYER_USES REPLACE "(.+)" "gradfit_\\1_headers")
    add_library(gradfit_${name} OBJECT ${sources})
    gradfit_enable_unity_build(gradfit_${name})
    target_link_libraries(gradfit_${name} PRIVATE
      gradfit_${name}_headers ${LAYER_USES} ${LAYER_LIBRARIES} fmt::fmt)
    target_sources(gradfit PRIVATE $<TARGET_OBJECTS:gradfit_${name}>)
    if(name IN_LIST GRADFIT_SANITIZED_LAYERS)
      target_compile_options(gradfit_${name} PRIVATE
        -O1 -g1 -UNDEBUG -D_GLIBCXX_ASSERTIONS -fsanitize=address,undefined -fno-sanitize-recover=all)
    endif()
  endif()
endfunction()

add_library(gradfit STATIC)
add_library(gradfit::gradfit ALIAS gradfit)
target_compile_features(gradfit PUBLIC cxx_std_23)
target_include_directories(gradfit PUBLIC
  $<BUILD_INTERFACE:${PROJECT_SOURCE_DIR}/include> $<INSTALL_INTERFACE:${CMAKE_INSTALL_INCLUDEDIR}>)
target_link_libraries(gradfit PRIVATE hwy::hwy fmt::fmt ZLIB::ZLIB Iconv::Iconv
  simdjson::simdjson utf8proc::utf8proc Threads::Threads)

gradfit_layer(core LIBRARIES FastFloat::fast_float utf8proc::utf8proc)
gradfit_layer(loss)
gradfit_layer(options USES core LIBRARIES FastFloat::fast_float)
gradfit_layer(formula USES core LIBRARIES FastFloat::fast_float)
gradfit_layer(linalg USES core LIBRARIES hwy::hwy)
gradfit_layer(reduction USES core loss)
gradfit_layer(backend USES core loss linalg reduction LIBRARIES hwy::hwy)
add_subdirectory(backend/cuda)
gradfit_layer(data USES core loss reduction backend)
gradfit_layer(solver USES core loss options linalg reduction LIBRARIES Eigen3::Eigen)
gradfit_layer(table USES core options formula LIBRARIES FastFloat::fast_float ZLIB::ZLIB Iconv::Iconv)
gradfit_layer(design USES core loss formula reduction data table
  LIBRARIES FastFloat::fast_float Eigen3::Eigen)
gradfit_layer(model USES core loss options formula reduction backend data solver table design
  LIBRARIES FastFloat::fast_float nlohmann_json::nlohmann_json simdjson::simdjson)
gradfit_layer(fit USES core loss options formula reduction backend data solver table design model
  LIBRARIES FastFloat::fast_float)
gradfit_layer(distributed USES core loss options formula reduction data table design model fit
  LIBRARIES FastFloat::fast_float)
gradfit_layer(export USES core loss options formula reduction data table design model
  LIBRARIES FastFloat::fast_float protozero::protozero)
gradfit_layer(report USES core loss options formula reduction data solver table design model
  LIBRARIES FastFloat::fast_float)

# The pages, the demo and the exports need no file beside the program.
file(GLOB embedded report/pages/*.css report/pages/*.js export/*.h.in
  ${PROJECT_SOURCE_DIR}/examples/line.csv ${PROJECT_SOURCE_DIR}/examples/b*.csv)
set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS ${embedded})
foreach(path IN LISTS embedded)
  cmake_path(GET path FILENAME name)
  file(READ ${path} text)
  string(APPEND EMBEDDED_FILES "      {\"${name}\", R\"embedded(${text})embedded\"},\n")
endforeach()
configure_file(core/embedded.cpp.in embedded.cpp @ONLY)
target_sources(gradfit_core PRIVATE ${CMAKE_CURRENT_BINARY_DIR}/embedded.cpp)

target_compile_definitions(gradfit_core PRIVATE GRADFIT_VERSION="${PROJECT_VERSION}")
target_compile_definitions(gradfit_linalg PRIVATE ${GRADFIT_SKIPPED_SIMD})
target_compile_definitions(gradfit_backend PRIVATE ${GRADFIT_SKIPPED_SIMD})

# Eigen changes its allocator under AddressSanitizer, and these two layers share its inline functions.
if("design" IN_LIST GRADFIT_SANITIZED_LAYERS AND NOT "solver" IN_LIST GRADFIT_SANITIZED_LAYERS)
  target_compile_definitions(gradfit_design PRIVATE EIGEN_MALLOC_ALREADY_ALIGNED=1)
endif()
