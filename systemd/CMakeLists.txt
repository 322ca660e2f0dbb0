set(RDZV_UNIT_DIR lib/systemd/system CACHE STRING "Where the systemd units go, under the prefix")

install(FILES rdma-rendezvousd.socket rdma-rendezvous-metrics.timer DESTINATION ${RDZV_UNIT_DIR})
rdzv_install_template(rdma-rendezvousd.service ${RDZV_UNIT_DIR})
rdzv_install_template(rdma-rendezvousd-upgrade.service ${RDZV_UNIT_DIR})
rdzv_install_template(rdma-rendezvous-metrics.service ${RDZV_UNIT_DIR})
install(PROGRAMS restart-when-idle stage-key
  DESTINATION ${CMAKE_INSTALL_LIBEXECDIR}/rdma-rendezvous)
