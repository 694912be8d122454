# Shaped like CANN's operator projects: each rule ends in a .done file and names no input, so a build folder that is
# kept also keeps its kernels.
cmake_minimum_required(VERSION 3.16)
project(custom_ops CXX)
set(package ${CMAKE_BINARY_DIR}/package/vendors/custom)

file(GLOB operators ops/*.cpp)
foreach(source IN LISTS operators)
  get_filename_component(name ${source} NAME_WE)
  add_custom_command(OUTPUT ${name}.done
    COMMAND sh ${CMAKE_SOURCE_DIR}/compile_kernel.sh ${source} ${package}/op_impl/ai_core/tbe/kernel/${SOC}/${name}
    COMMAND touch ${name}.done)
  list(APPEND done ${name}.done)
endforeach()
add_custom_target(kernels ALL DEPENDS ${done})

add_library(cust_opapi SHARED api.cpp)
set_target_properties(cust_opapi PROPERTIES LIBRARY_OUTPUT_DIRECTORY ${package}/op_api/lib)
