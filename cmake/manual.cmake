# The man page and the shells' completion are printed by a tool that is linked with the program's own tables.
if(CMAKE_CROSSCOMPILING AND NOT CMAKE_CROSSCOMPILING_EMULATOR)
  message(STATUS "Building without the man page and completion: set CMAKE_CROSSCOMPILING_EMULATOR to get them")
  return()
endif()

file(GLOB manual_sources CONFIGURE_DEPENDS src/cli/manual/*.c)
add_executable(print_manual ${manual_sources})
target_link_libraries(print_manual PRIVATE assay_commands)
set_target_properties(print_manual PROPERTIES BUILD_RPATH_USE_ORIGIN ON)

function(install_manual kind file destination)
  add_custom_command(OUTPUT manual/${file} COMMAND print_manual ${kind} > manual/${file} DEPENDS print_manual)
  target_sources(manual_files PRIVATE ${PROJECT_BINARY_DIR}/manual/${file})
  install(FILES ${PROJECT_BINARY_DIR}/manual/${file} DESTINATION ${destination})
endfunction()

file(MAKE_DIRECTORY ${PROJECT_BINARY_DIR}/manual)
add_custom_target(manual_files ALL)
add_dependencies(installable manual_files)
install_manual(man assay.1 ${CMAKE_INSTALL_MANDIR}/man1)
install_manual(bash assay ${CMAKE_INSTALL_DATADIR}/bash-completion/completions)
install_manual(zsh _assay ${CMAKE_INSTALL_DATADIR}/zsh/site-functions)
install_manual(fish assay.fish ${CMAKE_INSTALL_DATADIR}/fish/vendor_completions.d)
