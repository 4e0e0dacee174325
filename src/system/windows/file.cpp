#include "onnxquant/system/file.h"

#include <algorithm>
#include <vector>

#include "native.h"
#include "onnxquant/system/paths.h"
#include "win32.h"

namespace onnxquant::os {
namespace {

constexpr const char* kHeldOpen = "another program has it open; close it there, and try again";
constexpr DWORD kPauseMilliseconds = 20;

bool may_be_in_use() {
  return GetLastError() == ERROR_SHARING_VIOLATION || GetLastError() == ERROR_ACCESS_DENIED;
}

/// Virus scanners and indexers hold a file for a moment after it is written.
template <class Attempt>
bool with_patience(const Attempt& attempt) {
  constexpr int kAttempts = 100;
  for (int count = 1; !attempt(); ++count) {
    if (count == kAttempts || !may_be_in_use()) return false;
    Sleep(kPauseMilliseconds);
  }
  return true;
}

Handle create_file(const std::string& path, DWORD attributes, void* permissions = nullptr) {
  SECURITY_ATTRIBUTES security{sizeof security, permissions, FALSE};
  Handle file = own(CreateFileW(native_path(path).c_str(), GENERIC_READ | GENERIC_WRITE | DELETE,
                                FILE_SHARE_DELETE, &security, CREATE_NEW, attributes, nullptr));
  check(static_cast<bool>(file));
  return file;
}

/// Unlike FILE_FLAG_DELETE_ON_CLOSE, this can be taken back.
bool set_doomed(const Handle& file, bool is_doomed) {
  FILE_DISPOSITION_INFO disposition{is_doomed};
  return SetFileInformationByHandle(raw(file), FileDispositionInfo, &disposition,
                                    sizeof disposition);
}

/// Returns its attributes.
DWORD require_regular(const Handle& file) {
  BY_HANDLE_FILE_INFORMATION about{};
  if (GetFileType(raw(file)) != FILE_TYPE_DISK) throw Failure("it is not a regular file");
  check(GetFileInformationByHandle(raw(file), &about));
  if (about.dwFileAttributes & FILE_ATTRIBUTE_DIRECTORY) throw Failure("it is a folder");
  return about.dwFileAttributes;
}

void require_replaceable(const std::string& path) {
  const Handle earlier = try_to_open(path, 0);
  if (!earlier) return check(last_failure().is_missing);
  if (require_regular(earlier) & FILE_ATTRIBUTE_READONLY) throw Failure("it is read-only");
  check(with_patience([&] { return static_cast<bool>(try_to_open(path, DELETE)); }));
}

/// Empty if there is no such file.
std::vector<char> permissions_of(const std::string& path) {
  const std::filesystem::path file = native_path(path);
  DWORD size = 0;
  GetFileSecurityW(file.c_str(), DACL_SECURITY_INFORMATION, nullptr, 0, &size);
  std::vector<char> permissions(size);
  if (!GetFileSecurityW(file.c_str(), DACL_SECURITY_INFORMATION, permissions.data(), size, &size)) {
    permissions.clear();
  }
  return permissions;
}

bool move_file(const std::string& from, const std::string& to) {
  const std::filesystem::path source = native_path(from);
  const std::filesystem::path target = native_path(to);
  return with_patience([&] {
    return MoveFileExW(source.c_str(), target.c_str(),
                       MOVEFILE_REPLACE_EXISTING | MOVEFILE_WRITE_THROUGH);
  });
}

}  // namespace

Failure last_failure() {
  const DWORD code = GetLastError();
  switch (code) {
    case ERROR_SHARING_VIOLATION:
    case ERROR_USER_MAPPED_FILE:
      return Failure(kHeldOpen);
    case ERROR_INVALID_NAME:
      return Failure("Windows allows no such name");
    default:
      return Failure(std::error_code(code, std::system_category()));
  }
}

Handle::~Handle() {
  // So that last_failure() still tells of the call that failed.
  const DWORD code = GetLastError();
  if (*this) CloseHandle(raw(*this));
  SetLastError(code);
}

Handle try_to_open(const std::string& path, DWORD access, DWORD share) {
  return own(CreateFileW(native_path(path).c_str(), access, share, nullptr, OPEN_EXISTING,
                         FILE_FLAG_BACKUP_SEMANTICS, nullptr));
}

Handle open_to_read(const std::string& path) {
  Handle file = try_to_open(path, GENERIC_READ);
  check(static_cast<bool>(file));
  require_regular(file);
  return file;
}

void write(const Handle& file, std::string_view bytes) {
  // Network drives refuse larger writes.
  constexpr size_t kMost = size_t{16} << 20;
  while (!bytes.empty()) {
    DWORD written = 0;
    check(WriteFile(raw(file), bytes.data(), std::min(bytes.size(), kMost), &written, nullptr));
    bytes.remove_prefix(written);
  }
}

void sync(const Handle& file) { check(FlushFileBuffers(raw(file))); }

std::string_view map(const Handle& file) {
  LARGE_INTEGER size{};
  check(GetFileSizeEx(raw(file), &size));
  if (size.QuadPart == 0) return {};
  const Handle section = own(CreateFileMappingW(raw(file), nullptr, PAGE_READONLY, 0, 0, nullptr));
  check(static_cast<bool>(section));
  const void* view = MapViewOfFile(raw(section), FILE_MAP_READ, 0, 0, 0);
  check(view != nullptr);
  return {static_cast<const char*>(view), static_cast<size_t>(size.QuadPart)};
}

void unmap(std::string_view mapping) { UnmapViewOfFile(mapping.data()); }

/// On pages that are not locked, this is the documented way out of the working set.
void evict(std::string_view part) { VirtualUnlock(const_cast<char*>(part.data()), part.size()); }

std::string temporary_folder() {
  std::wstring folder(GetTempPathW(0, nullptr), L'\0');
  folder.resize(GetTempPathW(folder.size(), folder.data()));
  return narrow(folder);
}

Handle create_scratch_file(const std::string& path) {
  return create_file(path, FILE_ATTRIBUTE_TEMPORARY | FILE_FLAG_DELETE_ON_CLOSE);
}

Handle create_draft(const std::string& path, const std::string& target) {
  require_replaceable(target);
  std::vector<char> permissions = permissions_of(target);
  Handle draft =
      create_file(path, FILE_ATTRIBUTE_NORMAL, permissions.empty() ? nullptr : permissions.data());
  check(set_doomed(draft, true));
  return draft;
}

void keep_draft(Handle draft, const std::string&) {
  check(set_doomed(draft, false));
  check(CloseHandle(std::bit_cast<HANDLE>(draft.release())));
}

/// Windows cannot exchange two files, so the earlier one first gets a second name.
bool replace_file(const std::string& from, const std::string& to) {
  require_replaceable(to);
  const std::string spare = with_extension(from, ".earlier.partial");
  const bool has_spare =
      CreateHardLinkW(native_path(spare).c_str(), native_path(to).c_str(), nullptr);
  if (move_file(from, to)) return has_spare && move_file(spare, from);
  // We may delete it, so what denies access is a program that has it open or mapped.
  const Failure failure = may_be_in_use() ? Failure(kHeldOpen) : last_failure();
  remove_file(spare);
  throw Failure(failure);
}

size_t most_open_files() { return size_t{1} << 20; }

FileLock::FileLock(std::string path) : path_(std::move(path)) {
  const std::filesystem::path name = native_path(path_);
  // Access is denied for a moment while the last holder's file goes, or for good.
  with_patience([&] {
    for (;; Sleep(kPauseMilliseconds)) {
      file_ = own(CreateFileW(name.c_str(), GENERIC_WRITE | DELETE, 0, nullptr, OPEN_ALWAYS,
                              FILE_FLAG_DELETE_ON_CLOSE, nullptr));
      if (file_ || GetLastError() != ERROR_SHARING_VIOLATION) return static_cast<bool>(file_);
    }
  });
}

FileLock::~FileLock() = default;

}  // namespace onnxquant::os
