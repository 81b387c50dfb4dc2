# Coverage guides the fuzzer, and comparisons show it the numbers that a parser waits for. In arithmetic they would only
# slow it down. What no target reaches is compiled as cheaply as can be.
foreach(source ${library_sources})
  if(source MATCHES "/src/(backends/gpu|compat)/")
    set(flags -fno-sanitize=all -g0)
  elseif(source MATCHES "/src/(backends/cpu/kernels|probe)/")
    set(flags "")
  elseif(source MATCHES "/src/formats/")
    set(flags -fsanitize-coverage=inline-8bit-counters,pc-table,trace-cmp)
  else()
    set(flags -fsanitize-coverage=inline-8bit-counters,pc-table)
  endif()
  set_property(SOURCE ${source} TARGET_DIRECTORY assay_objects APPEND PROPERTY COMPILE_OPTIONS ${flags})
endforeach()
# Unoptimised code builds four times as fast, and keeps every faulty access that the source has.
# With halt_on_error=0 in the sanitizers' options, a replay lists every fault that it meets.
target_compile_options(assay_objects PRIVATE -O0 -fsanitize-recover=all)

find_package(ZLIB REQUIRED)
file(GLOB fuzzer_sources CONFIGURE_DEPENDS *.c)
add_executable(fuzzer ${fuzzer_sources})
target_link_libraries(fuzzer PRIVATE assay_objects ZLIB::ZLIB)
target_link_options(fuzzer PRIVATE -fsanitize=fuzzer
                    LINKER:--wrap=posix_memalign,--wrap=file_map,--wrap=file_unmap,--wrap=mappings_give_back)
set_target_properties(fuzzer PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR})
