# Preloaded, this stands in for libibverbs. It has no sanitizers, since it is also loaded into
# programs that have none, such as a shell.
add_library(fabric-model MODULE model/addresses.cpp model/devices.cpp model/firmware.cpp
  model/memory.cpp model/queue_pairs.cpp model/queues.cpp model/state.cpp model/transport.cpp
  model/wiring.cpp)
target_include_directories(fabric-model PRIVATE ${PROJECT_SOURCE_DIR} ${libibverbs_INCLUDE_DIRS})
target_compile_options(fabric-model PRIVATE -fno-sanitize=all)
target_link_options(fabric-model PRIVATE -fno-sanitize=all)
target_link_libraries(fabric-model PRIVATE Threads::Threads)
set_target_properties(fabric-model PROPERTIES UNITY_BUILD ${RDZV_UNITY} UNITY_BUILD_BATCH_SIZE 0)

add_executable(fabric-rank rank.cpp)
target_link_libraries(fabric-rank PRIVATE rdma_rendezvous_verbs)
add_dependencies(fabric-rank fabric-model)

file(GLOB programs CONFIGURE_DEPENDS *.cmake)
foreach(program IN LISTS programs)
  include(${program})
endforeach()

include(../harness/pytest.cmake)
file(GLOB tests CONFIGURE_DEPENDS test_*.py)
list(FILTER tests EXCLUDE REGEX "test_(model|python).py$")
rdzv_add_pytest(${tests})
# The model has no sanitizers, and Python cannot load a library that has them.
rdzv_add_pytest(test_model.py test_python.py LABELS once)
