include(../harness/pytest.cmake)
# The samples are built as a user builds them, and so cannot load a library that has sanitizers.
rdzv_add_pytest(test_pages.py test_recipes.py test_samples.py LABELS once)
rdzv_add_pytest(test_mpi_recipes.py LABELS rig)
