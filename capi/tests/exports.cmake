# Checks that LIBRARY exports the functions that HEADER declares, and nothing else.

cmake_minimum_required(VERSION 3.21)

execute_process(
    COMMAND ${NM} --dynamic --defined-only --format=just-symbols ${LIBRARY}
    OUTPUT_VARIABLE exported
    COMMAND_ERROR_IS_FATAL ANY
)
string(REGEX MATCHALL "[^\n]+" exported "${exported}")
list(SORT exported)

file(STRINGS ${HEADER} declared REGEX "^[a-zT].*ttt_[a-z_]+\\(")
string(REGEX MATCHALL "ttt_[a-z_]+\\(" declared "${declared}")
string(REPLACE "(" "" declared "${declared}")
list(SORT declared)

if(NOT "ttt_tick" IN_LIST exported OR NOT exported STREQUAL declared)
    message(FATAL_ERROR "exported: ${exported}\ndeclared: ${declared}")
endif()
