# Finding the interpreter, and asking it. pinguard/cmake/protocol.py is the other end.
# A PYTHONHOME is that of some other tool's Python, and is left out here as in every build step.

function(_pinguard_python_candidates result)
  if(PINGUARD_PYTHON)
    set(candidates "${PINGUARD_PYTHON}")
  elseif(NOT "$ENV{PINGUARD_PYTHON}" STREQUAL "")
    set(candidates "$ENV{PINGUARD_PYTHON}")
  else()
    get_property(hooks GLOBAL PROPERTY _PINGUARD_HOOKS)
    set(candidates "")
    if(hooks MATCHES "^(.*)/lib(64)?/(python[0-9.]+t?)/(site|dist)-packages/pinguard/hooks$")
      list(APPEND candidates "${CMAKE_MATCH_1}/bin/${CMAKE_MATCH_3}")
    endif()
    # The one that worked last comes before PATH, which a later build may have set differently.
    list(APPEND candidates ${Python_EXECUTABLE} ${Python3_EXECUTABLE} ${PYTHON_EXECUTABLE} ${_PINGUARD_LAST_PYTHON}
      python3 python "${hooks}/../.venv/bin/python")
  endif()
  string(REGEX REPLACE "^~/" "$ENV{HOME}/" candidates "${candidates}")
  set(${result} "${candidates}" PARENT_SCOPE)
endfunction()

function(_pinguard_find_python folder)
  _pinguard_python_candidates(candidates)
  foreach(candidate IN LISTS candidates)
    execute_process(
      COMMAND /usr/bin/env -u PYTHONHOME "${candidate}" -c "import sys, pinguard.cmake; sys.stdout.write(sys.executable)"
      WORKING_DIRECTORY "${folder}" RESULT_VARIABLE status OUTPUT_VARIABLE python ERROR_QUIET)
    if(status EQUAL 0)
      set(_PINGUARD_LAST_PYTHON "${python}" CACHE INTERNAL "The interpreter that runs pinguard")
      return()
    endif()
  endforeach()
  string(REPLACE ";" ", " tried "${candidates}")
  message(FATAL_ERROR "pinguard: found no Python that has pinguard installed (tried ${tried}). "
    "Name one with -DPINGUARD_PYTHON=/path/to/python")
endfunction()

function(_pinguard_put key value)
  string(LENGTH "${value}" length)
  set_property(GLOBAL APPEND_STRING PROPERTY _PINGUARD_REQUEST "${key} ${length} ${value}\n")
endfunction()

function(_pinguard_put_each key values)
  foreach(value IN LISTS values)
    _pinguard_put(${key} "${value}")
  endforeach()
endfunction()

# Spells out what _pinguard_put does, since five calls for each entry would be most of a repeated configure's cost.
function(_pinguard_put_cache)
  set(text "")
  get_property(names DIRECTORY PROPERTY CACHE_VARIABLES)
  foreach(name IN LISTS names)
    get_property(type CACHE "${name}" PROPERTY TYPE)
    get_property(help CACHE "${name}" PROPERTY HELPSTRING)
    string(LENGTH "${name}" name_length)
    string(LENGTH "${type}" type_length)
    string(LENGTH "${help}" help_length)
    string(LENGTH "$CACHE{${name}}" value_length)
    string(APPEND text "begin 5 cache\nname ${name_length} ${name}\ntype ${type_length} ${type}\n"
      "help ${help_length} ${help}\nvalue ${value_length} $CACHE{${name}}\n")
  endforeach()
  set_property(GLOBAL APPEND_STRING PROPERTY _PINGUARD_REQUEST "${text}")
endfunction()

# Writes the request, and tells whether the last configure's answer to it still holds.
# pinguard/cmake/unchanged.py is the other end.
function(_pinguard_write_request verb folder is_answered)
  get_property(request GLOBAL PROPERTY _PINGUARD_REQUEST)
  set_property(GLOBAL PROPERTY _PINGUARD_REQUEST "")
  set(last "")
  if(EXISTS "${folder}/${verb}.request")
    file(SHA1 "${folder}/${verb}.request" last)
  endif()
  string(SHA1 now "${request}")
  if(NOT now STREQUAL last)
    file(WRITE "${folder}/${verb}.request" "${request}")
    set_property(GLOBAL PROPERTY _PINGUARD_UNCHANGED FALSE)
  elseif(verb STREQUAL "init")
    execute_process(COMMAND "${folder}/run" unchanged "${CMAKE_BINARY_DIR}"
      RESULT_VARIABLE status OUTPUT_QUIET ERROR_QUIET)
    string(COMPARE EQUAL "${status}" 0 is_unchanged)
    set_property(GLOBAL PROPERTY _PINGUARD_UNCHANGED ${is_unchanged})
  endif()
  get_property(is_unchanged GLOBAL PROPERTY _PINGUARD_UNCHANGED)
  set(${is_answered} ${is_unchanged} PARENT_SCOPE)
endfunction()

# Sends what was put, together with the cache, and runs the answer.
function(_pinguard_ask verb)
  set(folder "${CMAKE_BINARY_DIR}/CMakeFiles/pinguard")
  _pinguard_put_cache()
  _pinguard_put(begin end)
  _pinguard_write_request(${verb} "${folder}" is_answered)
  if(NOT is_answered)
    if(verb STREQUAL "init")
      _pinguard_find_python("${folder}")
    endif()
    execute_process(
      COMMAND /usr/bin/env -u PYTHONHOME "${_PINGUARD_LAST_PYTHON}" -m pinguard.cmake ${verb} "${CMAKE_BINARY_DIR}"
      WORKING_DIRECTORY "${folder}" RESULT_VARIABLE status)
    if(NOT status EQUAL 0)
      message(FATAL_ERROR "pinguard: ${_PINGUARD_LAST_PYTHON} -m pinguard.cmake ${verb} failed: ${status}")
    endif()
  endif()
  include("${folder}/${verb}.cmake")
endfunction()
