include(../harness/pytest.cmake)

rdzv_add_pytest(test_faults.py test_stores.py)
set_tests_properties(soak.faults PROPERTIES COST 90)
