// Quantization to the microscaling (MX) formats, in which each block of values
// shares a scale that is a power of two.

#include <array>
#include <cstdint>
#include <optional>

#include "ops/ascend/quantization/blocks.h"

namespace cardless {
namespace {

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
  static constexpr DtypeSet kStorageDtypes = kFloat8s;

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
    AcceptDtypes(call, "input", input, kFloats);
    AcceptRanks(call, "input", input, 1, kCardlessMaxRank - 2);
    AcceptRange(call, "axis", in.axis, -input.rank(), input.rank() - 1);
    AcceptRange(call, "block_size", block_size, 1, INT32_MAX);
    call.Check(
        in.max_low_bound == 0 || (in.max_low_bound > 0 && in.scale_alg == 1),
        "`max_low_bound` is ", in.max_low_bound,
        ", but has to be 0, or positive with `scale_alg` 1");
    const MxQuantizer quantizer(
        call, MxQuantizer::AcceptEncoder(call, in.dst_type, in.round_mode),
        in.scale_alg.value_or(0), in.dst_type_max, in.max_low_bound);
    return quantizer.Quantize(
        input,
        {call, input.sizes(), call.WrapDim(in.axis, input.rank()), block_size},
        0, 1);
  }
};

}  // namespace

CARDLESS_EXPORT(DynamicMxQuant);

}  // namespace cardless
