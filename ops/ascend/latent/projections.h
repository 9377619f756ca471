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

// A matrix of floats, or one of 8-bit codes that may have a scale for each row.
struct Activations {
  Tensor values;
  Tensor scales;
};

// Unlike AcceptDtypes(), this can name a float8 dtype in its message.
inline void AcceptModeDtype(Call call, const char* name, Layout tensor,
                            Dtype dtype) {
  call.Check(tensor.dtype() == dtype, "`", name, "` has the dtype ",
             tensor.dtype(), ", but needs ", dtype,
             " in this mode of quantization");
}

// Checks a tensor of `count` numbers, and returns it as an fp32 vector.
inline Tensor Factors(Call call, const char* name, Tensor tensor,
                      int64_t count) {
  Require(call, name, tensor, "for this quantization");
  AcceptDtypes(call, name, tensor, kNumbers);
  call.Check(tensor.numel() == count, "`", name, "` has the shape ",
             tensor.sizes(), ", but needs ", count, " elements");
  return call.Flatten(AsFloat32(call, tensor));
}

// Multiplies `x` by `weight`, which is [K, N] or [strips of K, width, N]. With
// `weight_scales` both hold codes of `element`, and their product is summed
// with `bias` and then dequantized to fp32.
inline Tensor Project(Call call, Activations x, Tensor weight,
                      Tensor weight_scales, Tensor bias = {},
                      const ElementType& element = elements::kInt8) {
  if (weight_scales && element.is_small_float()) {
    x.values = Decoded(call, element, x.values);
    weight = Decoded(call, element, weight);
  }
  const Tensor sums = Contract(
      call, {.depth = weight.rank() - 1},
      call.Temporary(IsFloat(weight.dtype()) ? weight.dtype() : kCardlessI32,
                     {x.values.size(0), weight.size(-1)}),
      weight.rank() == 2 ? x.values : x.values.Split(1, weight.size(0)), weight,
      bias);
  if (!weight_scales) return sums;
  Tensor y = AsFloat32(call, sums);
  if (x.scales) y = Rescaled(call, y, {.times = x.scales.Unsqueeze(1)});
  return Rescaled(call, y, {.times = weight_scales});
}

// Returns the values of a matrix in MXFP8, whose blocks run along its rows.
inline Tensor DecodedMxRows(Call call, Tensor codes, const char* name,
                            Tensor scales) {
  constexpr int64_t kBlock = 32;
  Require(call, name, scales, "for MXFP8");
  AcceptDtypes(call, name, scales, kByteDtypes);
  call.Check(codes.size(1) % kBlock == 0,
             "MXFP8 needs rows of whole blocks of 32, but they have ",
             codes.size(1), " values");
  AcceptShape(call, name, scales, {codes.size(0), codes.size(1) / kBlock});
  const Tensor blocks =
      Decoded(call, elements::kE4M3, codes).Split(1, scales.size(1));
  return call.Reshape(
      Rescaled(call, blocks,
               {.times = Decoded(call, elements::kE8M0, scales).Unsqueeze(2)}),
      codes.sizes());
}

// Returns the RMS norm of `x` in fp32, times `gain`.
inline Tensor LatentNorm(Call call, Tensor x, Tensor gamma, double epsilon,
                         double gain = 1) {
  const Tensor y = call.Temporary(kCardlessF32, x.sizes());
  RmsNormalize(call, y, x, gamma, epsilon);
  return gain == 1 ? y : Rescaled(call, y, {.times = gain});
}

inline Tensor ToCodes(Call call, Tensor x, const Affine& affine,
                      const ElementType& element = elements::kInt8) {
  return Quantize(call, call.Temporary(element.storage, x.sizes()), element, x,
                  affine);
}

// Quantizes each vector along the last dimension with a scale of its own.
inline Activations QuantizedByRow(
    Call call, Tensor x, const ElementType& element = elements::kInt8) {
  const Tensor scales =
      call.Temporary(kCardlessF32, x.sizes().First(x.rank() - 1));
  return {QuantizeRows(call, call.Temporary(element.storage, x.sizes()), scales,
                       x, element),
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
