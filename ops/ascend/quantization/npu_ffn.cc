#include <cstdint>
#include <optional>

#include "ops/ascend/quantization/linear.h"
#include "ops/lib/activation/gated_parts.h"

namespace cardless {
namespace {

// A feed-forward block, y = second(activation(first(x))). With experts,
// consecutive rows of `x` use the weights of each expert in turn.
struct FeedForward {
  static constexpr auto kOp = "npu::npu_ffn";
  static constexpr auto kSignature =
      "(Tensor x, Tensor weight1, Tensor weight2, str activation, *, "
      "int[]? expert_tokens=None, int[]? expert_tokens_index=None, "
      "Tensor? bias1=None, Tensor? bias2=None, Tensor? scale=None, "
      "Tensor? offset=None, Tensor? deq_scale1=None, Tensor? deq_scale2=None, "
      "Tensor? antiquant_scale1=None, Tensor? antiquant_scale2=None, "
      "Tensor? antiquant_offset1=None, Tensor? antiquant_offset2=None, "
      "int? inner_precise=None, ScalarType? output_dtype=None) -> Tensor";
  static constexpr auto kSizes = "x";

  static constexpr const char* kActivations[] = {
      "gelu", "relu", "silu", "fastgelu", "geglu", "reglu", "swiglu"};
  static constexpr const char* kFunctions[] = {
      "aten::gelu", "aten::relu", "aten::silu", "npu::npu_fast_gelu"};
  static constexpr int kFirstGated = 4;

  struct Arguments : NamedArguments {
    CARDLESS_ARGUMENT(Tensor, x);
    CARDLESS_ARGUMENT(Tensor, weight1);
    CARDLESS_ARGUMENT(Tensor, weight2);
    CARDLESS_ARGUMENT(Text, activation);
    CARDLESS_ARGUMENT(List<int64_t>, expert_tokens);
    CARDLESS_ARGUMENT(List<int64_t>, expert_tokens_index);
    CARDLESS_ARGUMENT(Tensor, bias1);
    CARDLESS_ARGUMENT(Tensor, bias2);
    CARDLESS_ARGUMENT(Tensor, scale);
    CARDLESS_ARGUMENT(Tensor, offset);
    CARDLESS_ARGUMENT(Tensor, deq_scale1);
    CARDLESS_ARGUMENT(Tensor, deq_scale2);
    CARDLESS_ARGUMENT(Tensor, antiquant_scale1);
    CARDLESS_ARGUMENT(Tensor, antiquant_scale2);
    CARDLESS_ARGUMENT(Tensor, antiquant_offset1);
    CARDLESS_ARGUMENT(Tensor, antiquant_offset2);
    CARDLESS_ARGUMENT(std::optional<int64_t>, inner_precise);
    CARDLESS_ARGUMENT(std::optional<Dtype>, output_dtype);
  };

