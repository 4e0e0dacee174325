// Takes large tensors past protobuf's classes, which copy each one into a string. `dynamic` peaks
// at 0.52 GB on a file of 0.54 GB (32 MatMuls), and at 1.62 GB if libprotobuf parses the weights
// too. Everything else is parsed and serialized by libprotobuf.
#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <unordered_map>
#include <vector>

#include "onnxquant/support/error.h"
#include "onnxquant/support/function_ref.h"

namespace google::protobuf {
class Message;
}

namespace onnxquant {

using Proto = google::protobuf::Message;

/// A smaller one is copied.
constexpr size_t kSmallestMappedTensor = 16 << 10;

/// Bytes that are not a protobuf message.
class WireError : public Error {
 public:
  using Error::Error;
};

/// Merges the bytes into the message.
void parse(std::string_view bytes, Proto& message);
/// The same, except for the large fields that `take` accepts. It gets each one's number and
/// contents, after all before it has been merged.
void parse_except(std::string_view bytes, Proto& message,
                  FunctionRef<bool(int, std::string_view)> take);

/// The bytes of each TensorProto that was left empty.
using UnparsedTensors = std::unordered_map<const Proto*, std::string_view>;
/// Parses all but the large tensors, at any depth.
UnparsedTensors parse_around_tensors(std::string_view bytes, Proto& message);

/// Bytes to be written. Messages that follow each other merge, so one can be put together from
/// parts, of which the large ones are referred to rather than copied.
class Message {
 public:
  Message() = default;
  explicit Message(const Proto& fields) { append(fields); }

  /// These append what they are given, with no tag. A view must outlive the message.
  void append(const Proto& fields);
  void append(std::string_view bytes);
  void append_view(std::string_view bytes);
  /// These append the field with that number.
  void add_view(int number, std::string_view bytes);
  void add_message(int number, const Message& message);

  uint64_t size() const { return size_; }
  void write(FunctionRef<void(std::string_view)> sink) const;

 private:
  struct View {
    /// How much of copied_ comes before it.
    size_t position;
    std::string_view bytes;
  };

  void append_header(int number, uint64_t length);

  std::string copied_;
  std::vector<View> views_;
  uint64_t size_ = 0;
};

}  // namespace onnxquant
