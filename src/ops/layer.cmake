# The standard families stand here, their helpers in core/, and other domains' operators in contrib/.
file(GLOB part_sources CONFIGURE_DEPENDS src/ops/*/*.cpp)
target_sources(${target} PRIVATE ${part_sources})
target_include_directories(${target} PRIVATE src/ops)
