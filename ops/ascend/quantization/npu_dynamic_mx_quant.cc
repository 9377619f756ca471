// Quantization to the microscaling (MX) formats, in which each block of values
// shares a scale that is a power of two.

#include <array>
#include <cstdint>
#include <limits>
#include <optional>

#include "ops/ascend/quantization/arguments.h"
#include "ops/ascend/quantization/dynamic.h"

namespace cardless {
namespace {

// Takes a block's largest magnitude divided by that of the format. Gives the
// block's scale, and that scale's E8M0 encoding.
struct SharedScale : InFloat32<1> {
  static auto Apply(auto ratio, auto rounds_up) {
    constexpr double kLeast = 0x1p-127;
    const auto below = Max(BinadeOf(ratio), kLeast);
    const auto scale =
        Select(ratio < std::numeric_limits<float>::infinity(),
               Select((rounds_up > 0) & (ratio > below), 2 * below, below),
               std::numeric_limits<float>::quiet_NaN());
    return std::array{scale, BiasedExponentOf(scale)};
  }
};

struct DynamicMxQuant {
  static constexpr auto kOp = "npu::npu_dynamic_mx_quant";
  static constexpr auto kSignature =
      "(Tensor input, *, int axis=-1, str round_mode=\"rint\", "
      "int dst_type=296, int block_size=32, int? scale_alg=0, "
      "float dst_type_max=0.0, float max_low_bound=0.0) -> (Tensor, Tensor)";
  static constexpr auto kSizes =
      "pairs = (input.size(axis) + 2 * block_size - 1) // (2 * block_size)\n"
      "resized(input, -1, fixed(input.size(-1))), [*resized(input, axis, "
      "pairs), 2]";

  struct Arguments : NamedArguments {
    CARDLESS_ARGUMENT(Tensor, input);
    CARDLESS_ARGUMENT(int64_t, axis);
    CARDLESS_ARGUMENT(Text, round_mode);
    CARDLESS_ARGUMENT(int64_t, dst_type);
    CARDLESS_ARGUMENT(int64_t, block_size);
    CARDLESS_ARGUMENT(std::optional<int64_t>, scale_alg);
    CARDLESS_ARGUMENT(double, dst_type_max);
    CARDLESS_ARGUMENT(double, max_low_bound);
  };

  static std::array<Tensor, 2> Plan(Call call, const Arguments& in) {
    const Tensor input = in.input;
    const int64_t block_size = in.block_size;
    NotImplementedIf(call, in.scale_alg == 2, "`scale_alg` 2");
    NotImplementedIf(call, in.dst_type_max != 0, "`dst_type_max`");
    NotImplementedIf(call, in.max_low_bound != 0, "`max_low_bound`");
    AcceptDtypes(call, "input", input, kFloats);
    AcceptRanks(call, "input", input, 1, kCardlessMaxRank - 2);
    AcceptRange(call, "axis", in.axis, -input.rank(), input.rank() - 1);
    AcceptRange(call, "block_size", block_size, 1, INT32_MAX);
    const ElementType element = AcceptElementType(
        call, "dst_type", in.dst_type,
        {elements::kE2M1, elements::kE1M2, elements::kE4M3, elements::kE5M2});
    AcceptRange(call, "scale_alg", in.scale_alg.value_or(0), 0, 1);
    const auto rounding = static_cast<Rounding>(AcceptWords(
        call, "round_mode", in.round_mode, {"rint", "round", "floor"}));

    // The scales are stored in pairs, so the input is padded with zeros to an
    // even number of blocks.
    const int dim = call.WrapDim(in.axis, input.rank());
    const int64_t length = input.size(dim);
    const int64_t pairs = (length + 2 * block_size - 1) / (2 * block_size);
    const auto sizes_with = [&](const Shape& middle) {
      return input.sizes().First(dim) + middle + input.sizes().From(dim + 1);
    };
    const Tensor padded = ZerosResult(call, -1, kCardlessF32,
                                      sizes_with({pairs * 2 * block_size}));
    const Tensor values = call.Copy(padded.Narrow(dim, 0, length), input);
    const Tensor blocks =
        call.Reshape(padded, sizes_with({pairs, 2, block_size}));

    const bool rounds_up = in.scale_alg == 1;
    const Tensor scales = FindScales(
        call, call.Temporary(kCardlessF32, sizes_with({pairs, 2, 1})), blocks,
        rounds_up ? element.greatest : PowerBelow(element.greatest));
    const Tensor bytes = call.Temporary(kCardlessF32, scales.sizes());
    Map<SharedScale>(call, {scales, rounds_up}, scales, bytes);
    Rescale(call, blocks, blocks, {.over = scales});
    return {Quantize(call, QuantizedResult(call, 0, element, input.sizes()),
                     element, values, {}, rounding),
            call.Copy(
                call.Result(1, kCardlessU8, sizes_with({pairs}) + Shape{2}),
                call.Reshape(bytes, sizes_with({pairs, 2})).MoveLast(dim + 1))};
  }

  static double PowerBelow(double x) {
    return __builtin_ldexp(1, __builtin_ilogb(x));
  }
};

}  // namespace

CARDLESS_EXPORT(DynamicMxQuant);

}  // namespace cardless
