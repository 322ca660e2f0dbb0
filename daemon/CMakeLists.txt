add_subdirectory(core)

file(GLOB sources CONFIGURE_DEPENDS shell/*.cpp)
add_library(rdzv_shell STATIC ${sources})
rdzv_compile_together(rdzv_shell shell/options.cpp shell/tls.cpp)
target_link_libraries(rdzv_shell PUBLIC rdzv_core PRIVATE
  CLI11::CLI11 PkgConfig::libuv OpenSSL::SSL Threads::Threads)

add_executable(rdma-rendezvousd main.cpp)
target_link_libraries(rdma-rendezvousd PRIVATE rdzv_shell)
