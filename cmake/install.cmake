# One layout serves `cmake --install` and the wheel, where the prefix is the Python package's own folder. Every path in
# it is relative, so that the prefix can be moved.
include(GNUInstallDirs)

file(RELATIVE_PATH to_libraries ${CMAKE_INSTALL_FULL_BINDIR} ${CMAKE_INSTALL_FULL_LIBDIR})
set_target_properties(assay_program PROPERTIES INSTALL_RPATH $ORIGIN/${to_libraries})

add_custom_target(installable DEPENDS assay_program) # all that `cmake --install` needs built
install(TARGETS assay_program)
install(TARGETS assay EXPORT assay INCLUDES DESTINATION ${CMAKE_INSTALL_INCLUDEDIR})
if(TARGET assay_mpi)
  install(TARGETS assay_mpi DESTINATION ${CMAKE_INSTALL_LIBDIR})
endif()
install(DIRECTORY include/assay TYPE INCLUDE)
install(FILES ${runners} DESTINATION ${CMAKE_INSTALL_BINDIR}/../share/assay/runners) # where the program looks

if(NOT SKBUILD AND NOT ASSAY_SANITIZE)
  include(cmake/development_files.cmake)
  include(cmake/manual.cmake)
endif()
