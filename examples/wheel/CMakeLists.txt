cmake_minimum_required(VERSION 3.18)
find_package(Pinguard CONFIG REQUIRED)  # scikit-build-core knows where it is
pinguard_init(PINS pins.toml SYNC)
project(tiles CXX)
find_package(Python REQUIRED COMPONENTS Interpreter Development.Module)

execute_process(COMMAND ${Python_EXECUTABLE} buildable.py a2a3 a5 a5sim
  WORKING_DIRECTORY ${CMAKE_CURRENT_SOURCE_DIR} OUTPUT_VARIABLE platforms)
if(NOT platforms)
  message(FATAL_ERROR "this machine can build no platform")
endif()

Python_add_library(_core MODULE WITH_SOABI core.cpp)
target_include_directories(_core PRIVATE ${PINGUARD_PTO_ISA_ROOT}/include)
pinguard_target(_core PLATFORM a2a3 a2a3sim a5 a5sim ARTIFACT bindings)
install(TARGETS _core LIBRARY DESTINATION tiles)

foreach(platform IN LISTS platforms)
  Python_add_library(_${platform} MODULE WITH_SOABI runtime.cpp)
  target_compile_definitions(_${platform} PRIVATE INIT=PyInit__${platform})
  target_include_directories(_${platform} PRIVATE ${PINGUARD_PTO_ISA_ROOT}/include)
  pinguard_target(_${platform} PLATFORM ${platform})
  install(TARGETS _${platform} LIBRARY DESTINATION tiles)
endforeach()

# The shipped pins need neither pto_isa.pin nor git, and give advice that the wheel's user can follow.
execute_process(COMMAND ${Python_EXECUTABLE} -m pinguard export --format toml
  --rebuild "pip install --no-binary tiles --force-reinstall tiles"
  WORKING_DIRECTORY ${CMAKE_CURRENT_SOURCE_DIR} OUTPUT_FILE ${CMAKE_CURRENT_BINARY_DIR}/pins.toml)
install(FILES ${CMAKE_CURRENT_BINARY_DIR}/pins.toml DESTINATION tiles)
