# Everything but the C functions, so that tests can reach the pure parts.
add_library(rdzv_verbs STATIC allocation.cpp assignment.cpp attributes.cpp compare.cpp
  conference.cpp device.cpp endpoint.cpp greeting.cpp mesh.cpp peers.cpp port_choice.cpp proof.cpp
  queue_pair.cpp regions.cpp settings.cpp surroundings.cpp)
target_link_libraries(rdzv_verbs PUBLIC rdzv_proto rdma_rendezvous PkgConfig::libibverbs)

add_library(rdma_rendezvous_verbs SHARED api.cpp peers_api.cpp)
target_link_libraries(rdma_rendezvous_verbs PUBLIC rdma_rendezvous PkgConfig::libibverbs
  PRIVATE rdzv_verbs)
set(exports ${CMAKE_CURRENT_SOURCE_DIR}/exports.map)
target_link_options(rdma_rendezvous_verbs PRIVATE LINKER:--version-script=${exports})
set_target_properties(rdma_rendezvous_verbs PROPERTIES OUTPUT_NAME rdma-rendezvous-verbs
  VERSION ${PROJECT_VERSION} SOVERSION ${PROJECT_VERSION_MAJOR} LINK_DEPENDS ${exports})
