# The static library, and what tells pkg-config and CMake of both libraries.

# The objects are joined into one, so that every symbol that libassay.so hides can be made local. Else a user's own
# `map_get` would clash with ours.
set(joined ${PROJECT_BINARY_DIR}/assay.o)
separate_arguments(join_flags UNIX_COMMAND "${CMAKE_C_COMPILER_ARG1} ${CMAKE_C_FLAGS} -r -nostdlib")
if(CMAKE_C_COMPILER_ID STREQUAL "GNU")
  list(APPEND join_flags -flinker-output=nolto-rel) # machine code, even under -flto
endif()
add_custom_command(
  OUTPUT ${joined}
  COMMAND ${CMAKE_C_COMPILER} ${join_flags} -o ${joined} $<TARGET_OBJECTS:assay_objects>
  COMMAND ${CMAKE_OBJCOPY} --localize-hidden ${joined}
  DEPENDS assay_objects $<TARGET_OBJECTS:assay_objects>
  COMMENT "Joining the library's objects"
  COMMAND_EXPAND_LISTS VERBATIM)

set(private_libraries ${optional_link_flags} -lm -ldl -pthread)
add_library(assay_static STATIC ${joined})
set_target_properties(assay_static PROPERTIES OUTPUT_NAME assay EXPORT_NAME static LINKER_LANGUAGE C)
target_link_libraries(assay_static INTERFACE ${private_libraries})
add_dependencies(installable assay_static)
install(TARGETS assay_static EXPORT assay INCLUDES DESTINATION ${CMAKE_INSTALL_INCLUDEDIR})

include(CMakePackageConfigHelpers)
set(package_folder ${CMAKE_INSTALL_LIBDIR}/cmake/assay)
write_basic_package_version_file(assayConfigVersion.cmake COMPATIBILITY SameMajorVersion)
install(FILES ${PROJECT_BINARY_DIR}/assayConfigVersion.cmake DESTINATION ${package_folder})
install(EXPORT assay NAMESPACE assay:: FILE assayConfig.cmake DESTINATION ${package_folder})

file(RELATIVE_PATH to_headers ${CMAKE_INSTALL_FULL_LIBDIR} ${CMAKE_INSTALL_FULL_INCLUDEDIR})
list(JOIN private_libraries " " private_libraries)
configure_file(cmake/assay.pc.in assay.pc @ONLY)
install(FILES ${PROJECT_BINARY_DIR}/assay.pc DESTINATION ${CMAKE_INSTALL_LIBDIR}/pkgconfig)
