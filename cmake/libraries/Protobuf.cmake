# The CMakeLists.txt of protobuf and abseil, as grpcio-tools' archive has them.
cmake_minimum_required(VERSION 3.25)
project(protobuf LANGUAGES C CXX)

set(protobuf third_party/protobuf/src)
set(roots ${protobuf} third_party/abseil-cpp third_party/protobuf/third_party/utf8_range)

# The archive has no licence files, but these two hold their texts.
file(READ ${protobuf}/google/protobuf/any.proto text)
string(REGEX MATCH "^(//[^\n]*\n)+" text "${text}")
file(WRITE ${PROJECT_SOURCE_DIR}/LICENSE "${text}")
configure_file(${protobuf}/google/protobuf/compiler/notices.h ${PROJECT_SOURCE_DIR}/NOTICES COPYONLY)

# The archive's own list of what protoc needs.
file(READ protoc_lib_deps.py listing)
string(REGEX MATCHALL "third_party/[a-z0-9_/.-]+\\.cc?'" sources "${listing}")
list(TRANSFORM sources REPLACE "'" "")
list(FILTER sources EXCLUDE REGEX "/compiler/|/upb|_win\\.cc")
if(WIN32)
  list(APPEND sources third_party/abseil-cpp/absl/time/internal/cctz/src/time_zone_name_win.cc)
elseif(APPLE)
  # It would ask CoreFoundation for the time zone of its log, and zig has no frameworks.
  set(lookup ${PROJECT_SOURCE_DIR}/third_party/abseil-cpp/absl/time/internal/cctz/src/time_zone_lookup.cc)
  file(READ ${lookup} text)
  string(REPLACE "defined(__APPLE__)" "0" text "${text}")
  file(WRITE ${lookup} "${text}")
endif()

add_library(libprotobuf STATIC ${sources})
target_include_directories(libprotobuf INTERFACE $<INSTALL_INTERFACE:include>)
foreach(root ${roots})
  target_include_directories(libprotobuf PUBLIC $<BUILD_INTERFACE:${PROJECT_SOURCE_DIR}/${root}>)
  install(DIRECTORY ${root}/ DESTINATION include FILES_MATCHING REGEX "\\.(h|inc)$")
endforeach()
# Weights are not parsed by it, so its size matters more than its speed.
target_compile_options(libprotobuf PRIVATE -Os -w)
# Reading the standard headers is most of the work for most of its files.
foreach(header algorithm atomic chrono cmath functional map memory mutex sstream vector)
  target_precompile_headers(libprotobuf PRIVATE "$<$<COMPILE_LANGUAGE:CXX>:<${header}$<ANGLE-R>>")
endforeach()
if(WIN32)
  target_compile_definitions(libprotobuf PRIVATE NOMINMAX WIN32_LEAN_AND_MEAN)
  target_link_libraries(libprotobuf PUBLIC dbghelp)
endif()
install(TARGETS libprotobuf EXPORT protobuf)
install(EXPORT protobuf NAMESPACE protobuf:: FILE ProtobufConfig.cmake DESTINATION lib/cmake/Protobuf)

if(WITH_PROTOC)
  set(compiler ${protobuf}/google/protobuf/compiler)
  file(GLOB_RECURSE generator ${compiler}/cpp/*.cc)
  list(FILTER generator EXCLUDE REGEX "(test[a-z_]*|main|/tools/.*)\\.cc$")
  foreach(name code_generator code_generator_lite command_line_interface importer parser plugin.pb
               plugin retention subprocess versions zip_writer)
    list(APPEND generator ${compiler}/${name}.cc)
  endforeach()
  file(CONFIGURE OUTPUT main.cc CONTENT [[
#include <google/protobuf/compiler/command_line_interface.h>
#include <google/protobuf/compiler/cpp/generator.h>
int main(int argc, char** argv) {
  google::protobuf::compiler::cpp::CppGenerator generator;
  google::protobuf::compiler::CommandLineInterface program;
  program.RegisterGenerator("--cpp_out", &generator, "");
  return program.Run(argc, argv);
}
]])
  add_executable(protoc ${PROJECT_BINARY_DIR}/main.cc ${generator})
  target_link_libraries(protoc PRIVATE libprotobuf)
  target_compile_options(protoc PRIVATE -O0 -w)
  install(TARGETS protoc)
endif()
