add_executable(memory-limit-tests memory_limit_test.cpp)
target_link_libraries(memory-limit-tests PRIVATE rdzv_shell rdzv_doctest)
add_test(NAME isolation.memory_limit COMMAND memory-limit-tests)

include(../harness/pytest.cmake)
file(GLOB files CONFIGURE_DEPENDS test_*.py)
rdzv_add_pytest(${files})
