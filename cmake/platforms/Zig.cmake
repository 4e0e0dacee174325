# zig is Clang with the headers and the C and C++ libraries of every platform. The file that includes
# this one sets `zig_target`. The environment's ZIG is the program, and else it is looked for on PATH.
find_program(ZIG NAMES $ENV{ZIG} zig NO_CMAKE_FIND_ROOT_PATH REQUIRED)
list(APPEND CMAKE_TRY_COMPILE_PLATFORM_VARIABLES ZIG)

set(CMAKE_C_COMPILER ${ZIG} cc -target ${zig_target})
set(CMAKE_CXX_COMPILER ${ZIG} c++ -target ${zig_target})
set(CMAKE_ASM_COMPILER ${CMAKE_C_COMPILER})
set(CMAKE_USER_MAKE_RULES_OVERRIDE ${CMAKE_CURRENT_LIST_DIR}/ZigRules.cmake)
set(CMAKE_LINK_DEPENDS_USE_LINKER OFF)

# Unasked, zig adds debugging information and checks, and builds its libraries anew with both.
foreach(language C CXX)
  set(CMAKE_${language}_FLAGS_INIT
      "-O2 -g0 -fno-sanitize=undefined -ffunction-sections -fdata-sections")
endforeach()
set(CMAKE_EXE_LINKER_FLAGS_INIT -s)
set(CMAKE_TRY_COMPILE_CONFIGURATION Release)

set(CMAKE_FIND_ROOT_PATH_MODE_LIBRARY ONLY)
set(CMAKE_FIND_ROOT_PATH_MODE_INCLUDE ONLY)
set(CMAKE_FIND_ROOT_PATH_MODE_PACKAGE ONLY)
