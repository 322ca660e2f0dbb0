# rdzv_public_library(TARGET ALIAS NAME PARTS PART...) makes a library that users link, in two forms:
#
#   TARGET          rdma-rendezvous::NAME          shared, with the symbols of ./exports.map
#   TARGET_static   rdma-rendezvous::NAME_static   one archive with the objects of all its parts
function(rdzv_public_library target)
  cmake_parse_arguments(PARSE_ARGV 1 arg "" ALIAS PARTS)
  list(TRANSFORM arg_PARTS REPLACE ".+" "$<TARGET_OBJECTS:\\0>" OUTPUT_VARIABLE objects)
  string(REPLACE _ - file ${target})
  set(exports ${CMAKE_CURRENT_SOURCE_DIR}/exports.map)

  add_library(${target} SHARED)
  target_link_libraries(${target} PRIVATE ${arg_PARTS})
  target_link_options(${target} PRIVATE LINKER:--version-script=${exports})
  set_target_properties(${target} PROPERTIES VERSION ${PROJECT_VERSION}
    SOVERSION ${PROJECT_VERSION_MAJOR} LINK_DEPENDS ${exports})

  add_library(${target}_static STATIC ${objects})
  set_target_properties(${target}_static PROPERTIES LINKER_LANGUAGE CXX)

  foreach(form "" _static)
    add_library(rdma-rendezvous::${arg_ALIAS}${form} ALIAS ${target}${form})
    set_target_properties(${target}${form} PROPERTIES OUTPUT_NAME ${file}
      EXPORT_NAME ${arg_ALIAS}${form})
    target_include_directories(${target}${form} INTERFACE
      $<BUILD_INTERFACE:${PROJECT_SOURCE_DIR}/client/include>
      $<BUILD_INTERFACE:${PROJECT_SOURCE_DIR}/proto/include>)
  endforeach()
endfunction()
