set(CMAKE_SYSTEM_NAME Darwin)
set(CMAKE_SYSTEM_PROCESSOR arm64)
set(zig_target aarch64-macos.13.0)
include(${CMAKE_CURRENT_LIST_DIR}/Zig.cmake)
# macOS's <math.h> takes a part of <float.h>, after which libc++'s gives nothing. So all of it comes
# first, with the INFINITY that it leaves out under a strict standard.
string(APPEND CMAKE_CXX_FLAGS_INIT " -include float.h -U__STRICT_ANSI__")
