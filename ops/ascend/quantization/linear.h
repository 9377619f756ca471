// The linear layer behind every quantized matmul. The dtypes choose one of
// three formulas:
//   floats        x weight + bias
//   weight-only   x ((weight + antiquant_offset) antiquant_scale) + bias
//   integers      (x weight + int32 bias) scale token_scale + float bias
// An int32 `x` or `weight` holds packed int4 values.

#ifndef CARDLESS_OPS_ASCEND_QUANTIZATION_LINEAR_H_
#define CARDLESS_OPS_ASCEND_QUANTIZATION_LINEAR_H_

#include <cstdint>

#include "ops/ascend/quantization/grouped_gemm.h"
#include "ops/ascend/quantization/packed_scales.h"
#include "ops/ascend/quantization/quantize.h"  // IWYU pragma: export

namespace cardless {
inline namespace CARDLESS_ISA {

// This is the vendor's test for a transposed matrix. It decides along which
// dimension int4 values are packed.
inline bool IsTransposed(Layout matrix) {
  return matrix.stride(-2) == 1 && matrix.stride(-1) == matrix.size(-2) &&
         (matrix.size(-2) != 1 || matrix.size(-1) != 1);
}

inline Tensor SwapLastTwo(Tensor matrix) {
  return matrix.MoveLast(matrix.rank() - 2);
}

inline Shape WeightSizes(Layout weight) {
  return UnpackedSizes(weight, IsTransposed(weight) ? -2 : -1);
}

inline Tensor UnpackWeight(Call call, Tensor weight) {
  return IsTransposed(weight)
             ? SwapLastTwo(UnpackInt4(call, SwapLastTwo(weight)))
             : UnpackInt4(call, weight);
}

struct Dequantization : InFloat32<4> {
  static auto Apply(auto sum, auto scale, auto token_scale, auto bias) {
    return sum * scale * token_scale + bias;
  }
};

// These three spare a whole weight the division of Rescale().
struct Shifting : InFloat32<2> {
  static auto Apply(auto level, auto offset) { return level + offset; }
};

struct Scaling : InFloat32<2> {
  static auto Apply(auto level, auto scale) { return level * scale; }
};

struct ShiftingAndScaling : InFloat32<3> {
  static auto Apply(auto level, auto offset, auto scale) {
    return (level + offset) * scale;
  }
};

// The names that an operator gives to the tensors of a Linear, for its error
// messages.
struct LinearNames {
  const char* x = "x";
  const char* weight = "weight";
  const char* bias = "bias";
  const char* scale = "scale";
  const char* antiquant_scale = "antiquant_scale";
  const char* antiquant_offset = "antiquant_offset";
};

struct Linear {
  // Checks the tensors against an input of dtype `x` whose rows have `k`
  // elements. The bias and the scales must start with the `leading` dimensions.
  // Returns the layer in the normalized shape that Apply() needs.
  Linear Accepted(Call call, Dtype x, int64_t k, const Shape& leading = {},
                  const LinearNames& names = {}) const {
    IsFloat(x) ? AcceptForFloats(call, x, names)
               : AcceptForIntegers(call, x, names);
    const Shape sizes = WeightSizes(weight);
    call.Check(sizes[-2] == k, "`", names.weight, "` stands for the shape ",
               sizes, ", but the rows of `", names.x, "` have ", k,
               " elements");
    AcceptShape(call, names.bias, bias, leading + Shape{sizes[-1]});
    if (antiquant_scale) {
      AcceptShape(call, names.antiquant_offset, antiquant_offset,
                  antiquant_scale.sizes());
    }
    Linear linear = *this;
    const auto accept = [&](const char* name, Tensor tensor) {
      return AcceptScales(call, name, tensor, leading);
    };
    linear.scale = accept(names.scale, scale);
    linear.antiquant_scale = accept(names.antiquant_scale, antiquant_scale);
    linear.antiquant_offset = accept(names.antiquant_offset, antiquant_offset);
    NotImplementedIf(call, offset && (x != kCardlessI8 || weight.dtype() == x),
                     "`offset`, except for int8 times int4");
    AcceptDtypes(call, "offset", offset, kFloats);
    linear.offset =
        AcceptPerChannel(call, "offset", offset, sizes[-1], leading);
    return linear;
  }

  // Returns a copy in which `change(member)` replaces each tensor that is
  // present.
  Linear Transformed(auto change) const {
    Linear linear = *this;
    for (Tensor Linear::* const member :
         {&Linear::weight, &Linear::bias, &Linear::scale,
          &Linear::antiquant_scale, &Linear::antiquant_offset,
          &Linear::offset}) {
      if (this->*member) linear.*member = change(member);
    }
    return linear;
  }

  static Tensor Select(Tensor tensor, int64_t group) {
    return tensor.Strided(tensor.sizes().From(1), tensor.strides().From(1),
                          group * tensor.stride(0));
  }

  Linear Select(int64_t group) const {
    return Transformed(
        [&](auto member) { return Select(this->*member, group); });
  }

  int64_t columns() const { return WeightSizes(weight)[-1]; }

  // Writes `y` and returns it. An int8 `y` includes the offset of a packed
  // scale. An int32 `y` receives the unscaled sums.
  Tensor Apply(Call call, Tensor y, Tensor x, Tensor token_scale,
               const RowGroups& groups) const {
    const Tensor matrix = UnpackWeight(call, weight);
    if (IsFloat(x.dtype())) {
      return MultiplyGroups(
          call, groups, y, x,
          antiquant_scale
              ? Dequantized(call, x.dtype(), matrix, antiquant_scale)
              : matrix,
          bias);
    }
    const Tensor quantized = UnpackInt4(call, x);
    if (y.dtype() == kCardlessI32)
      return MultiplyGroups(call, groups, y, quantized, matrix, bias);

    const Scales scales = UnpackScales(call, scale);
    const auto finish = [&](Tensor sums, Tensor column_scale, Tensor addend) {
      return Map<Dequantization>(
          call,
          {sums, Value(column_scale).Or(1), Value(token_scale).Or(1),
           Value(addend).Or(0)},
          y);
    };
    // For int8 times int4, the card splits each int8 into two signed nibbles,
    // whose combined value is 8 less. The caller compensates through `bias`.
    const bool splits = x.dtype() != weight.dtype();
    if (splits || HasGroupsAlongK(scale)) {
      const Tensor sums = MultiplyGroups(
          call, groups, call.Temporary(kCardlessF32, y.sizes()),
          Rescaled(call, quantized, {.plus = splits ? -8.0 : 0.0}),
          Dequantized(call, kCardlessF32, matrix, scales.scale), bias);
      if (offset) {
        Rescale(call, sums, groups.Spread(offset),
                {.times = Invoke(call, "aten::sum.dim_IntList",
                                 AsFloat32(call, quantized), Shape{-1}, true),
                 .plus = sums});
      }
      return finish(sums, {}, {});
    }
    const bool adds_last = bias && IsFloat(bias.dtype());
    const Tensor sums =
        MultiplyGroups(call, groups, call.Temporary(kCardlessI32, y.sizes()),
                       quantized, matrix, adds_last ? Tensor() : bias);
    const Tensor column_scale = groups.Spread(scales.scale);
    if (y.dtype() == kCardlessI8) {
      return Quantize(
          call, y, elements::kInt8, sums,
          {.times = column_scale, .plus = groups.Spread(scales.offset)});
    }
    return finish(sums, column_scale,
                  adds_last ? groups.Spread(AsFloat32(call, bias)) : Tensor());
  }

  // Returns whether `scales` has a row for each group of K, instead of one row
  // for the whole weight.
  bool HasGroupsAlongK(Layout scales) const {
    return scales && scales.rank() == weight.rank();
  }

  Tensor weight;
  Tensor bias;
  Tensor scale;
  Tensor antiquant_scale;
  Tensor antiquant_offset;
  // For int8 times int4, this is added to each column of the scaled weight.
  Tensor offset;
  // This many of the weight's rows share a row of scales. With 0, the rows are
  // divided evenly among the scales.
  int64_t group_size = 0;

 private:
  void AcceptForFloats(Call call, Dtype x, const LinearNames& names) const {
    AcceptOnlyNone(call, names.scale, scale, "for an input of floats");
    if (antiquant_offset) {
      Require(call, names.antiquant_scale, antiquant_scale, "with an offset");
    }
    AcceptDtypes(call, names.weight, weight,
                 antiquant_scale ? kQuantizedDtypes : 1 << x);
    AcceptDtypes(call, names.antiquant_scale, antiquant_scale, kFloats);
    AcceptDtypes(call, names.antiquant_offset, antiquant_offset, kFloats);
    AcceptDtypes(call, names.bias, bias, kFloats);
  }

  void AcceptForIntegers(Call call, Dtype x, const LinearNames& names) const {
    const char* const when = "for an input of integers";
    AcceptOnlyNone(call, names.antiquant_scale, antiquant_scale, when);
    AcceptOnlyNone(call, names.antiquant_offset, antiquant_offset, when);
    AcceptDtypes(call, names.weight, weight, kInt32s | 1 << x);
    AcceptDtypes(call, names.scale, scale, kFloats | kInt64s);
    AcceptDtypes(call, names.bias, bias,
                 x == weight.dtype() ? kFloats | kInt32s : kWideFloats);
  }

  Tensor AcceptScales(Call call, const char* name, Tensor scales,
                      const Shape& leading) const {
    const Shape sizes = WeightSizes(weight);
    if (!HasGroupsAlongK(scales) || scales.size(-2) <= 1)
      return AcceptPerChannel(call, name, scales, sizes[-1], leading);
    const int64_t count = scales.size(-2);
    call.Check(group_size > 0 || sizes[-2] % count == 0, "`", name, "` has ",
               count, " groups, which do not divide the weight's ", sizes[-2],
               " rows");
    AcceptShape(call, name, scales,
                leading + Shape{group_size > 0
                                    ? (sizes[-2] + group_size - 1) / group_size
                                    : count,
                                sizes[-1]});
    return scales;
  }

  // Returns the dequantized weight, (quantized + antiquant_offset) * scales.
  // As on the card, each step is rounded to `dtype`, except that bfloat16 is
  // computed in float32 and rounded once.
  Tensor Dequantized(Call call, Dtype dtype, Tensor quantized,
                     Tensor scales) const {
    const Tensor wide = call.ResultLike(-1, dtype, quantized);
    const int dim = wide.rank() - 2;
    const int64_t k = wide.size(dim);
    const bool has_groups = HasGroupsAlongK(scales);
    const int64_t size = !has_groups      ? k
                         : group_size > 0 ? group_size
                                          : k / scales.size(-2);
    const auto rescale = [&](int64_t first, int64_t count, int64_t rows) {
      if (count * rows == 0) return;
      const auto part_of = [&](Tensor matrix) {
        return matrix.Narrow(dim, first * size, count * rows).Split(dim, count);
      };
      const Tensor part = part_of(wide);
      Tensor source = part_of(quantized);
      const auto for_part = [&](Tensor tensor) {
        tensor = has_groups ? tensor.Narrow(dim, first, count)
                            : tensor.Unsqueeze(tensor.rank() - 1);
        return tensor.Unsqueeze(tensor.rank() - 1);
      };
      if (antiquant_offset && dtype == kCardlessBF16) {
        Map<ShiftingAndScaling>(
            call,
            {source, AsFloat32(call, for_part(antiquant_offset)),
             AsFloat32(call, for_part(scales))},
            part);
        return;
      }
      if (antiquant_offset)
        source = Map<Shifting>(
            call, {source, AsFloat32(call, for_part(antiquant_offset))}, part);
      if (source.dtype() == kCardlessF64) source = AsFloat32(call, source);
      Map<Scaling>(call, {source, AsFloat32(call, for_part(scales))}, part);
    };
    if (k == 0) return wide;
    rescale(0, k / size, size);
    rescale(k / size, 1, k % size);
    return wide;
  }
};

// Copies the tensors `item(i)` into one, whose first dimension is i. Transposed
// matrices stay transposed, because that says how their values are packed.
Tensor Stack(Call call, int count, auto item) {
  const Tensor like = item(0);
  const bool swaps = like.rank() == 2 && IsTransposed(like);
  const Tensor stack =
      call.Temporary(like.dtype(), Shape{count} + like.sizes(),
                     swaps ? Shape{like.numel()} + like.strides() : Shape());
  for (int i = 0; i < count; ++i) {
    const Tensor each = item(i);
    call.Check(
        each.sizes() == like.sizes() && each.dtype() == like.dtype(),
        "for one result the tensors of a list have to be alike, but one is ",
        like.dtype(), like.sizes(), " and another ", each.dtype(),
        each.sizes());
    call.Copy(Linear::Select(stack, i), each);
  }
  return stack;
}

// Returns the shape of the result. The batch dimensions of `x` and the weight
// broadcast.
inline Shape MatmulSizes(Layout x, const Linear& linear) {
  Shape sizes = BroadcastShape(x, linear.weight);
  sizes[-2] = x.size(-2);
  sizes[-1] = linear.columns();
  return sizes;
}

// Checks that an integer GEMM with these arguments can give the dtype `y`.
inline void AcceptIntegerOutput(Call call, Dtype y, Layout x,
                                const Linear& linear, Layout token_scale) {
  if (y != kCardlessI32)
    Require(call, "scale", linear.scale, "unless the result is int32");
  if (x.dtype() == linear.weight.dtype() &&
      linear.HasGroupsAlongK(linear.scale))
    AcceptOnlyNone(call, "bias", linear.bias, "with scales per group");
  if (IsFloat(y)) return;
  call.Check(!token_scale && x.dtype() == linear.weight.dtype() &&
                 !linear.HasGroupsAlongK(linear.scale) &&
                 !(linear.bias && IsFloat(linear.bias.dtype())),
             "scales per token or per group, a bias of floats and int8 times "
             "int4 need an `output_dtype` of floats, but that is ",
             y);
}

}  // namespace CARDLESS_ISA
}  // namespace cardless

#endif  // CARDLESS_OPS_ASCEND_QUANTIZATION_LINEAR_H_
