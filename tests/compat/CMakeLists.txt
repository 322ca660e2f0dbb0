include(../harness/pytest.cmake)
rdzv_add_pytest(test_daemons.py test_clients.py)
# What was built without sanitizers cannot load a library that was built with them.
rdzv_add_pytest(test_programs.py LABELS once)
rdzv_add_pytest(test_verbs.py LABELS once TIMEOUT 1200 NOT_ISOLATED)

add_test(NAME compat.release COMMAND ${CMAKE_CURRENT_SOURCE_DIR}/build-release)
set_tests_properties(compat.release PROPERTIES FIXTURES_SETUP release TIMEOUT 1200)
set_tests_properties(compat.daemons compat.clients compat.programs compat.verbs PROPERTIES
  FIXTURES_REQUIRED release)
