file(GLOB sources CONFIGURE_DEPENDS *.cpp)
add_library(rdma_rendezvous SHARED ${sources})
target_include_directories(rdma_rendezvous PUBLIC
  $<BUILD_INTERFACE:${PROJECT_SOURCE_DIR}/client/include>
  $<BUILD_INTERFACE:${PROJECT_SOURCE_DIR}/proto/include>)
file(GLOB store_sources CONFIGURE_DEPENDS store/*.cpp)
add_library(rdzv_store_client OBJECT ${store_sources})
rdzv_compile_together(rdzv_store_client)
target_link_libraries(rdzv_store_client PRIVATE rdzv_launch rdzv_link)
target_link_libraries(rdma_rendezvous PRIVATE rdzv_store_client rdzv_launch rdzv_link)
set(exports ${CMAKE_CURRENT_SOURCE_DIR}/exports.map)
target_link_options(rdma_rendezvous PRIVATE LINKER:--version-script=${exports})
set_target_properties(rdma_rendezvous PROPERTIES OUTPUT_NAME rdma-rendezvous
  VERSION ${PROJECT_VERSION} SOVERSION ${PROJECT_VERSION_MAJOR} LINK_DEPENDS ${exports})
