# The libraries that a release links in. source(NAME VERSION SHA256 URL... LICENCES FILE...) pins one.
#
# Debian's pool keeps a maker's archive for as long as a release of Debian uses it, and its snapshots
# keep it for ever, under its SHA-1.
set(debian https://deb.debian.org/debian/pool/main)
set(snapshot https://snapshot.debian.org/file)
set(pypi https://files.pythonhosted.org/packages)

source(onnx 1.22.0 ef40c0aaf0b643857ea9306fc7eddce17eaf9fb0407e4801f1fc5758443a38e0
  ${pypi}/04/19/8ea73a64b368b75fe339771a20a02bc61ea1f551484c9e3d9d0bfbd0450f/onnx-1.22.0.tar.gz
  LICENCES LICENSE)
# Google's archive of grpcio-tools holds protobuf with the release of abseil that it is tested with.
source(protobuf 7.35.1 7f906d4faa0e2063a9e7fa08fc7d16c35b756a23474fd735fe14641d0332684f
  ${pypi}/dc/16/183447d7e2155641c41a22dab58dbe5fed5d593ae0a4e60059376a47193d/grpcio_tools-1.86.1.tar.gz
  LICENCES LICENSE NOTICES)
source(zlib 1.3.2 7b6903eb019983987b7112eccf90f1703f1c6c0e0cede36564bf611d19ca579d
  ${debian}/z/zlib/zlib_1.3.dfsg+really1.3.2.orig.tar.gz
  ${snapshot}/4db0dac92273fb295e6064d9be076e124f6c71bd LICENCES LICENSE)
source(zstd 1.5.7 0c092ef267edce57ba7f3f2645c861f72eaf5e76273c6c3632869423464b90a5
  ${debian}/libz/libzstd/libzstd_1.5.7+dfsg.orig.tar.xz
  ${snapshot}/232037627d9d8bd80033e4316bdb62f737c9968f LICENCES LICENSE)
source(xz 5.8.1 0b54f79df85912504de0b14aec7971e3f964491af1812d83447005807513cd9e
  ${debian}/x/xz-utils/xz-utils_5.8.1.orig.tar.xz
  ${snapshot}/c29df8058b6279bfab2744f3e79b2940229207a3 LICENCES COPYING.0BSD)
source(libzip 1.11.4 8a247f57d1e3e6f6d11413b12a6f28a9d388de110adc0ec608d893180ed7097b
  ${debian}/libz/libzip/libzip_1.11.4.orig.tar.xz
  ${snapshot}/2ce83c5e096b4bc87245303e6b6e09d5ec7ecac3 LICENCES LICENSE)
source(libpng 1.6.58 a9d4df463d36a6e5f9c29bd6f4967312d17e996c1854f3511f833924eb1993cf
  ${debian}/libp/libpng1.6/libpng1.6_1.6.58.orig.tar.gz
  ${snapshot}/f5a36371029ba4ec1bae7dd02f30b131356facfd LICENCES LICENSE)
source(libjpeg-turbo 3.1.3 3a13a5ba767dc8264bc40b185e41368a80d5d5f945944d1dbaa4b2fb0099f4e5
  ${debian}/libj/libjpeg-turbo/libjpeg-turbo_3.1.3.orig.tar.gz
  ${snapshot}/b728173b706cb23f7f79148c16beb6c79d04eada LICENCES LICENSE.md README.ijg)
source(libwebp 1.6.0 e4ab7009bf0629fd11982d4c2aa83964cf244cffba7347ecd39019a9e38c4564
  ${debian}/libw/libwebp/libwebp_1.6.0.orig.tar.gz
  ${snapshot}/c65babfd749817e6d0f8233d653f8a85e4220b48 LICENCES COPYING PATENTS)
source(libtiff 4.7.2 c5086d8f7c5ba51ca98241f24a8bd1cb66218c399077aeccbf6a236cf3152acc
  ${debian}/t/tiff/tiff_4.7.2.orig.tar.bz2
  ${snapshot}/9f8282e8c7a411d6b9acb0b9e24c453ae157b522 LICENCES LICENSE.md)
source(highway 1.3.0 07b3c1ba2c1096878a85a31a5b9b3757427af963b1141ca904db2f9f4afe0bc2
  ${debian}/h/highway/highway_1.3.0.orig.tar.gz
  ${snapshot}/90f973e0d573a8ac0548420140cdd182097d6993 LICENCES LICENSE)
source(eigen 5.0.1 197d404a98cb1f99925c4e2cbda278881b167ee2e6437ed97cffb5f9d4952e75
  ${debian}/e/eigen3/eigen3_5.0.1.orig.tar.bz2
  ${snapshot}/09ee758f630a92233e134507b835022b7113bfbd LICENCES COPYING.MPL2 COPYING.BSD COPYING.APACHE)
source(cli11 2.6.1 fafd59a9fd365cbc22ae68e98d5bf51847c97229f9a7c9870f45ace2111b9dab
  ${debian}/c/cli11/cli11_2.6.1+ds.orig.tar.xz
  ${snapshot}/95291ffe1fc10d6b0e9121a531bce1b11ecb7b6b LICENCES LICENSE)
source(spdlog 1.15.3 f41541b61f6b3a78afeb2b355596a75fdb267e8caa2dba3906459fbde5e081dc
  ${debian}/s/spdlog/spdlog_1.15.3+ds.orig.tar.xz
  ${snapshot}/9d13849d3163adae3781ab4bda0b7f5d9733c827 LICENCES LICENSE)
source(nlohmann_json 3.11.3 0d8ef5af7f9794e3263480193c491549b2ba6cc74bb018906202ada498a79406
  ${debian}/n/nlohmann-json3/nlohmann-json3_3.11.3.orig.tar.gz
  ${snapshot}/2074caa675f8097d9b03c0f4976ffc3410170937 LICENCES LICENSE.MIT)
source(xxhash 0.8.3 aae608dfe8213dfd05d909a57718ef82f30722c392344583d3f39050c7f29a80
  ${debian}/x/xxhash/xxhash_0.8.3.orig.tar.gz
  ${snapshot}/6caf7421bbcb2be76006f31ab514d484a8d8b628 LICENCES LICENSE)
source(googletest 1.18.0 b9cf3c3d06dbae3eeca671e2a3ea33f3749e23eaa1389cd92c9d0a575e146128
  ${debian}/g/googletest/googletest_1.18.0.orig.tar.gz
  ${snapshot}/21b092b3fb2ddbd838e0f4ee30496cf4bef43b99)
