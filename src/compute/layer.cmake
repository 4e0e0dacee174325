# src/compute/isa is compiled once for each instruction set. The linker would merge the inline
# functions of these builds, and baseline code would then call AVX code. So each build is first
# linked into one object, in which every symbol but its entry point is local.
file(GLOB isa_sources CONFIGURE_DEPENDS src/compute/isa/*.cpp)

function(add_isa isa)
  set(objects onnxquant_isa_${isa})
  set(entry onnxquant_kernels_${isa})
  add_library(${objects} OBJECT ${isa_sources})
  target_include_directories(${objects} PRIVATE include src/compute)
  target_link_libraries(${objects} PRIVATE Eigen3::Eigen)
  target_compile_definitions(${objects} PRIVATE ONNXQUANT_ISA_ENTRY=${entry} EIGEN_FAST_MATH=0)
  # Only the multiply-adds that the source asks for are fused, so every path rounds alike.
  target_compile_options(${objects} PRIVATE ${ARGN} -ffp-contract=off -fno-trapping-math
    -Wno-ignored-attributes $<$<CXX_COMPILER_ID:GNU>:-Wno-uninitialized>
    $<IF:$<BOOL:${ONNXQUANT_SANITIZE}>,-O1,-O3>)
  if(NOT isa STREQUAL "avx512" AND has_x86_builds)
    # clang-tidy checks a file once for each of its compile commands.
    set_property(TARGET ${objects} PROPERTY EXPORT_COMPILE_COMMANDS OFF)
  endif()

  set(sealed ${PROJECT_BINARY_DIR}/kernels_${isa}.o)
  add_custom_command(OUTPUT ${sealed}
    COMMAND ${CMAKE_LINKER} -r --force-group-allocation -o ${sealed} $<TARGET_OBJECTS:${objects}>
    COMMAND ${CMAKE_OBJCOPY} --keep-global-symbol=${entry} ${sealed}
    DEPENDS ${objects} $<TARGET_OBJECTS:${objects}>
    COMMAND_EXPAND_LISTS VERBATIM)
  target_sources(${target} PRIVATE ${sealed})
endfunction()

string(REGEX MATCH "x86_64|AMD64" has_x86_builds ${CMAKE_SYSTEM_PROCESSOR})
add_isa(baseline)
if(has_x86_builds)
  add_isa(avx2 -mavx2 -mfma -mtune=generic)
  add_isa(avx512 -mavx512f -mavx512dq -mavx512bw -mavx512vl -mfma -mtune=generic)
endif()
