# What "cmake --install" installs. The units and the Python module have rules of their own.
include(CMakePackageConfigHelpers)

set(package_dir ${CMAKE_INSTALL_LIBDIR}/cmake/rdma-rendezvous)

# Programs and libraries. They find one another under any prefix.
file(RELATIVE_PATH bin_to_lib ${CMAKE_INSTALL_FULL_BINDIR} ${CMAKE_INSTALL_FULL_LIBDIR})
set_target_properties(rdma-rendezvous PROPERTIES INSTALL_RPATH $ORIGIN/${bin_to_lib})
set_target_properties(rdma_rendezvous PROPERTIES EXPORT_NAME rendezvous)
set_target_properties(rdma_rendezvous_verbs PROPERTIES EXPORT_NAME verbs INSTALL_RPATH $ORIGIN)
# A user's build has no PkgConfig:: target, and one that needs no verbs should not have to find them.
set_property(TARGET rdma_rendezvous_verbs PROPERTY INTERFACE_LINK_LIBRARIES
  rdma_rendezvous $<BUILD_INTERFACE:PkgConfig::libibverbs> $<INSTALL_INTERFACE:ibverbs>)
install(TARGETS rdma-rendezvousd rdma-rendezvous)
install(TARGETS rdma_rendezvous rdma_rendezvous_verbs EXPORT rdma-rendezvous-targets
  INCLUDES DESTINATION ${CMAKE_INSTALL_INCLUDEDIR})
install(DIRECTORY ${PROJECT_SOURCE_DIR}/client/include/ ${PROJECT_SOURCE_DIR}/proto/include/
  TYPE INCLUDE)

# find_package(rdma-rendezvous)
install(EXPORT rdma-rendezvous-targets NAMESPACE rdma-rendezvous:: DESTINATION ${package_dir})
write_basic_package_version_file(rdma-rendezvous-config-version.cmake
  COMPATIBILITY SameMajorVersion)
install(FILES rdma-rendezvous-config.cmake
  ${CMAKE_CURRENT_BINARY_DIR}/rdma-rendezvous-config-version.cmake DESTINATION ${package_dir})

# pkg-config
rdzv_install_template(rdma-rendezvous.pc ${CMAKE_INSTALL_LIBDIR}/pkgconfig)
rdzv_install_template(rdma-rendezvous-verbs.pc ${CMAKE_INSTALL_LIBDIR}/pkgconfig)

# Nothing goes into /etc, so installing never replaces an admin's configuration.
install(FILES rdma-rendezvous.conf DESTINATION ${CMAKE_INSTALL_DATADIR}/rdma-rendezvous)

# For Prometheus and Slurm.
install(FILES alerts.yml DESTINATION ${CMAKE_INSTALL_DATADIR}/rdma-rendezvous)
install(PROGRAMS slurm-health-check DESTINATION ${CMAKE_INSTALL_LIBEXECDIR}/rdma-rendezvous)

# Manuals and completion.
set(manuals ${PROJECT_SOURCE_DIR}/docs/man)
install(FILES ${manuals}/rdma-rendezvous.1 DESTINATION ${CMAKE_INSTALL_MANDIR}/man1)
install(FILES ${manuals}/rdma-rendezvous.conf.5 DESTINATION ${CMAKE_INSTALL_MANDIR}/man5)
install(FILES ${manuals}/rdma-rendezvousd.8 DESTINATION ${CMAKE_INSTALL_MANDIR}/man8)
install(DIRECTORY ${PROJECT_SOURCE_DIR}/docs/ DESTINATION ${CMAKE_INSTALL_DOCDIR}
  FILES_MATCHING PATTERN *.md PATTERN *.svg PATTERN man EXCLUDE)
install(FILES completion.bash RENAME rdma-rendezvous
  DESTINATION ${CMAKE_INSTALL_DATADIR}/bash-completion/completions)
install(FILES completion.bash RENAME rdma-rendezvousd
  DESTINATION ${CMAKE_INSTALL_DATADIR}/bash-completion/completions)
