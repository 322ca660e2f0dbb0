add_library(rdzv_exec OBJECT command.cpp keeper.cpp pmi_server.cpp pmi_session.cpp
  present_root.cpp private_daemon.cpp private_launch.cpp seating.cpp task.cpp)
target_link_libraries(rdzv_exec PRIVATE rdzv_launch rdzv_link rdma_rendezvous)
rdzv_compile_together(rdzv_exec)
target_link_libraries(rdma-rendezvous PRIVATE rdzv_exec)
