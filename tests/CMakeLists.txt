# Each folder with a CMakeLists.txt is one kind of test. docs/internals/testing.md describes them.
find_package(doctest REQUIRED)
add_library(rdzv_doctest STATIC doctest_main.cpp)
target_link_libraries(rdzv_doctest PUBLIC doctest::doctest)
target_compile_options(rdzv_doctest PUBLIC -O0) # optimizing a test takes longer than running it

file(GLOB suites CONFIGURE_DEPENDS */CMakeLists.txt)
foreach(suite IN LISTS suites)
  get_filename_component(folder ${suite} DIRECTORY)
  add_subdirectory(${folder})
endforeach()
