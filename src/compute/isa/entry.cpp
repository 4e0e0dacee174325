#include "parts.h"

/// The only symbol that a build for one instruction set exports.
extern "C" void ONNXQUANT_ISA_ENTRY(onnxquant::compute::Kernels& table) {
  add_matrix_kernels(table);
  add_stencil_kernels(table);
  add_winograd_kernels(table);
  add_vector_kernels(table);
}
