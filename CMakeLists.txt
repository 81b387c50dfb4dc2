cmake_minimum_required(VERSION 3.21)
file(STRINGS include/assay/base.h version_line REGEX "^#define ASSAY_VERSION ")
string(REGEX MATCH "[0-9.]+" version "${version_line}")
project(assay VERSION ${version} LANGUAGES C)

option(ASSAY_WERROR "Treat warnings as errors" OFF)
option(ASSAY_TESTS "Build the C tests, which need cmocka" OFF)
option(ASSAY_FUZZ "Build the fuzz targets, which need clang" OFF)
set(ASSAY_SANITIZE "" CACHE STRING "Sanitizers to build with, as for -fsanitize=")

if(NOT CMAKE_BUILD_TYPE)
  set(CMAKE_BUILD_TYPE Release)
endif()
set(CMAKE_C_STANDARD 11)
set(CMAKE_C_STANDARD_REQUIRED ON)
set(CMAKE_C_EXTENSIONS OFF)
set(CMAKE_C_FLAGS_RELEASE "-O2")
set(CMAKE_C_VISIBILITY_PRESET hidden)
set(CMAKE_POSITION_INDEPENDENT_CODE ON)
set(CMAKE_EXPORT_COMPILE_COMMANDS ON)

# Kernels spell out their fused multiply-adds: the compiler must add none, or results would depend on it.
add_compile_options(-ffp-contract=off -Wall -Wextra -Wshadow -Wconversion -Wno-sign-conversion -Wstrict-prototypes
                    -Wmissing-prototypes -Wvla -Wformat=2 -Wno-format-nonliteral $<$<BOOL:${ASSAY_WERROR}>:-Werror>)
add_compile_definitions(_GNU_SOURCE)
if(ASSAY_SANITIZE)
  add_compile_options(-fsanitize=${ASSAY_SANITIZE} -fno-sanitize-recover=all -fno-omit-frame-pointer -O1 -g1)
  add_compile_definitions(ASSAY_SANITIZE)
  add_link_options(-fsanitize=${ASSAY_SANITIZE})
endif()
if(ASSAY_SANITIZE MATCHES "address")
  set_source_files_properties(src/base/memory.c PROPERTIES COMPILE_DEFINITIONS ASSAY_UNSHARED_BLOCKS)
endif()

find_package(Threads REQUIRED)

# The library's objects. The C tests link them directly, and so reach what libassay.so hides.
file(GLOB_RECURSE library_sources CONFIGURE_DEPENDS src/*.c)
list(FILTER library_sources EXCLUDE REGEX "/src/(cli|aot/carried)/")
add_library(assay_objects OBJECT ${library_sources})
target_include_directories(assay_objects PUBLIC include src)
target_link_libraries(assay_objects PUBLIC Threads::Threads m ${CMAKE_DL_LIBS})
# Code that runs once for a model, or in a tool, is built for size.
set(cold_sources ${library_sources})
list(FILTER cold_sources INCLUDE REGEX "/src/(aot|backends/gpu|diagnose|probe|quantize|train/gradients|formats/(caffe2|onnx|tflite))/")
if(CMAKE_BUILD_TYPE STREQUAL "Release" AND NOT ASSAY_SANITIZE)
  set_source_files_properties(${cold_sources} PROPERTIES COMPILE_OPTIONS -Os)
endif()
include(cmake/instruction_sets.cmake)
include(cmake/carried_sources.cmake)

add_library(assay SHARED)
target_link_libraries(assay PRIVATE assay_objects)
target_include_directories(assay PUBLIC $<BUILD_INTERFACE:${PROJECT_SOURCE_DIR}/include>)
if(NOT SKBUILD) # a wheel cannot hold the symbolic links
  set_target_properties(assay PROPERTIES VERSION ${PROJECT_VERSION} SOVERSION ${PROJECT_VERSION_MAJOR})
endif()

# The program sees the public headers alone, and has its own copy of the code for files, processes and printable text.
file(GLOB_RECURSE program_sources CONFIGURE_DEPENDS src/cli/*.c)
list(FILTER program_sources EXCLUDE REGEX "/src/cli/(main[.]c$|manual/|mpi/)")
add_library(assay_commands OBJECT ${program_sources} src/base/draft.c src/base/printable.c src/base/process.c)
target_include_directories(assay_commands PUBLIC src/cli)
target_link_libraries(assay_commands PUBLIC assay m ${CMAKE_DL_LIBS})
add_executable(assay_program src/cli/main.c)
target_link_libraries(assay_program PRIVATE assay_commands)
set_target_properties(assay_program PROPERTIES OUTPUT_NAME assay BUILD_RPATH_USE_ORIGIN ON)
include(cmake/page.cmake)

# The program looks for the runners beside itself.
file(GLOB runners CONFIGURE_DEPENDS RELATIVE ${PROJECT_SOURCE_DIR} runners/*.py)
foreach(runner ${runners})
  configure_file(${runner} ${runner} COPYONLY)
endforeach()

include(cmake/optional_libraries.cmake)
include(cmake/install.cmake)
add_subdirectory(examples)

if(ASSAY_TESTS)
  enable_testing()
  add_subdirectory(tests/c)
endif()
if(ASSAY_FUZZ)
  add_subdirectory(tests/fuzz)
endif()
