set(RDZV_PYTHON_DIR lib/python3/dist-packages CACHE STRING
  "Where to install the Python module, relative to the prefix unless absolute")

# The module finds the library through the file library-folder. The path in it is relative, so that
# an installed tree can be moved.
set(module ${RDZV_PYTHON_DIR}/rdma_rendezvous)
cmake_path(ABSOLUTE_PATH module BASE_DIRECTORY ${CMAKE_INSTALL_PREFIX} OUTPUT_VARIABLE full_module)
file(RELATIVE_PATH to_library ${full_module} ${CMAKE_INSTALL_FULL_LIBDIR})
file(CONFIGURE OUTPUT library-folder CONTENT "${to_library}\n")

file(GLOB sources CONFIGURE_DEPENDS rdma_rendezvous/*.py)
install(FILES ${sources} rdma_rendezvous/py.typed ${CMAKE_CURRENT_BINARY_DIR}/library-folder
  DESTINATION ${module})

# By this, torchrun finds its backend.
file(CONFIGURE OUTPUT METADATA
  CONTENT "Metadata-Version: 2.1\nName: rdma-rendezvous\nVersion: ${PROJECT_VERSION}\n")
install(FILES entry_points.txt ${CMAKE_CURRENT_BINARY_DIR}/METADATA DESTINATION ${module}.dist-info)
