include(../harness/pytest.cmake)

file(GLOB files CONFIGURE_DEPENDS test_*.py)
rdzv_add_pytest(${files})
