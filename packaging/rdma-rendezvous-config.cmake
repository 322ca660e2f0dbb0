# find_package(rdma-rendezvous) gives two targets:
#   rdma-rendezvous::rendezvous   jobs, exchanges and barriers
#   rdma-rendezvous::verbs        queue pairs as well; it needs libibverbs's headers
include("${CMAKE_CURRENT_LIST_DIR}/rdma-rendezvous-targets.cmake")
