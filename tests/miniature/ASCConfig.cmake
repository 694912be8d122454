# A miniature of CANN's CMake language ASC, whose compiler is the bisheng that find_program gives.
list(APPEND CMAKE_MODULE_PATH "${CMAKE_CURRENT_LIST_DIR}")

function(ascendc_fatbin_library name)
  set_source_files_properties(${ARGN} PROPERTIES LANGUAGE ASC)
  add_library(${name} MODULE ${ARGN})
  target_compile_options(${name} PRIVATE --aicore-only)
endfunction()
