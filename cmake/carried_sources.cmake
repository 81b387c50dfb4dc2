# The library carries the sources that compiled models are made of: the kernels, the operators' references, and what those
# stand on. The assembler takes them in as they are. src/aot/sources.h declares the table.
file(GLOB_RECURSE carried CONFIGURE_DEPENDS src/aot/carried/* src/backends/cpu/kernels/* src/base/* src/graph/* src/ops/*
     src/plan/kernel.h include/assay/*.h)
set(assembly "")
foreach(file ${carried})
  file(RELATIVE_PATH path ${PROJECT_SOURCE_DIR} ${file})
  string(REGEX REPLACE "^(src|include)/" "" path ${path})
  string(APPEND assembly "    \".asciz \\\"${path}\\\"\\n.byte 10\\n.incbin \\\"${file}\\\"\\n.byte 0\\n\"\n")
endforeach()
set(carrier ${PROJECT_BINARY_DIR}/carried_sources.c)
file(CONFIGURE OUTPUT ${carrier} @ONLY CONTENT [[
__asm__(".pushsection .rodata\n.globl CARRIED_SOURCES\n.hidden CARRIED_SOURCES\nCARRIED_SOURCES:\n"
@assembly@    ".byte 0\n.popsection\n");
]])
set_source_files_properties(${carrier} PROPERTIES OBJECT_DEPENDS "${carried}")
target_sources(assay_objects PRIVATE ${carrier})
