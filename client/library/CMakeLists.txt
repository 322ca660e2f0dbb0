# What a rank does in its job, without I/O.
add_library(rdzv_participant STATIC loss_tracker.cpp participant.cpp participant_roster.cpp
  place.cpp)
rdzv_compile_together(rdzv_participant)
target_link_libraries(rdzv_participant PUBLIC rdzv_launch rdzv_link)

add_library(rdzv_job_client OBJECT api.cpp arguments.cpp job_client.cpp loss_watch.cpp
  membership_api.cpp mismatch.cpp shown_pairs.cpp wakeup.cpp)
rdzv_compile_together(rdzv_job_client)
target_link_libraries(rdzv_job_client PRIVATE rdzv_participant)

file(GLOB store_sources CONFIGURE_DEPENDS store/*.cpp)
add_library(rdzv_store_client OBJECT ${store_sources})
rdzv_compile_together(rdzv_store_client)
target_link_libraries(rdzv_store_client PRIVATE rdzv_launch rdzv_link)

rdzv_public_library(rdma_rendezvous ALIAS rendezvous
  PARTS rdzv_job_client rdzv_store_client rdzv_participant rdzv_launch rdzv_link rdzv_proto
    rdzv_common)

# What an archive leaves to the program. These are plain names once installed, so that those who use
# the shared library need not find them.
target_link_libraries(rdma_rendezvous_static INTERFACE
  pthread $<$<LINK_LANGUAGE:C>:stdc++> $<$<LINK_LANGUAGE:C>:m>)
if(NOT RDZV_SELF_CONTAINED)
  target_link_libraries(rdma_rendezvous_static PRIVATE
    $<BUILD_INTERFACE:fmt::fmt> $<INSTALL_INTERFACE:fmt>)
endif()
