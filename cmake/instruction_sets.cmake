# The kernels are compiled once for each instruction set of the target's family. Only these files get its flags, and
# their code runs only after the processor has been asked.
set(kernels ${PROJECT_SOURCE_DIR}/src/backends/cpu/kernels)
file(GLOB_RECURSE isa_sources ${kernels}/isa_*.c)
set_source_files_properties(${isa_sources} PROPERTIES COMPILE_OPTIONS -fno-math-errno)
if(CMAKE_C_COMPILER_ID MATCHES "Clang")
  # A loop's vector body and its remainder may order their operands differently, and so pass on different NaNs. Which of
  # the two an element meets would depend on the number of threads.
  set_property(SOURCE ${isa_sources} APPEND PROPERTY COMPILE_OPTIONS -fno-vectorize -fno-unroll-loops)
endif()
if(CMAKE_SYSTEM_PROCESSOR MATCHES "^(x86_64|AMD64|amd64)$")
  set_property(SOURCE ${kernels}/isa_avx2.c APPEND PROPERTY COMPILE_OPTIONS -mavx2 -mfma)
  set_property(SOURCE ${kernels}/isa_avx512.c APPEND PROPERTY COMPILE_OPTIONS -mavx512f -mfma)
  set_property(SOURCE ${kernels}/integer/isa_avx2.c APPEND PROPERTY COMPILE_OPTIONS -mavx2)
  set_property(SOURCE ${kernels}/integer/isa_vnni.c APPEND PROPERTY COMPILE_OPTIONS -mavx512bw -mavx512vnni)
elseif(CMAKE_SYSTEM_PROCESSOR MATCHES "^(aarch64|arm64)$")
  set_property(SOURCE ${kernels}/integer/isa_neon_dot.c APPEND PROPERTY COMPILE_OPTIONS -march=armv8.2-a+dotprod)
endif()
