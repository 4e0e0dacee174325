# The CMakeLists.txt of onnx. Its own needs Python, and protobuf's own CMake files.
cmake_minimum_required(VERSION 3.25)
project(onnx LANGUAGES CXX)
find_package(Protobuf CONFIG REQUIRED)

if(WIN32)
  # Only MSVC takes these two lines, which serve a check of external data that we never call.
  file(READ onnx/common/scoped_resource.h text)
  string(REPLACE "using ScopedHandle = ScopedResource<INVALID_HANDLE_VALUE, close_handle>;"
    "struct CloseIt { void operator()(HANDLE h) const { close_handle(h); } };
     using ScopedHandle = std::unique_ptr<void, CloseIt>;" text "${text}")
  file(WRITE ${PROJECT_SOURCE_DIR}/onnx/common/scoped_resource.h "#include <memory>\n${text}")
  file(READ onnx/checker.cc text)
  string(REPLACE "<Windows.h>" "<windows.h>" text "${text}")
  file(WRITE ${PROJECT_SOURCE_DIR}/onnx/checker.cc "${text}")
endif()

foreach(name onnx-ml onnx-operators-ml onnx-data)
  # The reader needs reflection, which the lite runtime lacks.
  file(READ onnx/${name}.proto text)
  string(REPLACE "option optimize_for = LITE_RUNTIME;" "" text "${text}")
  file(WRITE ${PROJECT_BINARY_DIR}/onnx/${name}.proto "${text}")
  list(APPEND protos onnx/${name}.proto)
  list(APPEND messages ${PROJECT_BINARY_DIR}/onnx/${name}.pb.cc)
endforeach()
execute_process(COMMAND ${PROTOC} --cpp_out=. ${protos} WORKING_DIRECTORY ${PROJECT_BINARY_DIR}
                COMMAND_ERROR_IS_FATAL ANY)

add_library(onnx_proto STATIC ${messages})
target_compile_definitions(onnx_proto PUBLIC ONNX_NAMESPACE=onnx ONNX_ML=1)
target_include_directories(onnx_proto PUBLIC
  "$<BUILD_INTERFACE:${PROJECT_SOURCE_DIR};${PROJECT_BINARY_DIR}>" $<INSTALL_INTERFACE:include>)
target_link_libraries(onnx_proto PUBLIC protobuf::libprotobuf)
target_compile_options(onnx_proto PRIVATE -Os -w)

file(GLOB_RECURSE sources onnx/*.cc)
list(FILTER sources EXCLUDE REGEX "/onnx/(test/|cpp2py)")
add_library(onnx STATIC ${sources})
target_link_libraries(onnx PUBLIC onnx_proto)
target_compile_definitions(onnx PRIVATE __ONNX_NO_DOC_STRINGS)
target_compile_options(onnx PRIVATE -Os -w)
target_precompile_headers(onnx PRIVATE onnx/defs/function.h)

install(DIRECTORY onnx ${PROJECT_BINARY_DIR}/onnx DESTINATION include FILES_MATCHING PATTERN *.h)
install(TARGETS onnx onnx_proto EXPORT onnx)
install(EXPORT onnx NAMESPACE ONNX:: FILE ONNXConfig.cmake DESTINATION lib/cmake/ONNX)
