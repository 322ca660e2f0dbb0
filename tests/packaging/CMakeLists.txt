include(../harness/pytest.cmake)
rdzv_add_pytest(test_debian.py test_embedding.py test_install.py test_rpm.py
  LABELS rig TIMEOUT 1500 NOT_ISOLATED)
rdzv_add_pytest(test_gvisor.py LABELS rig)

# Never built here. This only tells clang-tidy how the consumer's sources compile.
add_library(consumer-sources OBJECT EXCLUDE_FROM_ALL
  consumer/in_c.c consumer/in_cpp.cpp consumer/with_verbs.cpp)
target_link_libraries(consumer-sources PRIVATE rdma_rendezvous)
