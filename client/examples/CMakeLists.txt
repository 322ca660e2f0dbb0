add_executable(example-exchange exchange.cpp)
target_link_libraries(example-exchange PRIVATE rdma_rendezvous)

add_executable(example-ring ring.cpp)
target_link_libraries(example-ring PRIVATE rdma_rendezvous_verbs)

add_executable(example-shrink shrink.cpp)
target_link_libraries(example-shrink PRIVATE rdma_rendezvous_verbs)

add_executable(example-ring-c ring.c)
target_link_libraries(example-ring-c PRIVATE rdma_rendezvous_verbs)

add_executable(example-pair pair.c)
target_link_libraries(example-pair PRIVATE rdma_rendezvous_verbs)

foreach(side server worker)
  add_executable(example-${side} ${side}.cpp)
  target_link_libraries(example-${side} PRIVATE rdma_rendezvous_verbs)
endforeach()
