# scikit-build-core names the stable ABI's component from Python 3.12, when STABLE_ABI applies.
find_package(Python 3.11 REQUIRED COMPONENTS Interpreter Development.Module
  ${SKBUILD_SABI_COMPONENT})
find_package(nanobind CONFIG REQUIRED)

file(GLOB bindings CONFIGURE_DEPENDS bindings/*.cpp)
nanobind_add_module(gradfit_python NB_SUPPRESS_WARNINGS STABLE_ABI ${bindings})
gradfit_enable_unity_build(gradfit_python)
target_link_libraries(gradfit_python PRIVATE gradfit_program)
# Python, or a package imported earlier, may load an older libstdc++ than the compiler's.
if(LINUX)
  target_link_options(gradfit_python PRIVATE -static-libstdc++ LINKER:--exclude-libs,ALL)
endif()
set_target_properties(gradfit_python PROPERTIES OUTPUT_NAME _core)

install(TARGETS gradfit_python LIBRARY DESTINATION gradfit COMPONENT python)