  static Tensor Plan(Call call, const Arguments& in) {
    Tensor x = in.x;
    Tensor scale = in.scale;
    Tensor offset = in.offset;
    AcceptDtypes(call, "x", x, kFloats | kInt8s);
    AcceptRanks(call, "x", x, 1, kCardlessMaxRank);
    call.Check(in.expert_tokens.is_none() || in.expert_tokens_index.is_none(),
               "only one of `expert_tokens` and `expert_tokens_index` may be "
               "given");
    const List<int64_t>& tokens =
        in.expert_tokens.is_none() ? in.expert_tokens_index : in.expert_tokens;
    const Shape experts = tokens.size() > 0 ? Shape{tokens.size()} : Shape();
    AcceptWeight(call, "weight1", in.weight1, experts);
    AcceptWeight(call, "weight2", in.weight2, experts);

    const int activation =
        AcceptWords(call, "activation", in.activation, kActivations);
    const bool is_quantized = x.dtype() == kCardlessI8;
    const bool is_plain = !is_quantized && !in.antiquant_scale1;
    const bool is_gated = activation >= kFirstGated;
    const int64_t precision = in.inner_precise.value_or(0);
    AcceptRange(call, "inner_precise", precision, 0, 1);

    const Linear first =
        Linear{in.weight1, in.bias1, in.deq_scale1, in.antiquant_scale1,
               in.antiquant_offset1}
            .Accepted(call, x.dtype(), x.size(-1), experts,
                      {"x", "weight1", "bias1", "deq_scale1",
                       "antiquant_scale1", "antiquant_offset1"});
    const int64_t width = first.columns() / (is_gated ? 2 : 1);
    const Linear second =
        Linear{in.weight2, in.bias2, in.deq_scale2, in.antiquant_scale2,
               in.antiquant_offset2}
            .Accepted(call, x.dtype(), width, experts,
                      {"activation", "weight2", "bias2", "deq_scale2",
                       "antiquant_scale2", "antiquant_offset2"});
    AcceptValues(call, "weight2.size(-1)", second.columns(), {x.size(-1)});
    const Dtype dtype =
        is_quantized ? in.output_dtype.value_or(kCardlessF16) : x.dtype();
    call.Check(IsFloat(dtype), "`output_dtype` is ", dtype,
               ", but has to be a float dtype");
    if (is_quantized) {
      const char* const when = "for an input of int8";
      Require(call, "deq_scale1", in.deq_scale1, when);
      Require(call, "deq_scale2", in.deq_scale2, when);
      AcceptRank(call, "deq_scale1", in.deq_scale1, experts.size() + 1);
      AcceptRank(call, "deq_scale2", in.deq_scale2, experts.size() + 1);
      Require(call, "scale", scale, when);
      Require(call, "offset", offset, when);
    } else {
      AcceptOnlyNone(call, "scale", scale, "for an input of floats");
      AcceptOnlyNone(call, "offset", offset, "for an input of floats");
    }
    AcceptDtypes(call, "scale", scale, kFloats);
    AcceptDtypes(call, "offset", offset, kFloats);

    // The card rounds each step between the two GEMMs to this dtype.
    const Dtype inner = dtype == kCardlessF16 && (precision == 1 || !is_plain)
                            ? kCardlessF16
                            : LaneType(dtype);
    scale = call.Cast(AcceptPerChannel(call, "scale", scale, width, experts),
                      inner);
    offset =
        call.Cast(AcceptPerChannel(call, "offset", offset, 1, experts), inner);

    const Tensor result = call.Result(0, dtype, x.sizes());
    const int64_t rows = RowSizesOf(x).Product();
    const Tensor y = call.Reshape(result, {rows, x.size(-1)});
    x = call.Reshape(x, y.sizes());
    if (tokens.size() == 0) {
      Expert{first, second, scale, offset}.Apply(call, y, x, activation, inner);
      return result;
    }
    const char* const name =
        in.expert_tokens.is_none() ? "expert_tokens_index" : "expert_tokens";
    int64_t begin = 0;
    for (int i = 0; i < tokens.size(); ++i) {
      const int64_t least = in.expert_tokens.is_none() ? begin : 0;
      AcceptRange(call, name, tokens[i], least, least + rows - begin);
      const int64_t count = tokens[i] - least;
      if (count == 0) continue;
      const auto select = [i](Tensor t) {
        return t ? Linear::Select(t, i) : t;
      };
      Expert{first.Select(i), second.Select(i), select(scale), select(offset)}
          .Apply(call, y.Narrow(0, begin, count), x.Narrow(0, begin, count),
                 activation, inner);
      begin += count;
    }
    call.Check(begin == rows, "`", name, "` covers ", begin,
               " rows, but there are ", rows);
    return result;
  }

  static void AcceptWeight(Call call, const char* name, Tensor weight,
                           const Shape& experts) {
    AcceptDtypes(call, name, weight, kFloats | kInt8s);
    AcceptRank(call, name, weight, experts.size() + 2);
    AcceptShape(call, name, weight,
                experts + weight.sizes().From(experts.size()));
  }

  struct Expert {
    void Apply(Call call, Tensor y, Tensor x, int activation,
               Dtype inner) const {
      Tensor hidden = Activated(
          call, activation,
          first.Apply(call, call.Temporary(inner, {x.size(0), first.columns()}),
                      x, {}, RowGroups(call)));
      if (scale) {
        Rescale(call, hidden, hidden, {.times = scale});
        Rescale(call, hidden, hidden, {.plus = offset});
        hidden = Quantized(call, -1, elements::kInt8, hidden, {});
      }
      second.Apply(call, y, call.Cast(hidden, x.dtype()), {}, RowGroups(call));
    }

    Linear first;
    Linear second;
    Tensor scale;
    Tensor offset;
  };

  static Tensor Activated(Call call, int activation, Tensor x) {
    const char* const function = kFunctions[activation % kFirstGated];
    if (activation < kFirstGated) return Invoke(call, function, x);
    const GatedParts parts(call, x, -1, /*gate_is_first=*/true);
    return Invoke(call, "aten::mul.Tensor", Invoke(call, function, parts.gate),
                  parts.value);
  }
};

}  // namespace

CARDLESS_EXPORT(FeedForward);

}  // namespace cardless
