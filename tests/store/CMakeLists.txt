include(../harness/pytest.cmake)

rdzv_add_pytest(test_commands.py test_journal.py)
# Python cannot load a library that was built with sanitizers.
rdzv_add_pytest(test_keys.py test_owners.py test_connections.py test_faults.py test_restarts.py
  LABELS once)
