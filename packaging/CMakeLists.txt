# What "cmake --install" installs. The units and the Python module have rules of their own.
include(CMakePackageConfigHelpers)

set(package_dir ${CMAKE_INSTALL_LIBDIR}/cmake/rdma-rendezvous)

# The libraries and their headers. Run paths are relative, so that programs and libraries find one
# another under any prefix, and find the libfmt and libuv that a wheel puts beside them.
set(libraries rdma_rendezvous)
if(RDZV_VERBS)
  list(APPEND libraries rdma_rendezvous_verbs)
else()
  set(without_verbs PATTERN verbs* EXCLUDE)
endif()
if(NOT RDZV_SELF_CONTAINED)
  set(fmt_flag -lfmt) # for the pkg-config file
endif()
foreach(library IN LISTS libraries)
  set_target_properties(${library} PROPERTIES INSTALL_RPATH $ORIGIN)
  install(TARGETS ${library} ${library}_static EXPORT rdma-rendezvous-targets
    INCLUDES DESTINATION ${CMAKE_INSTALL_INCLUDEDIR})
  string(REPLACE _ - name ${library})
  rdzv_install_template(${name}.pc ${CMAKE_INSTALL_LIBDIR}/pkgconfig)
endforeach()
install(DIRECTORY ${PROJECT_SOURCE_DIR}/client/include/ ${PROJECT_SOURCE_DIR}/proto/include/
  TYPE INCLUDE ${without_verbs})
install(FILES ${PROJECT_SOURCE_DIR}/LICENSE NOTICES DESTINATION ${CMAKE_INSTALL_DOCDIR})

# find_package(rdma-rendezvous)
install(EXPORT rdma-rendezvous-targets NAMESPACE rdma-rendezvous:: DESTINATION ${package_dir})
write_basic_package_version_file(rdma-rendezvous-config-version.cmake
  COMPATIBILITY SameMajorVersion)
install(FILES rdma-rendezvous-config.cmake
  ${CMAKE_CURRENT_BINARY_DIR}/rdma-rendezvous-config-version.cmake DESTINATION ${package_dir})

if(NOT RDZV_PROGRAMS)
  return()
endif()

file(RELATIVE_PATH bin_to_lib ${CMAKE_INSTALL_FULL_BINDIR} ${CMAKE_INSTALL_FULL_LIBDIR})
set_target_properties(rdma-rendezvousd rdma-rendezvous PROPERTIES
  INSTALL_RPATH $ORIGIN/${bin_to_lib})
install(TARGETS rdma-rendezvousd rdma-rendezvous)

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
