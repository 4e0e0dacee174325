# The toolchain and libraries that tools/dev installs.
name: onnxquant
channels:
  - conda-forge
  - nodefaults
dependencies:
  - gxx=15
  - binutils
  - sysroot_linux-64=2.28
  - cmake=4.4
  - ninja=1.13
  - ccache=4.14
  - clang-tools=22.1
  - clang-22=22.1
  - actionlint=1.7
  - nasm=2.16
  - libonnx=1.22
  - libprotobuf=7.35
  - cli11=2.7
  - spdlog=1.17
  - eigen=5.0
  - libhwy=1.4
  - gtest=1.18
  - nlohmann_json=3.12
  - libjpeg-turbo=3.2
  - libpng=1.6
  - libtiff=4.7
  - libwebp-base=1.6
  - libzip=1.12
  - zlib=1.3
  - xxhash=0.8
  - python=3.12
  - pip
