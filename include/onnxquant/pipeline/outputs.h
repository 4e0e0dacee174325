// Internal header: not installed, and free to change.
#pragma once

#include <cstdint>
#include <map>
#include <string>
#include <string_view>
#include <utility>

#include "onnxquant/io/model_file.h"
#include "onnxquant/support/staged_files.h"

namespace onnxquant {

enum class FileKind { kModel, kExternalData, kStatistics, kReport, kCosts, kArrays, kText, kOther };

/// Everything that one command writes, and the rule that no file of the user's is lost. An output
/// lands on nothing that the command reads, on no other output and on no file of another kind, and
/// none appears before all are whole.
class Outputs {
 public:
  /// Names a file that the command reads, before or after the claims.
  void protect(const std::string& input);
  void protect(const Model& input);

  /// Fails now, before long work, if `path` breaks the rule or cannot be written.
  void claim(const std::string& path, FileKind kind);
  /// The same for a model that is made from `input`, and for its external data.
  void claim_model(const std::string& path, const Model& input, const SaveOptions& options);

  /// For a claimed path. Safe from several threads at once.
  void write(const std::string& path, FunctionRef<void(AtomicFile&)> contents);
  void write(const std::string& path, std::string_view bytes);
  /// Returns the size of the model's files.
  uint64_t write_model(const Model& model, const std::string& path, const SaveOptions& options);

  bool empty() const { return claims_.empty(); }
  /// What was written appears, and stays only if `announce` succeeds.
  void commit(FunctionRef<void()> announce) { files_.commit(announce); }

 private:
  void claim_external_data(const std::string& model_path);
  void reserve(const std::string& path, FileKind kind);

  /// By identity.
  std::map<std::string, std::string> inputs_;
  /// By place, since an output need not exist yet.
  std::map<std::string, std::pair<std::string, FileKind>> claims_;
  StagedFiles files_;
};

}  // namespace onnxquant
