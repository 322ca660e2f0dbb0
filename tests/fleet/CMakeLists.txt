include(../harness/pytest.cmake)
rdzv_add_pytest(test_secrets.py test_status.py test_peers.py test_cancel.py test_settings.py
  test_monitoring.py)
# Python cannot load a library that was built with sanitizers.
rdzv_add_pytest(test_python.py test_peers_python.py LABELS once)
set_tests_properties(fleet.monitoring PROPERTIES FIXTURES_REQUIRED promtool)
