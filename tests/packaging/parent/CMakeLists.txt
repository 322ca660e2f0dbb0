# A user's project that takes the library through FetchContent. Its programs are those that are
# also built against an installed copy.
cmake_minimum_required(VERSION 3.22)
project(parent VERSION 7.0 LANGUAGES C CXX)
set(CMAKE_CXX_STANDARD 17)
enable_testing()

if(SOURCE)
  include(FetchContent)
  FetchContent_Declare(rdma-rendezvous SOURCE_DIR ${SOURCE})
  FetchContent_MakeAvailable(rdma-rendezvous)
else() # the same project without it, to compare with
  foreach(name rendezvous rendezvous_static)
    add_library(rdma-rendezvous::${name} INTERFACE IMPORTED)
  endforeach()
endif()

set(programs ${CMAKE_CURRENT_SOURCE_DIR}/../consumer)
add_executable(in_c ${programs}/in_c.c)
target_link_libraries(in_c PRIVATE rdma-rendezvous::rendezvous)
add_executable(in_cpp ${programs}/in_cpp.cpp)
target_link_libraries(in_cpp PRIVATE rdma-rendezvous::rendezvous_static)
if(TARGET rdma-rendezvous::verbs)
  add_executable(with_verbs ${programs}/with_verbs.cpp)
  target_link_libraries(with_verbs PRIVATE rdma-rendezvous::verbs)
endif()
