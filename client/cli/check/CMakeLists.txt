# The page's three files become constants.
foreach(part html css js)
  file(READ page.${part} page_${part})
  set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS page.${part})
endforeach()
configure_file(page.hpp.in page.hpp @ONLY)

# What needs neither a device nor a job, so that tests can run it on made-up fabrics.
add_library(rdzv_check STATIC counters.cpp fabric.cpp layout.cpp messages.cpp rails.cpp reach.cpp
  report.cpp report_html.cpp report_json.cpp report_text.cpp schedule.cpp speed.cpp survey.cpp)
rdzv_compile_together(rdzv_check speed.cpp)
target_include_directories(rdzv_check PRIVATE ${PROJECT_BINARY_DIR})
target_link_libraries(rdzv_check PUBLIC rdzv_verbs)

target_sources(rdma-rendezvous PRIVATE adapters.cpp command.cpp connections.cpp probe.cpp
  session.cpp stream.cpp team.cpp)
