include(../harness/pytest.cmake)
# What was built without sanitizers cannot load a library that was built with them.
rdzv_add_pytest(test_programs.py test_upgrade.py LABELS once)

add_test(NAME compat.release COMMAND ${CMAKE_CURRENT_SOURCE_DIR}/build-release)
set_tests_properties(compat.release PROPERTIES FIXTURES_SETUP release LABELS once TIMEOUT 1200)
set_tests_properties(compat.programs compat.upgrade PROPERTIES FIXTURES_REQUIRED release)
