# find_package(Pinguard CONFIG). This code gathers what the project declares, asks Python, and applies the answers.
# What is required, what is stale and what is to be built again is all decided there.
if(CMAKE_VERSION VERSION_LESS 3.16)
  message(FATAL_ERROR "pinguard needs CMake 3.16 or later")
endif()

cmake_policy(PUSH)
cmake_policy(VERSION 3.16...3.30)
set_property(GLOBAL PROPERTY _PINGUARD_HOOKS "${CMAKE_CURRENT_LIST_DIR}")
include("${CMAKE_CURRENT_LIST_DIR}/PinguardPython.cmake")
include("${CMAKE_CURRENT_LIST_DIR}/PinguardInit.cmake")
include("${CMAKE_CURRENT_LIST_DIR}/PinguardEnd.cmake")
include("${CMAKE_CURRENT_LIST_DIR}/PinguardGraph.cmake")
include("${CMAKE_CURRENT_LIST_DIR}/PinguardTarget.cmake")
include("${CMAKE_CURRENT_LIST_DIR}/PinguardCommand.cmake")
cmake_policy(POP)
