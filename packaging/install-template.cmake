# rdzv_install_template(NAME FOLDER) installs NAME.in as FOLDER/NAME, with @prefix@, @bindir@,
# @libdir@, @libexecdir@, @includedir@ and @version@ filled in. That happens at installation, since
# "cmake --install --prefix" may name another prefix than the build was configured with.
function(rdzv_install_template name folder)
  configure_file(${CMAKE_CURRENT_FUNCTION_LIST_DIR}/install-template.cmake.in ${name}.cmake @ONLY)
  install(SCRIPT ${CMAKE_CURRENT_BINARY_DIR}/${name}.cmake)
endfunction()
