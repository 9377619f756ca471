#include "core/aten/fallback/complex.h"

#include <ATen/core/Tensor.h>
#include <ATen/ops/imag.h>
#include <ATen/ops/real.h>

namespace cardless::aten {

bool RunOnParts(const c10::FunctionSchema& schema, torch::jit::Stack& stack) {
  if (schema.name() != "aten::abs" || schema.is_mutable()) return false;
  const at::Tensor value = stack.back().toTensor();
  if (!value.is_complex()) return false;
  stack.back() = at::real(value).hypot(at::imag(value));
  return true;
}

}  // namespace cardless::aten
