# find_package(rdma-rendezvous) gives two shared libraries, and each as an archive under its name
# with _static at the end:
#   rdma-rendezvous::rendezvous   jobs, exchanges and barriers
#   rdma-rendezvous::verbs        queue pairs as well; it needs libibverbs's headers
include("${CMAKE_CURRENT_LIST_DIR}/rdma-rendezvous-targets.cmake")
