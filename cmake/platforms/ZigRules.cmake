# CMAKE_AR cannot hold a program with an argument, so the rules that use it are replaced.
foreach(language C CXX ASM ASM_NASM)
  set(CMAKE_${language}_CREATE_STATIC_LIBRARY "<CMAKE_COMMAND> -E rm -f <TARGET>"
      "\"${ZIG}\" ar qcs <TARGET> <OBJECTS>")
endforeach()
set(CMAKE_RC_COMPILE_OBJECT "\"${ZIG}\" rc <DEFINES> <INCLUDES> /fo <OBJECT> -- <SOURCE>")
