add_library(rdzv_simulation OBJECT client_link.cpp heap.cpp network.cpp node.cpp process.cpp
  trace.cpp watcher.cpp world.cpp)
rdzv_compile_together(rdzv_simulation heap.cpp)
target_link_libraries(rdzv_simulation PUBLIC rdzv_core rdzv_participant)

# A program that runs seeds, but for its scenarios.
add_library(rdzv_seeds OBJECT cluster.cpp referee.cpp simulate.cpp)
rdzv_compile_together(rdzv_seeds)
target_link_libraries(rdzv_seeds PUBLIC rdzv_simulation)
add_subdirectory(garbage)
add_subdirectory(store)

add_executable(rdzv-simulate elastic_jobs.cpp held_jobs.cpp long_jobs.cpp rules.cpp scenarios.cpp)
rdzv_compile_together(rdzv-simulate)
target_link_libraries(rdzv-simulate PRIVATE rdzv_seeds rdzv_simulation)

add_executable(rdzv-simulate-scale costs.cpp scale.cpp)
rdzv_compile_together(rdzv-simulate-scale)
target_link_libraries(rdzv-simulate-scale PRIVATE rdzv_simulation rdzv_shell)

if(RDZV_SANITIZE)
  add_test(NAME simulation COMMAND rdzv-simulate 200)
  add_test(NAME simulation-scale COMMAND rdzv-simulate-scale 32)
else()
  add_test(NAME simulation COMMAND rdzv-simulate 5000)
  add_test(NAME simulation-scale COMMAND rdzv-simulate-scale 256)
endif()
set_tests_properties(simulation PROPERTIES COST 90) # the longest tests start first
add_test(NAME simulation-scale-host-list COMMAND rdzv-simulate-scale --host-list 20 40)
add_test(NAME simulation-scale-timeout COMMAND rdzv-simulate-scale --host-list --timeout 40)
add_test(NAME simulation-scale-successor COMMAND rdzv-simulate-scale --successor 16 32)
add_test(NAME simulation-scale-restart COMMAND rdzv-simulate-scale --host-list --restart 72)
