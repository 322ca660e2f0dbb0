add_test(NAME compat.release COMMAND ${CMAKE_CURRENT_SOURCE_DIR}/build-release)
set_tests_properties(compat.release PROPERTIES FIXTURES_SETUP release TIMEOUT 1200)
