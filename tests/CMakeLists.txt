find_package(GTest CONFIG REQUIRED)
include(GoogleTest)

# One executable for each layer: tests/ir/*.cpp becomes ir_tests.
foreach(layer IN LISTS ONNXQUANT_LAYERS)
  file(GLOB sources CONFIGURE_DEPENDS ${layer}/*.cpp)
  if(sources)
    add_executable(${layer}_tests ${sources})
    link_layers(${layer}_tests ${layer})
    target_link_libraries(${layer}_tests PRIVATE GTest::gtest_main)
    target_include_directories(${layer}_tests PRIVATE . ${PROJECT_SOURCE_DIR}/src/${layer})
    target_compile_options(${layer}_tests PRIVATE -O0)
    gtest_discover_tests(${layer}_tests DISCOVERY_MODE PRE_TEST DISCOVERY_TIMEOUT 60)
  endif()
endforeach()

target_include_directories(support_tests PRIVATE ${PROJECT_SOURCE_DIR}/src/system)

if(NOT ONNXQUANT_STATIC)
  add_subdirectory(fuzz)
endif()
