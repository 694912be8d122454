# pip installs this file as share/cmake/Pinguard/PinguardConfig.cmake, where CMake finds it through the environment's
# bin on PATH. It loads the package itself, which lies in site-packages or, for an editable install, in the checkout.
get_filename_component(_pinguard_bin "${CMAKE_CURRENT_LIST_DIR}/../../../bin" ABSOLUTE)
execute_process(COMMAND /usr/bin/env -u PYTHONHOME "${_pinguard_bin}/pinguard" cmake-dir
  RESULT_VARIABLE _pinguard_status OUTPUT_VARIABLE _pinguard_hooks OUTPUT_STRIP_TRAILING_WHITESPACE)
if(NOT _pinguard_status EQUAL 0)
  message(FATAL_ERROR "pinguard: `${_pinguard_bin}/pinguard cmake-dir` failed; install pinguard there again")
endif()

# Later configures go straight to the package.
set(Pinguard_DIR "${_pinguard_hooks}" CACHE PATH "The folder of pinguard's CMake package" FORCE)
set(_PINGUARD_LAST_PYTHON "${_pinguard_bin}/python3" CACHE INTERNAL "The interpreter that runs pinguard")
include("${_pinguard_hooks}/PinguardConfig.cmake")
