file(GLOB sources CONFIGURE_DEPENDS *.cpp)
add_library(rdzv_job_client OBJECT ${sources})
target_link_libraries(rdzv_job_client PRIVATE rdzv_launch rdzv_link)

file(GLOB store_sources CONFIGURE_DEPENDS store/*.cpp)
add_library(rdzv_store_client OBJECT ${store_sources})
rdzv_compile_together(rdzv_store_client)
target_link_libraries(rdzv_store_client PRIVATE rdzv_launch rdzv_link)

rdzv_public_library(rdma_rendezvous ALIAS rendezvous
  PARTS rdzv_job_client rdzv_store_client rdzv_launch rdzv_link rdzv_proto rdzv_common)

# What an archive leaves to the program. These are plain names once installed, so that those who use
# the shared library need not find them.
target_link_libraries(rdma_rendezvous_static INTERFACE
  pthread $<$<LINK_LANGUAGE:C>:stdc++> $<$<LINK_LANGUAGE:C>:m>)
if(NOT RDZV_SELF_CONTAINED)
  target_link_libraries(rdma_rendezvous_static PRIVATE
    $<BUILD_INTERFACE:fmt::fmt> $<INSTALL_INTERFACE:fmt>)
endif()
