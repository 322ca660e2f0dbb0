add_library(rdzv_run OBJECT command.cpp output_relay.cpp pmix_server.cpp runs.cpp supervisor.cpp)
target_link_libraries(rdzv_run PRIVATE rdzv_launch rdzv_link rdma_rendezvous ${CMAKE_DL_LIBS})
rdzv_compile_together(rdzv_run)
target_link_libraries(rdma-rendezvous PRIVATE rdzv_run)

# Only its headers. The library is loaded by `run --pmix`, so nothing else needs it installed.
pkg_check_modules(pmix QUIET pmix>=4)
option(RDZV_PMIX "Build run --pmix" ${pmix_FOUND})
if(RDZV_PMIX)
  pkg_check_modules(pmix REQUIRED pmix>=4)
  target_include_directories(rdzv_run SYSTEM PRIVATE ${pmix_INCLUDE_DIRS})
  target_compile_definitions(rdzv_run PRIVATE RDZV_PMIX)
endif()
