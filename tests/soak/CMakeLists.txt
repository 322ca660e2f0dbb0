include(../harness/pytest.cmake)

rdzv_add_pytest(test_faults.py)
# Python cannot load a library that was built with sanitizers.
rdzv_add_pytest(test_stores.py LABELS once)
