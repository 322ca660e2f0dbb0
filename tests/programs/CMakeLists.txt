pkg_check_modules(mpich QUIET IMPORTED_TARGET mpich)
if(mpich_FOUND)
  add_executable(mpich-rank mpich_rank.c)
  target_link_libraries(mpich-rank PRIVATE PkgConfig::mpich)
endif()

include(../harness/pytest.cmake)
rdzv_add_pytest(test_private.py test_pmi.py)
# MPICH, Python and Rust cannot run with libraries that were built with sanitizers.
rdzv_add_pytest(test_asyncio.py test_mpich_program.py test_rust.py test_torch.py test_wheel.py
  LABELS once)
