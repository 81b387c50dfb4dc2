# One layout serves `cmake --install` and the wheel, where the prefix is the Python package's own folder.
include(GNUInstallDirs)

file(RELATIVE_PATH to_libraries ${CMAKE_INSTALL_FULL_BINDIR} ${CMAKE_INSTALL_FULL_LIBDIR})
set_target_properties(assay_program PROPERTIES INSTALL_RPATH $ORIGIN/${to_libraries})

install(TARGETS assay assay_program)
if(TARGET assay_mpi)
  install(TARGETS assay_mpi DESTINATION ${CMAKE_INSTALL_LIBDIR})
endif()
install(DIRECTORY include/assay TYPE INCLUDE)
install(FILES ${runners} DESTINATION ${CMAKE_INSTALL_BINDIR}/../share/assay/runners) # where the program looks
