file(GLOB sources CONFIGURE_DEPENDS *.cpp)
add_library(rdzv_common STATIC ${sources})
rdzv_compile_together(rdzv_common)
target_include_directories(rdzv_common PUBLIC ${PROJECT_SOURCE_DIR})
target_include_directories(rdzv_common SYSTEM PRIVATE ${RAPIDJSON_INCLUDE_DIRS})
target_link_libraries(rdzv_common PUBLIC Threads::Threads
  $<IF:$<BOOL:${RDZV_SELF_CONTAINED}>,fmt::fmt-header-only,fmt::fmt>)
# A program that links the static library may have a RapidJSON of its own, built otherwise.
target_compile_definitions(rdzv_common PRIVATE "RAPIDJSON_NAMESPACE=rdzv::rapidjson"
  "RAPIDJSON_NAMESPACE_BEGIN=namespace rdzv::rapidjson {" "RAPIDJSON_NAMESPACE_END=}")
# From fmt 12.2 on, fmt/core.h declares fmt::format only with this.
target_compile_definitions(rdzv_common PUBLIC FMT_DEPRECATED_HEAVY_CORE)
