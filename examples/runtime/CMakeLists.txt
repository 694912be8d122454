cmake_minimum_required(VERSION 3.16)
set(PLATFORM a2a3 CACHE STRING "a2a3, a5, or a simulator")

find_package(Pinguard CONFIG REQUIRED)
pinguard_init(PINS pins.toml PLATFORM ${PLATFORM})
project(runtime CXX)

# Guarded because host_runtime links it.
add_library(tiles STATIC tiles.cpp)
set_target_properties(tiles PROPERTIES POSITION_INDEPENDENT_CODE ON)
target_include_directories(tiles PRIVATE ${PINGUARD_PTO_ISA_ROOT}/include)

add_library(host_runtime SHARED runtime.cpp)
set_target_properties(host_runtime PROPERTIES SUFFIX .so)
pinguard_target(host_runtime)
target_link_libraries(host_runtime PRIVATE tiles)

if(PLATFORM MATCHES "sim$")
  target_compile_definitions(host_runtime PRIVATE SIMULATOR)
  return()
endif()

find_library(ASCENDCL NAMES ascendcl libascendcl.so PATHS ${PINGUARD_CANN_ROOT}/lib64 NO_DEFAULT_PATH)
target_include_directories(host_runtime SYSTEM PRIVATE ${PINGUARD_CANN_ROOT}/include)
target_link_libraries(host_runtime PRIVATE ${ASCENDCL})

# A kernel takes three steps, and each hands its stamps on to the next.
set(arch dav-c220-vec)
if(PLATFORM STREQUAL "a5")
  set(arch dav-c310-vec)
endif()
pinguard_command(OUTPUT add.cpp DEPENDS add.pto
  COMMAND ${PINGUARD_PTOAS_EXECUTABLE} ${CMAKE_CURRENT_SOURCE_DIR}/add.pto -o add.cpp)
pinguard_command(OUTPUT add.o DEPENDS ${CMAKE_CURRENT_BINARY_DIR}/add.cpp
  COMMAND ${CMAKE_CXX_COMPILER_LAUNCHER} ${PINGUARD_CANN_ROOT}/bin/ccec -c -O3 --cce-aicore-only
    --cce-aicore-arch=${arch} -I${PINGUARD_PTO_ISA_ROOT}/include add.cpp -o add.o)
pinguard_command(OUTPUT add.elf DEPENDS ${CMAKE_CURRENT_BINARY_DIR}/add.o
  COMMAND ${PINGUARD_CANN_ROOT}/bin/ld.lld add.o -o add.elf)
add_custom_target(kernels ALL DEPENDS add.elf)
