add_executable(memory-limit-tests kept_results_test.cpp memory_limit_test.cpp)
target_link_libraries(memory-limit-tests PRIVATE rdzv_shell rdzv_doctest)
add_test(NAME isolation.memory_limit COMMAND memory-limit-tests)

include(../harness/pytest.cmake)
rdzv_add_pytest(test_log.py test_memory.py test_sharing.py)
rdzv_add_pytest(test_user_namespace.py LABELS rig)
# The sanitizers reserve terabytes of address space, and have costs of their own.
rdzv_add_pytest(test_many_jobs.py test_out_of_memory.py LABELS once)
