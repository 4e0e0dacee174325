#pragma once

#define NOMINMAX 1
#define WIN32_LEAN_AND_MEAN 1
#include <windows.h>

#include <bit>
#include <string>
#include <string_view>

#include "onnxquant/system/failure.h"
#include "onnxquant/system/file.h"

namespace onnxquant::os {

/// Both put U+FFFD for what is not valid.
std::wstring widen(std::string_view text);
std::string narrow(std::wstring_view text);

inline HANDLE raw(const Handle& handle) { return std::bit_cast<HANDLE>(handle.get()); }

/// A call that fails gives either null or INVALID_HANDLE_VALUE, which is Handle::kNone.
inline Handle own(HANDLE handle) {
  return handle ? Handle(std::bit_cast<intptr_t>(handle)) : Handle();
}

inline void check(bool succeeded) {
  if (!succeeded) throw last_failure();
}

constexpr DWORD kShareAll = FILE_SHARE_READ | FILE_SHARE_WRITE | FILE_SHARE_DELETE;

/// A file or a folder. No handle if it fails.
Handle try_to_open(const std::string& path, DWORD access, DWORD share = kShareAll);

}  // namespace onnxquant::os
