// onnx's generated classes. They are slow to compile, so headers only declare them.
#pragma once

// Under a sanitizer, protobuf's headers add members and checks that a prebuilt libonnx lacks.
#if __has_include(<absl/base/config.h>)
#include <absl/base/config.h>
#undef ABSL_HAVE_ADDRESS_SANITIZER
#undef ABSL_HAVE_THREAD_SANITIZER
#endif

#include <onnx/onnx_pb.h>
// After that header, which defines ONNX_API.
#include <onnx/onnx-data.pb.h>

namespace onnxquant {
namespace proto = ONNX_NAMESPACE;
}
