# A user's project. test_install.py copies it out of the checkout, and builds it there.
cmake_minimum_required(VERSION 3.16)
project(consumer C CXX)
set(CMAKE_CXX_STANDARD 17)
find_package(rdma-rendezvous 1.0 REQUIRED)

# Each program twice: with the shared library, and with the archive as static/NAME.
function(program name source library)
  add_library(${name}_code OBJECT ${source})
  target_link_libraries(${name}_code PRIVATE ${library})
  add_executable(${name} $<TARGET_OBJECTS:${name}_code>)
  target_link_libraries(${name} PRIVATE ${library})
  add_executable(${name}_static $<TARGET_OBJECTS:${name}_code>)
  target_link_libraries(${name}_static PRIVATE ${library}_static)
  set_target_properties(${name}_static PROPERTIES OUTPUT_NAME ${name}
    RUNTIME_OUTPUT_DIRECTORY static)
endfunction()

program(in_c in_c.c rdma-rendezvous::rendezvous)
program(in_cpp in_cpp.cpp rdma-rendezvous::rendezvous)
program(with_verbs with_verbs.cpp rdma-rendezvous::verbs)
