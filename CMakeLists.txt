cmake_minimum_required(VERSION 3.22)
project(rdma-rendezvous VERSION 1.1.0 LANGUAGES C CXX
  DESCRIPTION "Endpoint exchange for RDMA programs")

option(RDZV_TESTS "Build the tests" ON)
option(RDZV_WERROR "Treat warnings as errors" OFF)
set(RDZV_SANITIZE "" CACHE STRING "Sanitizers to build with, such as address,undefined")

if(NOT CMAKE_BUILD_TYPE)
  set(CMAKE_BUILD_TYPE RelWithDebInfo CACHE STRING "" FORCE)
endif()
set(CMAKE_CXX_STANDARD 20)
set(CMAKE_CXX_STANDARD_REQUIRED ON)
set(CMAKE_C_STANDARD 11)
set(CMAKE_POSITION_INDEPENDENT_CODE ON)
set(CMAKE_CXX_VISIBILITY_PRESET hidden)
set(CMAKE_VISIBILITY_INLINES_HIDDEN ON)
set(CMAKE_EXPORT_COMPILE_COMMANDS ON)
set(CMAKE_BUILD_RPATH_USE_ORIGIN ON)
set(CMAKE_RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/bin)
set(CMAKE_LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/lib)

add_compile_options(-Wall -Wextra -Wshadow -Wno-missing-field-initializers
  -fstack-protector-strong -ffunction-sections -fno-plt)
add_link_options(-Wl,--gc-sections,--as-needed,-z,relro,-z,now)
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
    add_link_options(--driver-mode=g++) # C programs too load our C++ library
  endif()
  # Relocating UBSan's tables would take much of a short process's time.
  add_link_options($<$<STREQUAL:$<TARGET_PROPERTY:TYPE>,EXECUTABLE>:-no-pie>)
endif()

include(GNUInstallDirs)
find_package(PkgConfig REQUIRED)
find_package(Threads REQUIRED)
find_package(fmt REQUIRED)
find_package(RapidJSON REQUIRED)
find_package(CLI11 REQUIRED)
find_package(OpenSSL 3 REQUIRED)
pkg_check_modules(libuv REQUIRED IMPORTED_TARGET libuv)
pkg_check_modules(libibverbs REQUIRED IMPORTED_TARGET libibverbs)

# Compiles a target's sources as one, which saves reading their headers again and again. Lint takes
# them one by one.
function(rdzv_compile_together target)
  if(NOT CMAKE_DISABLE_PRECOMPILE_HEADERS)
    set_target_properties(${target} PROPERTIES UNITY_BUILD ON UNITY_BUILD_BATCH_SIZE 0)
  endif()
endfunction()

add_subdirectory(common)
add_subdirectory(proto)
add_subdirectory(daemon)
foreach(part launch link library verbs cli examples python)
  add_subdirectory(client/${part})
endforeach()
include(packaging/install-template.cmake)
add_subdirectory(systemd)
add_subdirectory(packaging)

if(RDZV_TESTS)
  enable_testing()
  add_subdirectory(tests)
endif()

# A third of the build's time would go into reading these again and again. Lint does without them,
# so a missing include still shows.
function(rdzv_precompile folder)
  set(headers algorithm chrono fmt/core.h functional map memory optional set string unordered_map
    variant vector)
  list(TRANSFORM headers REPLACE ".+" "$<$<COMPILE_LANGUAGE:CXX>:<\\0$<ANGLE-R>>")
  get_directory_property(targets DIRECTORY ${folder} BUILDSYSTEM_TARGETS)
  foreach(target ${targets})
    get_target_property(sources ${target} SOURCES)
    list(LENGTH sources count)
    get_target_property(together ${target} UNITY_BUILD)
    if(count GREATER 4 AND NOT together)
      target_precompile_headers(${target} PRIVATE ${headers})
    endif()
  endforeach()
  get_directory_property(children DIRECTORY ${folder} SUBDIRECTORIES)
  foreach(child ${children})
    rdzv_precompile(${child})
  endforeach()
endfunction()
rdzv_precompile(${PROJECT_SOURCE_DIR})
