# Puts files into the library as they are, through the assembler: each one's name, `lead` and text, then an empty name.
function(carry symbol lead folders)
  set(assembly "")
  foreach(file ${ARGN})
    file(RELATIVE_PATH path ${PROJECT_SOURCE_DIR} ${file})
    string(REGEX REPLACE "^(${folders})/" "" path ${path})
    string(APPEND assembly "    \".asciz \\\"${path}\\\"\\n${lead}.incbin \\\"${file}\\\"\\n.byte 0\\n\"\n")
  endforeach()
  string(TOLOWER ${symbol} name)
  set(carrier ${PROJECT_BINARY_DIR}/${name}.c)
  file(CONFIGURE OUTPUT ${carrier} @ONLY CONTENT [[
__asm__(".pushsection .rodata\n.globl @symbol@\n.hidden @symbol@\n@symbol@:\n"
@assembly@    ".byte 0\n.popsection\n");
]])
  set_source_files_properties(${carrier} PROPERTIES OBJECT_DEPENDS "${ARGN}")
  target_sources(assay_objects PRIVATE ${carrier})
endfunction()

# What compiled models are made of: the kernels, the operators' references, and what those stand on. See src/aot/sources.h.
file(GLOB_RECURSE carried CONFIGURE_DEPENDS src/aot/carried/* src/backends/cpu/kernels/* src/base/* src/graph/* src/ops/*
     src/backends/common/resample_tap.h src/plan/kernel.h include/assay/*.h)
carry(CARRIED_SOURCES ".byte 10\\n" "src|include" ${carried})

# What a device's driver compiles. See src/backends/gpu/sources.h.
file(GLOB_RECURSE device_sources CONFIGURE_DEPENDS src/backends/gpu/kernels/* src/ops/kinds.h)
carry(DEVICE_SOURCES "" "src/backends/gpu/kernels|src" ${device_sources})
