# The same three functions with no guard in them. Pointing -DPinguard_DIR here shows what a project
# does without pinguard; the demo, the tests and the benchmark use it for comparison.

macro(pinguard_init)
  set(PINGUARD_PTO_ISA_ROOT "$ENV{PTO_ISA_ROOT}")
  set(PINGUARD_CANN_ROOT "$ENV{ASCEND_HOME_PATH}")
  set(PINGUARD_PTOAS_EXECUTABLE "$ENV{PTOAS_ROOT}/ptoas.sh")
endmacro()

function(pinguard_target)
endfunction()

function(pinguard_command)
  cmake_parse_arguments(PARSE_ARGV 0 arg "SIDECAR" "OUTPUT;ARTIFACT" "COMMAND;DEPENDS;PLATFORM;FEATURES")
  add_custom_command(OUTPUT ${arg_OUTPUT} COMMAND ${arg_COMMAND} DEPENDS ${arg_DEPENDS} VERBATIM)
endfunction()
