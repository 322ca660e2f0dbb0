file(GLOB sources CONFIGURE_DEPENDS *.cpp)
add_library(rdzv_launch STATIC ${sources})
target_include_directories(rdzv_launch PUBLIC ../include)
target_link_libraries(rdzv_launch PUBLIC rdzv_proto)
