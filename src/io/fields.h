// The field numbers of onnx.proto and onnx-data.proto, which never change.
#pragma once

// clang-format off
namespace onnxquant::fields {

namespace model {
enum { kIrVersion = 1, kGraph = 7, kOpset = 8, kTrainingInfo = 20, kFunction = 25 };
}
namespace opset {
enum { kDomain = 1, kVersion = 2 };
}
namespace entry {
enum { kKey = 1, kValue = 2 };
}
namespace graph {
enum { kNode = 1, kName = 2, kInitializer = 5, kInput = 11, kOutput = 12, kValueInfo = 13,
       kSparseInitializer = 15 };
}
namespace function {
enum { kName = 1, kInput = 4, kOutput = 5, kNode = 7, kOpset = 9, kDomain = 10,
       kDefaultAttribute = 11, kOverload = 13 };
}
namespace node {
enum { kInput = 1, kOutput = 2, kName = 3, kOpType = 4, kAttribute = 5, kDomain = 7, kOverload = 8,
       kMetadata = 9 };
}
namespace attribute {
enum { kName = 1, kFloat = 2, kInt = 3, kString = 4, kTensor = 5, kGraph = 6, kFloats = 7,
       kInts = 8, kStrings = 9, kTensors = 10, kGraphs = 11, kType = 20, kReference = 21,
       kSparseTensor = 22 };
/// For kFloat to kGraphs, the value of kType is the number of the field that is set, less this.
constexpr int kTypeOffset = 1;
constexpr int kSparseTensorType = 11;
}
namespace tensor {
enum { kDims = 1, kDataType = 2, kFloatData = 4, kInt32Data = 5, kStringData = 6, kInt64Data = 7,
       kName = 8, kRawData = 9, kDoubleData = 10, kUint64Data = 11, kExternalData = 13,
       kDataLocation = 14 };
}
namespace sparse_tensor {
enum { kValues = 1, kIndices = 2, kDims = 3 };
}
namespace value_info {
enum { kName = 1, kType = 2 };
}
namespace type {
enum { kTensor = 1, kSequence = 4, kOptional = 9 };
/// Inside each of those.
enum { kElement = 1, kShape = 2 };
}
namespace shape {
enum { kDim = 1 };
/// Inside a dim.
enum { kSize = 1, kName = 2 };
}
/// SequenceProto and OptionalProto.
namespace container {
enum { kName = 1, kTensor = 3, kSequence = 5 };
}

}  // namespace onnxquant::fields
// clang-format on
