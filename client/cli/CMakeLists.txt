file(GLOB sources CONFIGURE_DEPENDS *.cpp)
add_executable(rdma-rendezvous ${sources})
rdzv_compile_together(rdma-rendezvous parser.cpp)
add_subdirectory(check)
add_subdirectory(exec)
add_subdirectory(report)
add_subdirectory(run)
target_link_libraries(rdma-rendezvous PRIVATE rdzv_launch rdzv_link rdma_rendezvous
  rdma_rendezvous_verbs rdzv_check CLI11::CLI11)
