// The steps that turn hidden states into the queries and the cache entries of
// DeepSeek's multi-head latent attention. Every tensor has one row per token.

#ifndef CARDLESS_OPS_ASCEND_LATENT_PROJECTIONS_H_
#define CARDLESS_OPS_ASCEND_LATENT_PROJECTIONS_H_

#include <cstdint>

#include "core/plugin/contraction.h"
#include "ops/ascend/normalization/rms.h"
#include "ops/ascend/quantization/dynamic.h"

namespace cardless {
inline namespace CARDLESS_ISA {

// A matrix of floats, or one of int8 that may have a scale for each row.
struct Activations {
  Tensor values;
  Tensor scales;
};

// Checks a tensor of `count` numbers, and returns it as an fp32 vector.
inline Tensor Factors(Call call, const char* name, Tensor tensor,
                      int64_t count) {
  Require(call, name, tensor, "for this quantization");
  AcceptDtypes(call, name, tensor, kNumbers);
  call.Check(tensor.numel() == count, "`", name, "` has the shape ",
             tensor.sizes(), ", but needs ", count, " elements");
  return call.Flatten(AsFloat32(call, tensor));
}

// Multiplies `x` by `weight`, which is [K, N] or [strips of K, width, N]. An
// int8 product is summed with `bias`, and then dequantized to fp32.
inline Tensor Project(Call call, const Activations& x, Tensor weight,
                      Tensor weight_scales, Tensor bias = {}) {
  const bool is_quantized = weight.dtype() == kCardlessI8;
  const Tensor sums = Contract(
      call, {.depth = weight.rank() - 1},
      call.Temporary(is_quantized ? kCardlessI32 : weight.dtype(),
                     {x.values.size(0), weight.size(-1)}),
      weight.rank() == 2 ? x.values : x.values.Split(1, weight.size(0)), weight,
      bias);
  if (!is_quantized) return sums;
  Tensor y = AsFloat32(call, sums);
  if (x.scales) y = Rescaled(call, y, {.times = x.scales.Unsqueeze(1)});
  return Rescaled(call, y, {.times = weight_scales});
}

// Returns the RMS norm of `x` in fp32, times `gain`.
inline Tensor LatentNorm(Call call, Tensor x, Tensor gamma, double epsilon,
                         double gain = 1) {
  const Tensor y = call.Temporary(kCardlessF32, x.sizes());
  RmsNormalize(call, y, x, gamma, epsilon);
  return gain == 1 ? y : Rescaled(call, y, {.times = gain});
}

inline Tensor ToInt8(Call call, Tensor x, const Affine& affine) {
  return Quantize(call, call.Temporary(kCardlessI8, x.sizes()), elements::kInt8,
                  x, affine);
}

// Quantizes each vector along the last dimension with a scale of its own.
inline Activations QuantizedByRow(Call call, Tensor x) {
  const Tensor scales =
      call.Temporary(kCardlessF32, x.sizes().First(x.rank() - 1));
  return {QuantizeRows(call, call.Temporary(kCardlessI8, x.sizes()), scales, x),
          scales};
}

// Takes queries of [tokens, heads, features], and multiplies the first features
// of each head by that head's matrix in `weight`, which gives latent queries.
inline Tensor Absorb(Call call, Tensor queries, Tensor weight) {
  const Tensor plain =
      call.Cast(queries.Narrow(2, 0, weight.size(1)), weight.dtype());
  const Tensor latent = call.Temporary(
      weight.dtype(), queries.sizes().First(2) + Shape{weight.size(2)});
  Contract(call, {.batch = 1}, latent.Arrange({1, 0, 2}),
           plain.Arrange({1, 0, 2}), weight);
  return latent;
}

}  // namespace CARDLESS_ISA
}  // namespace cardless

#endif  // CARDLESS_OPS_ASCEND_LATENT_PROJECTIONS_H_
