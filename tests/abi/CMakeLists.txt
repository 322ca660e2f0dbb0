include(../harness/pytest.cmake)
rdzv_add_pytest(test_abi.py NOT_ISOLATED ENVIRONMENT CC=${CMAKE_C_COMPILER})
rdzv_add_pytest(test_key_file.py)
# Sanitizers would add nothing to the first, and Python cannot load a library that has them.
rdzv_add_pytest(test_released.py test_python.py LABELS once)

add_executable(record-tests configuration_test.cpp messages_test.cpp store_messages_test.cpp)
rdzv_compile_together(record-tests)
target_link_libraries(record-tests PRIVATE rdzv_proto rdzv_verbs rdzv_doctest)
add_test(NAME abi.records COMMAND record-tests)

# The test compiles these itself. This target only shows them to clang-tidy.
add_library(rdzv_abi_records OBJECT EXCLUDE_FROM_ALL core.c verbs.c)
target_link_libraries(rdzv_abi_records PRIVATE rdma_rendezvous)
