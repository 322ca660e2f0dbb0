include(../harness/pytest.cmake)

file(GLOB files CONFIGURE_DEPENDS test_*.py)
rdzv_add_pytest(${files} ENVIRONMENT RDZV_RELEASE=${PROJECT_VERSION})
# Under the sanitizers its largest inputs keep a core busy for many seconds, while deadlines run.
if(RDZV_SANITIZE)
  set_tests_properties(integration.limits PROPERTIES RUN_SERIAL TRUE)
endif()
