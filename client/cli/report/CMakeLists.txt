target_sources(rdma-rendezvous PRIVATE command.cpp host_facts.cpp)
target_link_libraries(rdma-rendezvous PRIVATE ${CMAKE_DL_LIBS})
