# Registers pytest files with CTest, each as the test FOLDER.NAME for FOLDER/test_NAME.py:
#
#   include(../harness/pytest.cmake)
#   rdzv_add_pytest(test_a.py test_b.py [LABELS once] [TIMEOUT 600] [ENVIRONMENT NAME=VALUE...]
#                   [NOT_ISOLATED])
#
# Each file runs in namespaces of its own, unless NOT_ISOLATED (which rules out the `cluster`
# fixture). CTest reports a file as skipped if any test in it could not run.
#
# The label "once" keeps a test from running again under the sanitizers. The label "rig" does so too,
# and leaves it to `./dev test --all`: it needs root, much other software or much time.
include_guard(GLOBAL)

function(rdzv_add_pytest)
  cmake_parse_arguments(PARSE_ARGV 0 arg "NOT_ISOLATED" "TIMEOUT" "LABELS;ENVIRONMENT")
  if(NOT arg_TIMEOUT)
    set(arg_TIMEOUT 600)
  endif()
  set(command ${CMAKE_CURRENT_FUNCTION_LIST_DIR}/run)
  if(arg_NOT_ISOLATED)
    list(APPEND command --not-isolated)
  endif()
  list(APPEND arg_ENVIRONMENT RDZV_BUILD=${PROJECT_BINARY_DIR} RDZV_SANITIZE=${RDZV_SANITIZE})
  cmake_path(GET CMAKE_CURRENT_SOURCE_DIR FILENAME folder)
  foreach(file IN LISTS arg_UNPARSED_ARGUMENTS)
    cmake_path(ABSOLUTE_PATH file)
    cmake_path(GET file STEM name)
    string(REGEX REPLACE "^test_" "${folder}." name ${name})
    add_test(NAME ${name} COMMAND ${command} ${file})
    set_tests_properties(${name} PROPERTIES ENVIRONMENT "${arg_ENVIRONMENT}" LABELS "${arg_LABELS}"
      TIMEOUT ${arg_TIMEOUT} SKIP_RETURN_CODE 77)
  endforeach()
endfunction()
