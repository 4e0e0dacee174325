# add_layer(NAME [LIBRARY...]) makes src/NAME a static library on top of the layer added before it.
# A layer that needs more than its sources says so in src/NAME/layer.cmake.
function(add_layer name)
  file(GLOB sources CONFIGURE_DEPENDS src/${name}/*.cpp)
  set(target onnxquant_${name})
  list(APPEND ONNXQUANT_LAYERS ${name})
  set(ONNXQUANT_LAYERS ${ONNXQUANT_LAYERS} PARENT_SCOPE)
  set(previous_layer ${target} PARENT_SCOPE)
  add_library(${target} STATIC ${sources})
  target_include_directories(${target} PUBLIC ${PROJECT_SOURCE_DIR}/include)
  target_link_libraries(${target} PUBLIC ${previous_layer} PRIVATE ${ARGN})
  if(ONNXQUANT_STATIC)
    # The everyday build has ccache instead, and shows a missing include.
    if(previous_layer)
      target_precompile_headers(${target} REUSE_FROM onnxquant_system)
    else()
      target_precompile_headers(${target} PRIVATE <algorithm> <array> <cmath> <functional> <map>
        <memory> <mutex> <numeric> <optional> <ranges> <set> <span> <string> <unordered_map>
        <variant> <vector>)
    endif()
  endif()
  file(GLOB extra CONFIGURE_DEPENDS src/${name}/layer.cmake)
  if(extra)
    include(${extra})
  endif()
endfunction()

# link_layers(EXECUTABLE TOP) links the layers up to TOP.
function(link_layers executable top)
  target_link_libraries(${executable} PRIVATE onnxquant_${top})
  # Nothing refers to an operator family's file: it registers itself.
  list(FIND ONNXQUANT_LAYERS ${top} height)
  list(FIND ONNXQUANT_LAYERS ops height_of_ops)
  if(height GREATER_EQUAL height_of_ops)
    target_sources(${executable} PRIVATE $<TARGET_OBJECTS:onnxquant_ops>)
  endif()
endfunction()
