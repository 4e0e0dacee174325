# Builds every library as a static one, from Sources.cmake, and installs it in CMAKE_INSTALL_PREFIX.
# Each is a project apart, because several cannot be a subdirectory of ours.
cmake_minimum_required(VERSION 3.25)
project(libraries LANGUAGES C CXX)
include(ExternalProject)

set(DOWNLOADS ${PROJECT_BINARY_DIR}/downloads CACHE PATH "Where the archives are kept")
set(PROTOC "" CACHE FILEPATH "protoc 35.1. If empty it is built, which a cross build cannot do")
set(prefix ${CMAKE_INSTALL_PREFIX})

function(source name version hash)
  cmake_parse_arguments(PARSE_ARGV 3 the "" "" LICENCES)
  set(${name}_source URL ${the_UNPARSED_ARGUMENTS} URL_HASH SHA256=${hash} PARENT_SCOPE)
  set(${name}_version ${version} PARENT_SCOPE)
  set(${name}_licences ${the_LICENCES} PARENT_SCOPE)
endfunction()
include(Sources.cmake)

set(common -DCMAKE_BUILD_TYPE=Release -DBUILD_SHARED_LIBS=OFF -DBUILD_TESTING=OFF
           -DCMAKE_INSTALL_PREFIX=${prefix} -DCMAKE_INSTALL_LIBDIR=lib -DCMAKE_PREFIX_PATH=${prefix}
           -DCMAKE_FIND_ROOT_PATH=${prefix} -DCMAKE_FIND_ROOT_PATH_MODE_LIBRARY=ONLY
           -DCMAKE_FIND_ROOT_PATH_MODE_INCLUDE=ONLY -DCMAKE_FIND_ROOT_PATH_MODE_PACKAGE=ONLY
           -DCMAKE_CXX_STANDARD=20 -DCMAKE_CXX_SCAN_FOR_MODULES=OFF
           -DCMAKE_MAKE_PROGRAM=${CMAKE_MAKE_PROGRAM} -DCMAKE_TOOLCHAIN_FILE=${CMAKE_TOOLCHAIN_FILE})
if(NOT CMAKE_TOOLCHAIN_FILE)
  list(APPEND common -DCMAKE_C_COMPILER=${CMAKE_C_COMPILER}
                     -DCMAKE_CXX_COMPILER=${CMAKE_CXX_COMPILER})
endif()

# library(NAME [ARGUMENT...]) takes the arguments of ExternalProject_Add.
function(library name)
  ExternalProject_Add(${name} ${${name}_source} PREFIX ${name} DOWNLOAD_DIR ${DOWNLOADS}
    DOWNLOAD_NO_PROGRESS ON DOWNLOAD_EXTRACT_TIMESTAMP OFF LOG_DOWNLOAD ON LOG_CONFIGURE ON
    LOG_BUILD ON LOG_INSTALL ON LOG_OUTPUT_ON_FAILURE ON USES_TERMINAL_BUILD ON
    CMAKE_ARGS ${common} ${ARGN})
  if(${name}_licences)
    set(folder ${prefix}/licenses/${name}-${${name}_version})
    ExternalProject_Add_Step(${name} licences DEPENDEES install WORKING_DIRECTORY <SOURCE_DIR>
      COMMAND ${CMAKE_COMMAND} -E make_directory ${folder}
      COMMAND ${CMAKE_COMMAND} -E copy ${${name}_licences} ${folder})
  endif()
endfunction()

# These two come without a CMake file that serves us.
library(protobuf -DWITH_PROTOC=$<NOT:$<BOOL:${PROTOC}>>
  PATCH_COMMAND ${CMAKE_COMMAND} -E copy ${PROJECT_SOURCE_DIR}/Protobuf.cmake CMakeLists.txt)
library(onnx -DPROTOC=$<IF:$<BOOL:${PROTOC}>,${PROTOC},${prefix}/bin/protoc> DEPENDS protobuf
  PATCH_COMMAND ${CMAKE_COMMAND} -E copy ${PROJECT_SOURCE_DIR}/Onnx.cmake CMakeLists.txt)
ExternalProject_Add_StepDependencies(protobuf patch ${PROJECT_SOURCE_DIR}/Protobuf.cmake)
ExternalProject_Add_StepDependencies(onnx patch ${PROJECT_SOURCE_DIR}/Onnx.cmake)

# Debian's archive lacks the contributions and some documents.
library(zlib -DZLIB_BUILD_SHARED=OFF -DZLIB_BUILD_TESTING=OFF
  PATCH_COMMAND ${CMAKE_COMMAND} -E touch contrib/CMakeLists.txt
  INSTALL_COMMAND ${CMAKE_COMMAND} --install . --component Development)
if(WIN32)
  # CMake's FindZLIB does not know the name that it has there.
  ExternalProject_Add_Step(zlib rename DEPENDEES install WORKING_DIRECTORY ${prefix}/lib
    COMMAND ${CMAKE_COMMAND} -E copy libzs.a libz.a)
