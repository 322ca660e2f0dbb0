include(../harness/pytest.cmake)
rdzv_add_pytest(test_programs.py test_upgrade.py LABELS rig)

add_test(NAME compat.release COMMAND ${CMAKE_CURRENT_SOURCE_DIR}/build-release)
set_tests_properties(compat.release PROPERTIES FIXTURES_SETUP release LABELS rig TIMEOUT 1200
  COST 600)
set_tests_properties(compat.programs compat.upgrade PROPERTIES FIXTURES_REQUIRED release)
