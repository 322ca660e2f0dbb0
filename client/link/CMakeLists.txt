add_library(rdzv_link STATIC daemon_link.cpp daemon_query.cpp farewells.cpp local_link.cpp
  result_buffer.cpp)
rdzv_compile_together(rdzv_link)
target_link_libraries(rdzv_link PUBLIC rdzv_proto)