endif()
library(zstd -DZSTD_BUILD_SHARED=OFF -DZSTD_BUILD_PROGRAMS=OFF -DZSTD_BUILD_DICTBUILDER=OFF
  -DZSTD_LEGACY_SUPPORT=OFF -DZSTD_MULTITHREAD_SUPPORT=OFF "-DCMAKE_C_FLAGS_RELEASE=-Os -DNDEBUG"
  SOURCE_SUBDIR build/cmake)
library(xz -DXZ_NLS=OFF -DXZ_THREADS=no -DXZ_DOC=OFF -DXZ_SANDBOX=no -DXZ_TOOL_XZ=OFF
  -DXZ_TOOL_XZDEC=OFF -DXZ_TOOL_LZMADEC=OFF -DXZ_TOOL_LZMAINFO=OFF -DXZ_TOOL_SCRIPTS=OFF)
library(libzip -DENABLE_COMMONCRYPTO=OFF -DENABLE_GNUTLS=OFF -DENABLE_MBEDTLS=OFF
  -DENABLE_OPENSSL=OFF -DENABLE_WINDOWS_CRYPTO=OFF -DENABLE_BZIP2=OFF -DENABLE_LZMA=OFF
  -DENABLE_ZSTD=OFF -DBUILD_TOOLS=OFF -DBUILD_REGRESS=OFF -DBUILD_OSSFUZZ=OFF -DBUILD_EXAMPLES=OFF
  -DBUILD_DOC=OFF DEPENDS zlib)
# Without awk it takes its stock configuration, where it would run the compiler without its arguments.
library(libpng -DPNG_SHARED=OFF -DPNG_FRAMEWORK=OFF -DPNG_TESTS=OFF -DPNG_TOOLS=OFF -DAWK=OFF
  DEPENDS zlib)
library(libjpeg-turbo -DENABLE_SHARED=OFF -DWITH_TURBOJPEG=OFF -DWITH_TOOLS=OFF -DWITH_TESTS=OFF)
library(libwebp -DWEBP_BUILD_ANIM_UTILS=OFF -DWEBP_BUILD_CWEBP=OFF -DWEBP_BUILD_DWEBP=OFF
  -DWEBP_BUILD_GIF2WEBP=OFF -DWEBP_BUILD_IMG2WEBP=OFF -DWEBP_BUILD_VWEBP=OFF
  -DWEBP_BUILD_WEBPINFO=OFF -DWEBP_BUILD_LIBWEBPMUX=OFF -DWEBP_BUILD_WEBPMUX=OFF
  -DWEBP_BUILD_EXTRAS=OFF -DWEBP_USE_THREAD=OFF)
library(libtiff -Dtiff-tools=OFF -Dtiff-tests=OFF -Dtiff-contrib=OFF -Dtiff-docs=OFF -Dtiff-cxx=OFF
  -Dtiff-opengl=OFF DEPENDS zlib zstd xz libjpeg-turbo libwebp)
library(highway -DHWY_ENABLE_CONTRIB=OFF -DHWY_ENABLE_EXAMPLES=OFF -DHWY_ENABLE_TESTS=OFF
  PATCH_COMMAND ${CMAKE_COMMAND} -P ${PROJECT_SOURCE_DIR}/PatchHighway.cmake
  INSTALL_COMMAND ${CMAKE_COMMAND} --install .
  # Of its contributions we need only a header, and the others are slow to compile.
  COMMAND ${CMAKE_COMMAND} -E copy_directory <SOURCE_DIR>/hwy/contrib/math
          ${prefix}/include/hwy/contrib/math)
library(eigen -DEIGEN_BUILD_BLAS=OFF -DEIGEN_BUILD_LAPACK=OFF -DEIGEN_BUILD_DOC=OFF
  -DEIGEN_BUILD_DEMOS=OFF -DEIGEN_BUILD_TESTING=OFF)
library(cli11 -DCLI11_BUILD_TESTS=OFF -DCLI11_BUILD_EXAMPLES=OFF -DCLI11_BUILD_DOCS=OFF
  -DCLI11_PRECOMPILED=ON)
library(spdlog -DSPDLOG_USE_STD_FORMAT=ON -DSPDLOG_BUILD_EXAMPLE=OFF
  -DSPDLOG_WCHAR_CONSOLE=${WIN32} -DSPDLOG_WCHAR_SUPPORT=${WIN32})
library(nlohmann_json -DJSON_BuildTests=OFF)
library(googletest -DBUILD_GMOCK=OFF "-DCMAKE_CXX_FLAGS_RELEASE=-O0")
library(xxhash CONFIGURE_COMMAND ${CMAKE_COMMAND} -E make_directory ${prefix}/include
  BUILD_COMMAND ${CMAKE_COMMAND} -E true
  INSTALL_COMMAND ${CMAKE_COMMAND} -E copy <SOURCE_DIR>/xxhash.h ${prefix}/include)
