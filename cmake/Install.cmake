include(CMakePackageConfigHelpers)

set(package_directory ${CMAKE_INSTALL_LIBDIR}/cmake/gradfit)
install(TARGETS gradfit EXPORT gradfit-targets)
install(DIRECTORY include/gradfit TYPE INCLUDE)
install(EXPORT gradfit-targets NAMESPACE gradfit:: DESTINATION ${package_directory})
write_basic_package_version_file(gradfit-config-version.cmake COMPATIBILITY SameMajorVersion)
configure_file(cmake/gradfit-config.cmake.in gradfit-config.cmake @ONLY)
install(FILES ${PROJECT_BINARY_DIR}/gradfit-config.cmake cmake/Findutf8proc.cmake
  ${PROJECT_BINARY_DIR}/gradfit-config-version.cmake
  DESTINATION ${package_directory})
if(GRADFIT_BUILD_COMMAND)
  install(TARGETS gradfit_command)
endif()
