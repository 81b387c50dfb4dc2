# Each test_*.c is a cmocka program; the other files support them all.
find_path(CMOCKA_INCLUDE_DIR cmocka.h REQUIRED)
find_library(CMOCKA_LIBRARY cmocka REQUIRED)

file(GLOB support_sources CONFIGURE_DEPENDS support/*.c)
add_library(test_support STATIC ${support_sources})
target_include_directories(test_support PUBLIC . ${CMOCKA_INCLUDE_DIR})
target_link_libraries(test_support PUBLIC assay_objects ${CMOCKA_LIBRARY})

file(GLOB test_sources CONFIGURE_DEPENDS test_*.c)
foreach(source ${test_sources})
  get_filename_component(name ${source} NAME_WE)
  add_executable(${name} ${source})
  target_link_libraries(${name} PRIVATE test_support)
  add_test(NAME ${name} COMMAND ${name} WORKING_DIRECTORY ${PROJECT_SOURCE_DIR})
  if(name MATCHES "^test_device_")
    set_tests_properties(${name} PROPERTIES LABELS opencl)
  elseif(name MATCHES "^test_(kernels_.*|control_flow|custom)$") # the same cases serve a device
    add_test(NAME ${name}_on_device COMMAND ${name} WORKING_DIRECTORY ${PROJECT_SOURCE_DIR})
    set_tests_properties(${name}_on_device PROPERTIES LABELS opencl ENVIRONMENT ASSAY_TEST_BACKEND=opencl)
  endif()
endforeach()

# Measures the verifier's catch rates on any model; not a test.
add_executable(fault_campaign fault_campaign.c)
target_link_libraries(fault_campaign PRIVATE test_support)

# Refuses each allocation in turn, for test_shortage.py. Its own arenas ask the system for every object.
file(GLOB sweep_sources CONFIGURE_DEPENDS sweep/*.c)
add_library(unshared_arenas OBJECT ${PROJECT_SOURCE_DIR}/src/base/memory.c)
target_compile_definitions(unshared_arenas PRIVATE ASSAY_UNSHARED_BLOCKS)
target_link_libraries(unshared_arenas PRIVATE assay_objects)
# clang-tidy 14 loses track of va_start in a file that it is given twice.
set_target_properties(unshared_arenas PROPERTIES EXPORT_COMPILE_COMMANDS OFF)
add_executable(allocation_sweep ${sweep_sources} $<TARGET_OBJECTS:unshared_arenas>)
target_link_libraries(allocation_sweep PRIVATE test_support)
target_link_options(allocation_sweep PRIVATE
                    LINKER:--wrap=posix_memalign,--wrap=calloc,--wrap=free,--wrap=mmap,--wrap=munmap,--wrap=pthread_create)
