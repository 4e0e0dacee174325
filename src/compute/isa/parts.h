#pragma once

#include "kernels.h"

namespace onnxquant::compute {

/// Each file of this folder fills in its part of the table.
void add_matrix_kernels(Kernels& table);
void add_stencil_kernels(Kernels& table);
void add_winograd_kernels(Kernels& table);
void add_vector_kernels(Kernels& table);

}  // namespace onnxquant::compute
