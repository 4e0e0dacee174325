// Protobuf's wire format, without its classes: they would copy every weight into a string.
#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

#include "onnxquant/support/error.h"
#include "onnxquant/support/function_ref.h"

namespace onnxquant {

/// Bytes that are not a protobuf message.
class WireError : public Error {
 public:
  using Error::Error;
};

/// One field of an encoded message. It points into the message's bytes.
struct Field {
  enum Encoding { kVarint = 0, kFixed64 = 1, kDelimited = 2, kFixed32 = 5 };

  /// These throw if the field is encoded as something else.
  int64_t integer() const;
  std::string_view bytes() const;
  /// The elements of a repeated field, whether or not it is packed.
  void for_each_integer(FunctionRef<void(int64_t)> visit) const;
  void append_to(std::vector<int64_t>& integers) const;
  void append_to(std::vector<float>& floats) const;

  int number = 0;
  Encoding encoding = kVarint;
  std::string_view payload;
  /// With its tag and length, ready to be written again.
  std::string_view record;
};

void for_each_field(std::string_view message, FunctionRef<void(const Field&)> visit);

/// Bytes to be written. Large parts are referred to rather than copied.
class Message {
 public:
  void add_integer(int number, int64_t value);
  void add_float(int number, float value);
  void add_bytes(int number, std::string_view bytes);
  /// The bytes must outlive the message.
  void add_view(int number, std::string_view bytes);
  void add_message(int number, const Message& message);
  /// These append bytes as they are, with no tag.
  void append(std::string_view bytes);
  void append_view(std::string_view bytes);

  uint64_t size() const { return size_; }
  void write(FunctionRef<void(std::string_view)> sink) const;
  std::string to_string() const;

 private:
  struct View {
    /// How much of copied_ comes before it.
    size_t position;
    std::string_view bytes;
  };

  void append_varint(uint64_t value);
  void append_header(int number, uint64_t length);

  std::string copied_;
  std::vector<View> views_;
  uint64_t size_ = 0;
};

}  // namespace onnxquant
