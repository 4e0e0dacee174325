set_property(SOURCE src/support/version.cpp
  PROPERTY COMPILE_DEFINITIONS ONNXQUANT_VERSION="${PROJECT_VERSION}")
target_include_directories(${target} SYSTEM PRIVATE ${XXHASH_INCLUDE_DIR})
