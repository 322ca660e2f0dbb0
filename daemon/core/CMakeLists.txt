# Each folder is a library that can include only the folders named after it. Its include path holds
# links to those and no others, so reaching past them does not compile.
function(rdzv_core_part part)
  set(visible ${CMAKE_CURRENT_BINARY_DIR}/visible-to-${part})
  file(REMOVE_RECURSE ${visible})
  file(MAKE_DIRECTORY ${visible}/daemon/core)
  list(TRANSFORM ARGV PREPEND daemon/core/ OUTPUT_VARIABLE folders)
  foreach(folder common proto ${folders})
    file(CREATE_LINK ${PROJECT_SOURCE_DIR}/${folder} ${visible}/${folder} SYMBOLIC)
  endforeach()

  file(GLOB sources CONFIGURE_DEPENDS ${part}/*.cpp)
  add_library(rdzv_${part} STATIC ${sources})
  rdzv_compile_together(rdzv_${part})
  target_include_directories(rdzv_${part} PRIVATE ${visible} ${visible}/proto/include)
  target_compile_definitions(rdzv_${part} PRIVATE
    $<TARGET_PROPERTY:rdzv_proto,INTERFACE_COMPILE_DEFINITIONS>)
  list(TRANSFORM ARGN PREPEND rdzv_ OUTPUT_VARIABLE below)
  target_link_libraries(rdzv_${part} PRIVATE fmt::fmt INTERFACE ${below} rdzv_proto)
endfunction()

rdzv_core_part(runtime)
rdzv_core_part(report runtime)
rdzv_core_part(net runtime)
rdzv_core_part(local runtime)
rdzv_core_part(group runtime report net local)
rdzv_core_part(collective runtime report net local group)
rdzv_core_part(store runtime report net local)
rdzv_core_part(pairwise runtime report net local group)
rdzv_core_part(fleet runtime report net local group collective store pairwise)

add_library(rdzv_core STATIC core.cpp queries.cpp)
rdzv_compile_together(rdzv_core)
target_link_libraries(rdzv_core PUBLIC rdzv_fleet)
