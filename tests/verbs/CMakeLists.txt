add_executable(verbs-unit-tests assignment_test.cpp attributes_test.cpp check_report_test.cpp
  compare_test.cpp endpoint_test.cpp port_choice_test.cpp settings_test.cpp
  ${PROJECT_SOURCE_DIR}/client/cli/check_report.cpp)
target_link_libraries(verbs-unit-tests PRIVATE rdzv_verbs rdma_rendezvous_verbs rdzv_doctest)
add_test(NAME verbs.unit COMMAND verbs-unit-tests)

add_executable(verbs-rank rank.cpp)
target_link_libraries(verbs-rank PRIVATE rdma_rendezvous_verbs)
set_target_properties(verbs-rank PROPERTIES CXX_STANDARD 17) # all that the public headers may need

add_library(verbs-faults MODULE faults.c)
target_link_libraries(verbs-faults PRIVATE ${CMAKE_DL_LIBS})

include(../harness/pytest.cmake)
rdzv_add_pytest(test_no_device.py)
# The guests' first start downloads a kernel, and they reach nothing but each other.
rdzv_add_pytest(test_soft_roce LABELS once TIMEOUT 1500 NOT_ISOLATED)
