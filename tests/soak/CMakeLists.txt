include(../harness/pytest.cmake)

rdzv_add_pytest(test_faults.py test_stores.py)
