# Each NAME_fuzzer.cpp is a libFuzzer target. They need Clang and instrumented libraries, so `run`
# configures the project again, with RDZV_FUZZ, in a folder of its own.
file(GLOB sources CONFIGURE_DEPENDS *_fuzzer.cpp)

if(RDZV_FUZZ)
  foreach(source IN LISTS sources)
    cmake_path(GET source STEM name)
    add_executable(${name} ${source})
    target_link_libraries(${name} PRIVATE rdzv_launch)
    target_link_options(${name} PRIVATE -fsanitize=fuzzer)
  endforeach()
  target_sources(journal_fuzzer PRIVATE
    ${PROJECT_SOURCE_DIR}/daemon/core/runtime/journal_format.cpp)
  return()
endif()

# Never built: it tells clang-tidy how to parse them.
add_library(fuzzers-for-lint OBJECT EXCLUDE_FROM_ALL ${sources})
target_link_libraries(fuzzers-for-lint PRIVATE rdzv_launch)

add_test(NAME fuzz COMMAND ${CMAKE_CURRENT_SOURCE_DIR}/run)
set_tests_properties(fuzz PROPERTIES LABELS rig COST 200 TIMEOUT 900 SKIP_RETURN_CODE 77
  ENVIRONMENT RDZV_BUILD=${PROJECT_BINARY_DIR})
