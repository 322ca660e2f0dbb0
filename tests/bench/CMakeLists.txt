# The benchmark's drivers. A peer's is built when its library is found, and programs.json tells
# the benchmark which those are. docs/reference/performance.md has the method.
if(RDZV_SANITIZE)
  return()
endif()

add_library(rdzv_bench STATIC drivers/accounting.cpp drivers/gate.cpp drivers/hosts.cpp
  drivers/launcher.cpp drivers/local_socket.cpp drivers/payload.cpp drivers/process.cpp
  drivers/usage.cpp)
rdzv_compile_together(rdzv_bench)
target_include_directories(rdzv_bench PUBLIC ${PROJECT_SOURCE_DIR})

add_custom_target(bench)
add_dependencies(bench rdma-rendezvousd rdma-rendezvous)
set(programs
  "\"daemon\": \"$<TARGET_FILE:rdma-rendezvousd>\"" "\"cli\": \"$<TARGET_FILE:rdma-rendezvous>\"")

macro(add_driver system source)
  add_executable(bench-${system} drivers/${source})
  target_link_libraries(bench-${system} PRIVATE rdzv_bench ${ARGN})
  set_target_properties(bench-${system} PROPERTIES
    RUNTIME_OUTPUT_DIRECTORY ${CMAKE_CURRENT_BINARY_DIR})
  add_dependencies(bench bench-${system})
  list(APPEND programs "\"${system}\": \"$<TARGET_FILE:bench-${system}>\"")
endmacro()

add_driver(rdma-rendezvous rendezvous.cpp rdma_rendezvous)
add_driver(store store.cpp rdma_rendezvous)
add_driver(tree-floor tree_floor.cpp)
add_driver(delay-line delay_line.cpp)

add_executable(bench-connect-all drivers/connect_all.cpp)
target_link_libraries(bench-connect-all PRIVATE rdma_rendezvous_verbs ${CMAKE_DL_LIBS})
add_dependencies(bench-connect-all fabric-model rdma-rendezvousd rdma-rendezvous)

pkg_check_modules(pmix QUIET IMPORTED_TARGET pmix)
pkg_check_modules(openmpi QUIET IMPORTED_TARGET ompi-c)
if(pmix_FOUND)
  add_driver(pmix pmix.cpp PkgConfig::pmix)
endif()
if(openmpi_FOUND)
  add_driver(openmpi openmpi.cpp PkgConfig::openmpi)
  target_compile_definitions(bench-openmpi PRIVATE OMPI_SKIP_MPICXX)
endif()

if(DEFINED ENV{RDZV_TORCH_PREFIX})
  set(RDZV_TORCH_PREFIX "$ENV{RDZV_TORCH_PREFIX}" CACHE PATH "PyTorch, for the benchmark" FORCE)
endif()
set(torch "${RDZV_TORCH_PREFIX}")
if(torch AND EXISTS ${torch}/lib/libtorch_cpu.so
    AND EXISTS ${torch}/include/torch/csrc/distributed/c10d/TCPStore.hpp)
  add_driver(tcpstore tcpstore.cpp ${torch}/lib/libtorch_cpu.so ${torch}/lib/libc10.so)
  target_include_directories(bench-tcpstore SYSTEM PRIVATE ${torch}/include)
  # PyTorch may need a newer libstdc++ than the compiler's, which it finds in its prefix when run.
  target_link_options(bench-tcpstore PRIVATE -Wl,--allow-shlib-undefined)
endif()

list(JOIN programs ", " programs)
file(GENERATE OUTPUT programs.json CONTENT "{${programs}}\n")

include(../harness/pytest.cmake)
rdzv_add_pytest(test_output.py LABELS rig TIMEOUT 300)
rdzv_add_pytest(test_connect_all_output.py test_isolation_output.py test_store_output.py
  LABELS rig NOT_ISOLATED)
