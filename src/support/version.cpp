#include "onnxquant/support/version.h"

namespace onnxquant {

std::string_view version() { return ONNXQUANT_VERSION; }

}  // namespace onnxquant
