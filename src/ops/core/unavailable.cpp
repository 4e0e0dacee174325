#include "onnxquant/ops/unavailable.h"

namespace onnxquant {

const Datum& unavailable() {
  // An empty sequence that is known by its address.
  static const Datum marker = Datum::of_sequence({});
  return marker;
}

bool is_unavailable(const Datum& datum) {
  return datum.is_sequence() && &datum.sequence() == &unavailable().sequence();
}

Datum needed(const Datum& datum) {
  if (is_unavailable(datum)) throw UnavailableInput();
  return datum;
}

}  // namespace onnxquant
