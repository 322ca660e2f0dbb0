file(GLOB sources CONFIGURE_DEPENDS *.cpp)
add_library(rdzv_proto STATIC ${sources})
rdzv_compile_together(rdzv_proto)
target_include_directories(rdzv_proto PUBLIC include)
target_link_libraries(rdzv_proto PUBLIC rdzv_common)
set_source_files_properties(version.cpp PROPERTIES
  COMPILE_DEFINITIONS RDZV_RELEASE="${PROJECT_VERSION}")
