# Libraries that a bare machine can do without. A feature whose library is missing refuses, and names the package.
# To build without one that is installed, pass -DCMAKE_DISABLE_FIND_PACKAGE_<PNG|JPEG|ZLIB|Jansson|MPI>=ON.
list(APPEND CMAKE_MODULE_PATH ${CMAKE_CURRENT_LIST_DIR})

# `optional_link_flags` collects what a user of the static library must link too.
function(use_if_found package library link_flag target feature debian_package)
  find_package(${package} QUIET)
  if(${package}_FOUND)
    string(TOUPPER ${package} name)
    target_link_libraries(${target} PUBLIC ${library})
    target_compile_definitions(${target} PRIVATE ASSAY_HAVE_${name})
    set(optional_link_flags ${optional_link_flags} ${link_flag} PARENT_SCOPE)
  else()
    message(STATUS "Building without ${feature}: install ${debian_package} to get it")
  endif()
endfunction()

use_if_found(PNG PNG::PNG -lpng assay_objects "PNG input" libpng-dev)
use_if_found(JPEG JPEG::JPEG -ljpeg assay_objects "JPEG input" libjpeg-dev)
use_if_found(ZLIB ZLIB::ZLIB -lz assay_objects "compressed .npz and IDX input" zlib1g-dev)
use_if_found(Jansson Jansson::Jansson -ljansson assay_objects "nnpackage folders" libjansson-dev)
use_if_found(Jansson Jansson::Jansson "" assay_commands "JSON output" libjansson-dev)

# MPI goes into a module beside the library, which the program opens under a launcher alone.
find_package(MPI QUIET COMPONENTS C)
if(MPI_C_FOUND)
  add_library(assay_mpi MODULE src/cli/mpi/module.c)
  target_link_libraries(assay_mpi PRIVATE MPI::MPI_C)
  set_target_properties(assay_mpi PROPERTIES PREFIX "" INSTALL_RPATH_USE_LINK_PATH ON)
  add_dependencies(assay_program assay_mpi)
else()
  message(STATUS "Building without training under mpirun: install libopenmpi-dev to get it")
endif()
