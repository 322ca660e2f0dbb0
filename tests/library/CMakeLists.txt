include(../harness/pytest.cmake)

add_executable(library-c-test c_test.c)
target_link_libraries(library-c-test PRIVATE rdma_rendezvous)
set_target_properties(library-c-test PROPERTIES C_STANDARD 99 C_EXTENSIONS OFF)
target_compile_options(library-c-test PRIVATE -pedantic)

# As C++17, the oldest that the wrapper supports.
add_executable(library-tests calls_test.cpp growing_test.cpp joining_test.cpp mismatch_test.cpp
  process_test.cpp steps_test.cpp store_test.cpp waiting_test.cpp)
rdzv_compile_together(library-tests)
target_link_libraries(library-tests PRIVATE rdma_rendezvous rdzv_doctest Threads::Threads)
set_target_properties(library-tests PROPERTIES CXX_STANDARD 17)

rdzv_add_pytest(test_api.py ENVIRONMENT RDZV_RELEASE=${PROJECT_VERSION})
rdzv_add_pytest(test_python_growth.py test_python_members.py LABELS once)
