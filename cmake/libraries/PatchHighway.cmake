# Highway 1.3 asks for a feature that Clang 22 no longer knows, which then ignores all of AVX-512.
file(READ hwy/ops/set_macros-inl.h text)
string(REPLACE "CLANG >= 1800\n#define HWY_TARGET_STR_AVX3_VL512"
  "CLANG >= 1800 && HWY_COMPILER_CLANG < 2200\n#define HWY_TARGET_STR_AVX3_VL512" text "${text}")
file(WRITE hwy/ops/set_macros-inl.h "${text}")
