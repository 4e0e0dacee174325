# Highway compiles each of these once for each instruction set, and picks one when the program runs.
file(GLOB isa_sources CONFIGURE_DEPENDS src/compute/isa/*.cpp)
target_sources(${target} PRIVATE ${isa_sources})
target_include_directories(${target} PRIVATE src/compute)

# Its other targets add nothing for floats, or have vectors of no fixed size (SVE, RVV).
target_compile_definitions(${target} PRIVATE
  "HWY_DISABLED_TARGETS=~(HWY_SSE2|HWY_AVX2|HWY_AVX3|HWY_NEON_WITHOUT_AES|HWY_EMU128)")
set_property(SOURCE ${isa_sources} PROPERTY COMPILE_OPTIONS
  -fno-trapping-math $<IF:$<BOOL:${ONNXQUANT_SANITIZE}>,-O1,-O3>)
set_property(SOURCE src/compute/cholesky.cpp PROPERTY COMPILE_OPTIONS -O3)
