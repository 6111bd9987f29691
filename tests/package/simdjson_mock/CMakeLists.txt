# Stands in for the sources of simdjson 4, which exports its target only under SIMDJSON_INSTALL.
option(SIMDJSON_INSTALL "Install simdjson" OFF)
add_library(simdjson INTERFACE)
add_library(simdjson::simdjson ALIAS simdjson)
if(SIMDJSON_INSTALL)
  install(TARGETS simdjson EXPORT simdjsonTargets)
  install(EXPORT simdjsonTargets NAMESPACE simdjson:: DESTINATION lib/cmake/simdjson)
endif()
