add_executable(service-tests default_config_test.cpp key_file_test.cpp tls_test.cpp
  ${PROJECT_SOURCE_DIR}/daemon/shell/tls.cpp)
target_link_libraries(service-tests PRIVATE rdzv_proto rdzv_doctest OpenSSL::SSL)
target_link_options(service-tests PRIVATE LINKER:--wrap=SSL_CTX_ctrl)
set_source_files_properties(default_config_test.cpp PROPERTIES
  COMPILE_DEFINITIONS RDZV_SHIPPED_CONFIG="${PROJECT_SOURCE_DIR}/packaging/rdma-rendezvous.conf")
add_test(NAME service-unit COMMAND service-tests)

include(../harness/pytest.cmake)
rdzv_add_pytest(test_doctor.py test_links.py test_observing.py test_users.py)
rdzv_add_pytest(test_systemd.py LABELS rig TIMEOUT 2400 NOT_ISOLATED)

add_test(NAME service.promtool
  COMMAND ${CMAKE_CURRENT_SOURCE_DIR}/fetch-promtool ${PROJECT_BINARY_DIR}/promtool)
set_tests_properties(service.promtool PROPERTIES FIXTURES_SETUP promtool SKIP_RETURN_CODE 77)
set_tests_properties(service.observing PROPERTIES FIXTURES_REQUIRED promtool)

# Its two guests each need a processor.
set_tests_properties(service.systemd PROPERTIES PROCESSORS 2 COST 500 FIXTURES_REQUIRED release)
