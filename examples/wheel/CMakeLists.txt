cmake_minimum_required(VERSION 3.16)
find_package(Pinguard CONFIG REQUIRED)  # scikit-build-core knows where it is
pinguard_init(PINS pins.toml SYNC)
project(tiles CXX)

execute_process(COMMAND ${Python_EXECUTABLE} buildable.py a2a3 a5 a5sim
  WORKING_DIRECTORY ${CMAKE_CURRENT_SOURCE_DIR} OUTPUT_VARIABLE platforms)
if(NOT platforms)
  message(FATAL_ERROR "this machine can build no platform")
endif()

foreach(platform IN LISTS platforms)
  add_library(runtime_${platform} MODULE runtime.cpp)
  target_include_directories(runtime_${platform} PRIVATE ${PINGUARD_PTO_ISA_ROOT}/include)
  pinguard_target(runtime_${platform} PLATFORM ${platform})
  install(TARGETS runtime_${platform} LIBRARY DESTINATION tiles)
endforeach()

# The shipped pins need neither pto_isa.pin nor git.
execute_process(COMMAND ${Python_EXECUTABLE} -m pinguard export --format toml
  WORKING_DIRECTORY ${CMAKE_CURRENT_SOURCE_DIR} OUTPUT_FILE ${CMAKE_CURRENT_BINARY_DIR}/pins.toml)
install(FILES ${CMAKE_CURRENT_BINARY_DIR}/pins.toml DESTINATION tiles)
