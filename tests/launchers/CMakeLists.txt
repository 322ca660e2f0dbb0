add_executable(launch-tests job_plan_test.cpp launcher_test.cpp identity_test.cpp
  nesting_test.cpp secret_test.cpp site.cpp)
rdzv_compile_together(launch-tests)
target_link_libraries(launch-tests PRIVATE rdzv_launch rdzv_doctest)
add_test(NAME launchers.plan COMMAND launch-tests)
if(RDZV_SANITIZE)
  set_tests_properties(launchers.plan PROPERTIES ENVIRONMENT RDZV_NESTINGS=800)
endif()

include(../harness/pytest.cmake)
rdzv_add_pytest(test_env.py test_files.py test_leftovers.py test_scripts.py test_steps.py
  test_two_launches.py)
# Python cannot load a library that was built with sanitizers.
rdzv_add_pytest(test_python.py LABELS once)
rdzv_add_pytest(test_mpich.py test_mpirun.py LABELS rig)

add_test(NAME launchers.slurm COMMAND ${PROJECT_SOURCE_DIR}/tests/rigs/slurm-box
  ${PROJECT_SOURCE_DIR}/tests/harness/run --not-isolated ${CMAKE_CURRENT_SOURCE_DIR}/test_slurm.py)
set_tests_properties(launchers.slurm PROPERTIES LABELS rig TIMEOUT 600 SKIP_RETURN_CODE 77
  ENVIRONMENT RDZV_BUILD=${PROJECT_BINARY_DIR})

add_executable(expand-hosts expand_hosts.cpp)
target_link_libraries(expand-hosts PRIVATE rdzv_proto)

# test_intel_mpi.py and the tests that need PyTorch are run by hand, as their first lines say.
