add_executable(verbs-unit-tests attributes_test.cpp compare_test.cpp
  endpoint_test.cpp gpus_test.cpp placement_test.cpp port_choice_test.cpp settings_test.cpp)
rdzv_compile_together(verbs-unit-tests)
target_link_libraries(verbs-unit-tests PRIVATE rdzv_verbs rdma_rendezvous_verbs rdzv_doctest)
add_test(NAME verbs.unit COMMAND verbs-unit-tests)

add_library(rdzv_made_up STATIC check/made_up.cpp)
target_link_libraries(rdzv_made_up PUBLIC rdzv_check)
add_executable(check-unit-tests check/report_test.cpp check/verdicts_test.cpp)
rdzv_compile_together(check-unit-tests)
target_link_libraries(check-unit-tests PRIVATE rdzv_made_up rdzv_doctest)
add_test(NAME verbs.check COMMAND check-unit-tests --test-suite-exclude=large)
add_test(NAME verbs.check_large COMMAND check-unit-tests --test-suite=large)
set_tests_properties(verbs.check_large PROPERTIES LABELS once) # too slow for the sanitizers
add_executable(check-made-up check/show.cpp)
target_link_libraries(check-made-up PRIVATE rdzv_made_up)

add_executable(verbs-rank rank.cpp)
target_link_libraries(verbs-rank PRIVATE rdma_rendezvous_verbs)
set_target_properties(verbs-rank PROPERTIES CXX_STANDARD 17) # all that the public headers may need

add_executable(verbs-peer peer.cpp)
target_link_libraries(verbs-peer PRIVATE rdma_rendezvous_verbs)
set_target_properties(verbs-peer PROPERTIES CXX_STANDARD 17)

add_library(verbs-faults MODULE faults.c)
target_link_libraries(verbs-faults PRIVATE rdma_rendezvous ${CMAKE_DL_LIBS})

include(../harness/pytest.cmake)
rdzv_add_pytest(test_no_device.py test_page.py)
# The guests' first start downloads a kernel, and they reach nothing but each other.
rdzv_add_pytest(test_soft_roce LABELS rig TIMEOUT 2400 NOT_ISOLATED)
# Its two guests each need a processor.
set_tests_properties(verbs.soft_roce PROPERTIES PROCESSORS 2 COST 400)
