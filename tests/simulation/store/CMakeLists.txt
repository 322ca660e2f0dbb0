add_executable(rdzv-simulate-store model.cpp scenarios.cpp stranger.cpp user.cpp)
rdzv_compile_together(rdzv-simulate-store)
target_link_libraries(rdzv-simulate-store PRIVATE rdzv_seeds rdzv_simulation)

if(RDZV_SANITIZE)
  add_test(NAME simulation-store COMMAND rdzv-simulate-store 20)
else()
  add_test(NAME simulation-store COMMAND rdzv-simulate-store 400)
endif()
