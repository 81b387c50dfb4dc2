# The kernels are compiled once for each instruction set of the target's family. Each file enables its own by a pragma,
# and its code runs only after the processor has been asked.
set(kernels ${PROJECT_SOURCE_DIR}/src/backends/cpu/kernels)
file(GLOB_RECURSE isa_sources ${kernels}/isa_*.c)
set_source_files_properties(${isa_sources} PROPERTIES COMPILE_OPTIONS -fno-math-errno)
if(CMAKE_C_COMPILER_ID MATCHES "Clang")
  # A loop's vector body and its remainder may order their operands differently, and so pass on different NaNs. Which of
  # the two an element meets would depend on the number of threads.
  set_property(SOURCE ${isa_sources} APPEND PROPERTY COMPILE_OPTIONS -fno-vectorize -fno-unroll-loops)
endif()
