# Libraries that a bare machine can do without. A feature whose library is missing refuses, and names the package.
# To build without one that is installed, pass -DCMAKE_DISABLE_FIND_PACKAGE_<PNG|JPEG|ZLIB|Jansson>=ON.
list(APPEND CMAKE_MODULE_PATH ${CMAKE_CURRENT_LIST_DIR})

function(use_if_found package library target feature debian_package)
  find_package(${package} QUIET)
  if(${package}_FOUND)
    string(TOUPPER ${package} name)
    target_link_libraries(${target} PUBLIC ${library})
    target_compile_definitions(${target} PRIVATE ASSAY_HAVE_${name})
  else()
    message(STATUS "Building without ${feature}: install ${debian_package} to get it")
  endif()
endfunction()

use_if_found(PNG PNG::PNG assay_objects "PNG input" libpng-dev)
use_if_found(JPEG JPEG::JPEG assay_objects "JPEG input" libjpeg-dev)
use_if_found(ZLIB ZLIB::ZLIB assay_objects "compressed .npz and IDX input" zlib1g-dev)
use_if_found(Jansson Jansson::Jansson assay_objects "nnpackage folders" libjansson-dev)
use_if_found(Jansson Jansson::Jansson assay_program "JSON output" libjansson-dev)
