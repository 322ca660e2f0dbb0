add_executable(fabric-calls calls.cpp)
target_link_libraries(fabric-calls PRIVATE rdma_rendezvous_verbs)
