# The program carries the page of --html, with its style and its scripts put in. src/cli/page.c declares it.
set(page_folder ${PROJECT_SOURCE_DIR}/src/cli/page)
file(GLOB page_files ${page_folder}/*)
set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS ${page_files})

file(READ ${page_folder}/page.css page_style)
set(page_script "")
foreach(part elements steps charts faults ranking page)
  file(READ ${page_folder}/${part}.js text)
  string(APPEND page_script "\n${text}")
endforeach()
set(page ${PROJECT_BINARY_DIR}/page.html)
configure_file(${page_folder}/page.html ${page} @ONLY)

set(page_carrier ${PROJECT_BINARY_DIR}/page_template.c)
file(CONFIGURE OUTPUT ${page_carrier} @ONLY CONTENT [[
__asm__(".pushsection .rodata\n.globl PAGE_TEMPLATE\n.hidden PAGE_TEMPLATE\nPAGE_TEMPLATE:\n"
        ".incbin \"@page@\"\n.byte 0\n.popsection\n");
]])
set_source_files_properties(${page_carrier} PROPERTIES OBJECT_DEPENDS ${page})
target_sources(assay_commands PRIVATE ${page_carrier})
