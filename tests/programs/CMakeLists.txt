pkg_check_modules(mpich QUIET IMPORTED_TARGET mpich)
if(mpich_FOUND)
  add_executable(mpich-rank mpi_rank.c)
  target_link_libraries(mpich-rank PRIVATE PkgConfig::mpich)
endif()
pkg_check_modules(ompi QUIET IMPORTED_TARGET ompi-c)
if(ompi_FOUND)
  add_executable(open-mpi-rank mpi_rank.c)
  target_link_libraries(open-mpi-rank PRIVATE PkgConfig::ompi)
endif()

include(../harness/pytest.cmake)
rdzv_add_pytest(test_across.py test_private.py test_private_successors.py test_pmi.py)
# Python and Rust cannot run with libraries that were built with sanitizers.
rdzv_add_pytest(test_asyncio.py test_rust.py LABELS once)
rdzv_add_pytest(test_kubernetes.py test_mpich_program.py test_pmix.py test_torch.py
  test_torch_elastic.py test_wheel.py LABELS rig)

# test_admission.py is run by hand, as its first lines say.
