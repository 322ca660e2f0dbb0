file(GLOB sources CONFIGURE_DEPENDS *.cpp)
add_executable(core-tests ${sources})
rdzv_compile_together(core-tests)
target_link_libraries(core-tests PRIVATE rdzv_core rdzv_doctest)
add_test(NAME core COMMAND core-tests)

# What is compiled as part of runtime/ cannot include a folder that comes after it.
add_test(NAME core.wall COMMAND ${CMAKE_CXX_COMPILER} -std=c++20 -E -o /dev/null
  "-I$<JOIN:$<TARGET_PROPERTY:rdzv_runtime,INCLUDE_DIRECTORIES>,;-I>"
  -include daemon/core/runtime/self.hpp -include daemon/core/net/link.hpp -x c++ /dev/null
  COMMAND_EXPAND_LISTS)
set_tests_properties(core.wall PROPERTIES PASS_REGULAR_EXPRESSION "net/link.hpp.*(No such|not found)")
