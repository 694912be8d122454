# A miniature with the shape of CANN's ascendc_library(): the same targets, sub-builds, packing and second link.
include(ExternalProject)
set(MINIATURE "${CMAKE_CURRENT_LIST_DIR}")

function(_ascendc_sub_build name part sources)
  set(install "")
  if(NOT part STREQUAL "host")
    set(install INSTALL_COMMAND true)
  endif()
  ExternalProject_Add(${name}_${part} SOURCE_DIR "${MINIATURE}/sub_project" LIST_SEPARATOR :: BUILD_ALWAYS TRUE
    CONFIGURE_COMMAND ${CMAKE_COMMAND} -G ${CMAKE_GENERATOR} -DPART=${part} -DSOURCES=${sources}
      -DCANN=${ASCEND_CANN_PACKAGE_PATH} -DCMAKE_INSTALL_PREFIX=${CMAKE_CURRENT_BINARY_DIR}/${name}_${part}_dir
      -DINCLUDES=$<TARGET_PROPERTY:${name}_interface,INCLUDES> -DOPTIONS=$<TARGET_PROPERTY:${name}_interface,OPTIONS>
      -DCMAKE_CXX_COMPILER_LAUNCHER=${CMAKE_CXX_COMPILER_LAUNCHER} <SOURCE_DIR>
    ${install})
endfunction()

function(ascendc_library name type)
  set(here "${CMAKE_CURRENT_BINARY_DIR}")
  set(image "${here}/${name}_aiv_device_dir/device.o")
  list(TRANSFORM ARGN PREPEND "${CMAKE_CURRENT_SOURCE_DIR}/" OUTPUT_VARIABLE sources)
  string(REPLACE ";" "::" sources "${sources}")
  set_source_files_properties("${here}/${name}_stub.cpp" "${here}/${name}_gen/host_stub.cpp" PROPERTIES GENERATED TRUE)
  add_library(${name}_interface STATIC EXCLUDE_FROM_ALL "${here}/${name}_stub.cpp")
  _ascendc_sub_build(${name} preprocess "${sources}")
  _ascendc_sub_build(${name} aiv_device "${sources}")
  add_dependencies(${name}_aiv_device ${name}_preprocess)
  if(type STREQUAL "OBJECT")
    return()
  endif()
  add_custom_target(${name}_merge_obj ALL DEPENDS ${name}_aiv_device BYPRODUCTS "${here}/${name}_gen/host_stub.cpp"
    COMMAND python3 "${MINIATURE}/tools.py" stub "${image}" "${here}/${name}_gen/host_stub.cpp")
  add_library(${name}_host_stub_obj OBJECT "${here}/${name}_gen/host_stub.cpp")
  set_property(TARGET ${name}_host_stub_obj PROPERTY POSITION_INDEPENDENT_CODE ON)
  add_dependencies(${name}_host_stub_obj ${name}_merge_obj)
  add_library(${name} ${type} $<TARGET_OBJECTS:${name}_host_stub_obj>)
  if(type STREQUAL "STATIC")
    execute_process(COMMAND ar x "${ASCEND_CANN_PACKAGE_PATH}/lib64/libascendc_runtime.a" WORKING_DIRECTORY "${here}")
    target_sources(${name} PRIVATE "${here}/runtime.o")
  endif()
  add_custom_command(TARGET ${name} PRE_LINK
    COMMAND python3 "${MINIATURE}/tools.py" pack "${image}" $<TARGET_OBJECTS:${name}_host_stub_obj>)
  if(NOT ASCEND_KERNEL_LAUNCH_ONLY)
    _ascendc_sub_build(${name} host "${sources}")
    add_dependencies(${name} ${name}_host)
    add_custom_command(TARGET ${name} POST_BUILD COMMAND rm -f $<TARGET_FILE:${name}>
      COMMAND python3 "${MINIATURE}/tools.py" replay CMakeFiles/${name}.dir/link.txt "${here}/${name}_host_dir")
  endif()
endfunction()

function(ascendc_include_directories name scope)
  set_property(TARGET ${name}_interface APPEND PROPERTY INCLUDES ${ARGN})
endfunction()

function(ascendc_compile_options name scope)
  set_property(TARGET ${name}_interface APPEND PROPERTY OPTIONS ${ARGN})
endfunction()
