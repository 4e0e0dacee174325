# Builds the project in libraries/ while this one is configured, so that find_package() finds its
# results, and nothing of the system's.
set(ONNXQUANT_PROTOC "" CACHE FILEPATH "protoc 35.1 for this machine, which a cross build needs")
set(ONNXQUANT_DOWNLOADS ${PROJECT_BINARY_DIR}/downloads CACHE PATH "Where the sources are kept")

set(libraries ${PROJECT_BINARY_DIR}/libraries)
if(NOT CMAKE_TOOLCHAIN_FILE)
  set(compilers -DCMAKE_C_COMPILER=${CMAKE_C_COMPILER} -DCMAKE_CXX_COMPILER=${CMAKE_CXX_COMPILER})
endif()
message(STATUS "Building the libraries, which takes ten minutes of a core the first time")
execute_process(
  COMMAND ${CMAKE_COMMAND} -S ${CMAKE_CURRENT_LIST_DIR}/libraries -B ${libraries}/work
          -G ${CMAKE_GENERATOR} --log-level=WARNING ${compilers}
          -DCMAKE_MAKE_PROGRAM=${CMAKE_MAKE_PROGRAM} -DCMAKE_TOOLCHAIN_FILE=${CMAKE_TOOLCHAIN_FILE}
          -DCMAKE_INSTALL_PREFIX=${libraries} -DPROTOC=${ONNXQUANT_PROTOC}
          -DDOWNLOADS=${ONNXQUANT_DOWNLOADS}
  COMMAND_ERROR_IS_FATAL ANY)
execute_process(COMMAND ${CMAKE_COMMAND} --build ${libraries}/work COMMAND_ERROR_IS_FATAL ANY)
file(GLOB recipes ${CMAKE_CURRENT_LIST_DIR}/libraries/*)
set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS ${recipes})

set(CMAKE_PREFIX_PATH ${libraries})
set(CMAKE_FIND_ROOT_PATH ${libraries})
foreach(kind LIBRARY INCLUDE PACKAGE)
  set(CMAKE_FIND_ROOT_PATH_MODE_${kind} ONLY)
endforeach()
set(ZLIB_USE_STATIC_LIBS ON)
# libtiff's package uses these without finding them.
find_package(liblzma CONFIG REQUIRED)
find_package(zstd CONFIG REQUIRED)
add_library(ZSTD::ZSTD ALIAS zstd::libzstd_static)

if(NOT APPLE)
  add_link_options(-static)
endif()
