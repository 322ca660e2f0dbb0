# Everything but the C functions, so that tests can reach the pure parts.
add_library(rdzv_verbs STATIC allocation.cpp assignment.cpp attributes.cpp compare.cpp
  conference.cpp device.cpp endpoint.cpp greeting.cpp mesh.cpp peers.cpp port_choice.cpp proof.cpp
  queue_pair.cpp regions.cpp settings.cpp surroundings.cpp)
target_link_libraries(rdzv_verbs PUBLIC rdzv_proto rdma_rendezvous PkgConfig::libibverbs)

add_library(rdzv_verbs_api OBJECT api.cpp peers_api.cpp)
target_link_libraries(rdzv_verbs_api PRIVATE rdzv_verbs)

rdzv_public_library(rdma_rendezvous_verbs ALIAS verbs PARTS rdzv_verbs_api rdzv_verbs)
# A user's build has no PkgConfig:: target, and one that needs no verbs should not have to find them.
set(ibverbs $<BUILD_INTERFACE:PkgConfig::libibverbs> $<INSTALL_INTERFACE:ibverbs>)
target_link_libraries(rdma_rendezvous_verbs PUBLIC rdma_rendezvous ${ibverbs})
target_link_libraries(rdma_rendezvous_verbs_static PUBLIC rdma_rendezvous_static ${ibverbs})
