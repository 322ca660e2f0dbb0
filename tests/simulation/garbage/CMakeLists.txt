add_executable(rdzv-simulate-garbage garbler.cpp scenarios.cpp)
rdzv_compile_together(rdzv-simulate-garbage)
target_link_libraries(rdzv-simulate-garbage PRIVATE rdzv_seeds rdzv_simulation)

if(RDZV_SANITIZE)
  add_test(NAME simulation-garbage COMMAND rdzv-simulate-garbage 45)
else()
  add_test(NAME simulation-garbage COMMAND rdzv-simulate-garbage 450)
endif()
