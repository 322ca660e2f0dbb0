# Everything but the C functions, so that tests can reach the pure parts.
add_library(rdzv_verbs STATIC attributes.cpp collective.cpp compare.cpp device.cpp
  endpoint.cpp gpus.cpp mesh.cpp own_queue_pairs.cpp port_choice.cpp proof.cpp queue_pair.cpp
  rail.cpp reconnect.cpp regions.cpp settings.cpp showing.cpp surroundings.cpp threads.cpp
  by_name/dial.cpp by_name/listener.cpp by_name/peer.cpp by_name/position.cpp
  choice/cluster.cpp choice/datagram_port.cpp choice/explanation.cpp choice/fabrics.cpp
  choice/host_ports.cpp choice/messages.cpp choice/placement.cpp choice/prober.cpp
  choice/resolver.cpp choice/schedule.cpp choice/selection.cpp)
target_link_libraries(rdzv_verbs PUBLIC rdzv_proto rdzv_launch rdma_rendezvous PkgConfig::libibverbs
  Threads::Threads)
rdzv_compile_together(rdzv_verbs)

add_library(rdzv_verbs_api OBJECT api.cpp by_name/api.cpp)
rdzv_compile_together(rdzv_verbs_api)
target_link_libraries(rdzv_verbs_api PRIVATE rdzv_verbs)

rdzv_public_library(rdma_rendezvous_verbs ALIAS verbs PARTS rdzv_verbs_api rdzv_verbs)
# A user's build has no PkgConfig:: target, and one that needs no verbs should not have to find them.
set(ibverbs $<BUILD_INTERFACE:PkgConfig::libibverbs> $<INSTALL_INTERFACE:ibverbs>)
target_link_libraries(rdma_rendezvous_verbs PUBLIC rdma_rendezvous ${ibverbs})
target_link_libraries(rdma_rendezvous_verbs_static PUBLIC rdma_rendezvous_static ${ibverbs})
