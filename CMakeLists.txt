cmake_minimum_required(VERSION 3.22)
project(rdma-rendezvous VERSION 1.2.0 LANGUAGES C CXX
  DESCRIPTION "Endpoint exchange for RDMA programs")

# As part of another project, this one builds only the libraries, and leaves that project's build
# type, output folders, tests and installation alone.
option(RDZV_PROGRAMS "Build the daemon, the command and the examples" ${PROJECT_IS_TOP_LEVEL})
option(RDZV_INSTALL "Add rules for cmake --install" ${PROJECT_IS_TOP_LEVEL})
option(RDZV_TESTS "Build the tests, if the programs are built" ${PROJECT_IS_TOP_LEVEL})
option(RDZV_SELF_CONTAINED "Compile in fmt and the C++ runtime" OFF)
option(RDZV_WERROR "Treat warnings as errors" OFF)
option(RDZV_UNITY "Compile the sources of each part as one, which is much faster" ON)
set(RDZV_SANITIZE "" CACHE STRING "Sanitizers to build with, such as address,undefined")

if(PROJECT_IS_TOP_LEVEL)
  if(NOT CMAKE_BUILD_TYPE)
    set(CMAKE_BUILD_TYPE RelWithDebInfo CACHE STRING "" FORCE)
  endif()
  set(CMAKE_EXPORT_COMPILE_COMMANDS ON)
  set(CMAKE_BUILD_RPATH_USE_ORIGIN ON)
  set(CMAKE_RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/bin)
  set(CMAKE_LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/lib)
elseif(NOT RDZV_PROGRAMS AND NOT RDZV_INSTALL)
  set_property(DIRECTORY PROPERTY EXCLUDE_FROM_ALL ON) # only what that project links is compiled
endif()
set(CMAKE_CXX_STANDARD 20)
set(CMAKE_CXX_STANDARD_REQUIRED ON)
set(CMAKE_C_STANDARD 11)
set(CMAKE_POSITION_INDEPENDENT_CODE ON)
set(CMAKE_CXX_VISIBILITY_PRESET hidden)
set(CMAKE_VISIBILITY_INLINES_HIDDEN ON)
set(CMAKE_UNITY_BUILD OFF) # private names clash in some targets

add_compile_options(-Wall -Wextra -Wshadow -Wno-missing-field-initializers
  -fstack-protector-strong -ffunction-sections -fno-plt)
add_link_options(-Wl,--gc-sections,--as-needed,-z,relro,-z,now)
if(RDZV_SELF_CONTAINED)
  add_link_options(-static-libstdc++ -static-libgcc)
endif()
if(RDZV_WERROR)
  add_compile_options(-Werror)
endif()
if(RDZV_SANITIZE)
  add_compile_options(-fsanitize=${RDZV_SANITIZE} -fno-sanitize-recover=all -fno-omit-frame-pointer)
  add_compile_definitions(RDZV_SANITIZED)
  add_link_options(-fsanitize=${RDZV_SANITIZE})
  if(CMAKE_CXX_COMPILER_ID STREQUAL Clang)
    # Clang 14 cannot compile a coroutine with the check of function types, which GCC lacks.
    add_compile_options(-fsanitize-ignorelist=${PROJECT_SOURCE_DIR}/tests/ubsan-ignore
      -fno-sanitize=function)
    # These three would describe every use of a pointer, in tables that each process must load and
    # scan for leaks. So they stop it with SIGILL instead.
    add_compile_options(-fsanitize-trap=null,alignment,pointer-overflow)
    add_link_options(--driver-mode=g++) # C programs too load our C++ library
  endif()
  # Relocating UBSan's tables would take much of a short process's time.
  add_link_options($<$<STREQUAL:$<TARGET_PROPERTY:TYPE>,EXECUTABLE>:-no-pie>)
endif()

find_package(Threads REQUIRED)
if(NOT TARGET fmt::fmt) # an enclosing project may bring its own
  find_package(fmt REQUIRED)
endif()
find_package(RapidJSON REQUIRED)

find_package(PkgConfig QUIET)
if(PKG_CONFIG_FOUND)
  pkg_check_modules(libibverbs QUIET libibverbs)
endif()
option(RDZV_VERBS "Build the verbs library, as the programs always do" ${libibverbs_FOUND})
if(RDZV_PROGRAMS)
  set(RDZV_VERBS ON)
endif()
if(RDZV_VERBS)
  find_package(PkgConfig REQUIRED)
  pkg_check_modules(libibverbs REQUIRED IMPORTED_TARGET libibverbs)
endif()
if(RDZV_PROGRAMS)
  find_package(CLI11 REQUIRED)
  find_package(OpenSSL 3 REQUIRED)
  pkg_check_modules(libuv REQUIRED IMPORTED_TARGET libuv)
endif()

# Compiles a target's sources as one, which saves reading their headers again and again. Those that
# follow the target stay apart. `./dev lint FILE` takes a file alone, so a missing include shows.
function(rdzv_compile_together target)
  foreach(source IN LISTS ARGN)
    set_source_files_properties(${source} PROPERTIES SKIP_UNITY_BUILD_INCLUSION ON)
  endforeach()
  if(RDZV_UNITY)
    set_target_properties(${target} PROPERTIES UNITY_BUILD ON UNITY_BUILD_BATCH_SIZE 0)
    if(fmt_VERSION VERSION_LESS 9) # whose format.h cannot follow a use of its core.h
      target_compile_options(${target} PRIVATE "SHELL:-include fmt/format.h")
    endif()
  endif()
endfunction()

add_subdirectory(common)
add_subdirectory(proto)
add_subdirectory(client/launch)
add_subdirectory(client/link)
include(client/public-library.cmake)
add_subdirectory(client/library)
if(RDZV_VERBS)
  add_subdirectory(client/verbs)
endif()
if(RDZV_PROGRAMS)
  add_subdirectory(daemon)
  add_subdirectory(client/cli)
  add_subdirectory(client/examples)
endif()

if(RDZV_INSTALL)
  include(GNUInstallDirs)
  include(packaging/install-template.cmake)
  add_subdirectory(client/python)
  if(RDZV_PROGRAMS)
    add_subdirectory(systemd)
  endif()
  add_subdirectory(packaging)
endif()

if(RDZV_PROGRAMS AND RDZV_TESTS)
  enable_testing()
  add_subdirectory(tests)
endif()
