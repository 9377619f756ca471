// ATB's counterpart of the MLA prolog. It also normalizes and quantizes the
// hidden states, and both of its projections are in int8.

#include <array>
#include <cstdint>
#include <optional>

#include "ops/ascend/attention/joined.h"
#include "ops/ascend/kv_cache/pages.h"
#include "ops/ascend/latent/projections.h"
#include "ops/ascend/quantization/packed_scales.h"
#include "ops/ascend/rotary/rotation.h"

namespace cardless {
namespace {

constexpr char kPreprocessStart[] =
    "(Tensor input, Tensor gamma0, Tensor beta0, Tensor wdqkv, Tensor "
    "descale0, Tensor gamma1, Tensor beta1, Tensor wuq, Tensor descale1, "
    "Tensor gamma2, Tensor cos, Tensor sin, Tensor wuk, Tensor kv_cache, "
    "Tensor kv_cache_rope, Tensor slotmapping, *, Tensor? quant_scale0=None, "
    "Tensor? quant_offset0=None, Tensor? bias0=None, Tensor? "
    "quant_scale1=None, Tensor? quant_offset1=None, Tensor? bias1=None, "
    "Tensor? ctkv_scale=None, Tensor? q_nope_scale=None, str? cache_mode=None, "
    "str? quant_mode=None";
constexpr double kPreprocessEpsilon = 1e-5;

struct PreprocessArguments : NamedArguments {
  CARDLESS_ARGUMENT(Tensor, input);
  CARDLESS_ARGUMENT(Tensor, gamma0);
  CARDLESS_ARGUMENT(Tensor, beta0);
  CARDLESS_ARGUMENT(Tensor, wdqkv);
  CARDLESS_ARGUMENT(Tensor, descale0);
  CARDLESS_ARGUMENT(Tensor, gamma1);
  CARDLESS_ARGUMENT(Tensor, beta1);
  CARDLESS_ARGUMENT(Tensor, wuq);
  CARDLESS_ARGUMENT(Tensor, descale1);
  CARDLESS_ARGUMENT(Tensor, gamma2);
  CARDLESS_ARGUMENT(Tensor, cos);
  CARDLESS_ARGUMENT(Tensor, sin);
  CARDLESS_ARGUMENT(Tensor, wuk);
  CARDLESS_ARGUMENT(Tensor, kv_cache);
  CARDLESS_ARGUMENT(Tensor, kv_cache_rope);
  CARDLESS_ARGUMENT(Tensor, slotmapping);
  CARDLESS_ARGUMENT(Tensor, quant_scale0);
  CARDLESS_ARGUMENT(Tensor, quant_offset0);
  CARDLESS_ARGUMENT(Tensor, bias0);
  CARDLESS_ARGUMENT(Tensor, quant_scale1);
  CARDLESS_ARGUMENT(Tensor, quant_offset1);
  CARDLESS_ARGUMENT(Tensor, bias1);
  CARDLESS_ARGUMENT(Tensor, ctkv_scale);
  CARDLESS_ARGUMENT(Tensor, q_nope_scale);
  CARDLESS_ARGUMENT(std::optional<Text>, cache_mode);
  CARDLESS_ARGUMENT(std::optional<Text>, quant_mode);
};

struct NamedTensor {
  const char* name;
  Tensor tensor;
};

// A norm, a quantization and a projection to `columns` features.
struct PreprocessStage {
  Tensor Apply(Call call, Tensor x, bool is_static) const {
    const auto factors = [&](const NamedTensor& given, int64_t count) {
      return Factors(call, given.name, given.tensor, count);
    };
    const int64_t depth = x.size(1);
    const Tensor norm = Rescaled(
        call, LatentNorm(call, x, factors(gamma, depth), kPreprocessEpsilon),
        {.plus = factors(beta, depth)});
    const Tensor descales = factors(
        {descale.name, UnpackScales(call, descale.tensor).scale}, columns);
    if (!is_static)
      return Project(call, QuantizedByRow(call, norm), Weight(call, depth),
                     descales);
    Require(call, bias.name, bias.tensor, "for 'per_tensor_quant_asymm'");
    AcceptDtypes(call, bias.name, bias.tensor, kIntIndex);
    const Tensor sums = call.Flatten(bias.tensor);
    AcceptShape(call, bias.name, sums, {columns});
    const Affine affine = {.over = factors(scale, 1),
                           .plus = factors(offset, 1)};
    return Project(call, {ToCodes(call, norm, affine)}, Weight(call, depth),
                   descales, sums);
  }

  // The weight is transposed, and callers may have cut it into the strips of
  // the NZ format themselves.
  Tensor Weight(Call call, int64_t depth) const {
    AcceptDtypes(call, weight.name, weight.tensor, 1 << kCardlessI8);
    const int64_t piece = NzPiece(kCardlessI8);
    if (weight.tensor.rank() == 4 && depth % piece == 0) {
      AcceptShape(call, weight.name, weight.tensor,
                  {1, depth / piece, columns, piece});
      return weight.tensor.Arrange({1, 3, 2});
    }
    AcceptShape(call, weight.name, weight.tensor, {columns, depth});
    return weight.tensor.Arrange({1, 0});
  }

  NamedTensor gamma, beta, scale, offset, weight, descale, bias;
  int64_t columns;
};

void StorePreprocessed(Call call, const char* name, Tensor cache,
                       Tensor entries, Tensor slots, bool is_nz) {
  AcceptDtypes(call, name, cache, 1 << entries.dtype());
  AcceptRank(call, name, cache, 4);
  AcceptNonEmpty(call, name, cache);
  const int64_t width = entries.size(-1);
  const bool has_strips = is_nz && cache.size(3) != width;
  if (!has_strips)
    AcceptShape(call, name, cache, cache.sizes().First(2) + Shape{1, width});
  if (is_nz)
    cache = PagesOfNzMemory(call, name, cache, cache.size(has_strips ? 2 : 1),
                            width);
  StoreTokens(call, cache, entries, slots);
}

// Returns the latent and the rotary queries, and writes to the given caches.
std::array<Tensor, 2> Preprocess(Call call, const PreprocessArguments& in,
                                 Tensor latent_cache, Tensor rope_cache) {
  const int caching =
      in.cache_mode ? AcceptWords(call, "cache_mode", *in.cache_mode,
                                  {"krope_ctkv", "nzcache", "int8_nzcache"})
                    : 0;
  const bool is_static =
      in.quant_mode &&
      AcceptWords(call, "quant_mode", *in.quant_mode,
                  {"per_token_quant_symm", "per_tensor_quant_asymm"}) == 1;
  AcceptDtypes(call, "input", in.input, kHalves);
  AcceptRank(call, "input", in.input, 2);
  const Dtype dtype = in.input.dtype();
  const int64_t tokens = in.input.size(0);
  AcceptRank(call, "cos", in.cos, 2);
  AcceptMultiple(call, "cos", in.cos, 1, 2);
  const int64_t rotary = in.cos.size(1);
  AcceptRange(call, "the last size of cos", rotary, 2);
  AcceptDtypeOf(call, "cos", in.cos, "input", in.input);
  AcceptShape(call, "cos", in.cos, {tokens, rotary});
  AcceptLike(call, "sin", in.sin, "cos", in.cos);
  AcceptDtypes(call, "slotmapping", in.slotmapping, kAnyIndex);
  AcceptShape(call, "slotmapping", in.slotmapping, {tokens});
  AcceptDtypeOf(call, "wuk", in.wuk, "input", in.input);
  AcceptRanks(call, "wuk", in.wuk, 3, 4);
  AcceptNonEmpty(call, "wuk", in.wuk);
  const Tensor wuk = in.wuk.rank() == 3
                         ? in.wuk
                         : call.Reshape(in.wuk.Arrange({0, 2, 1, 3}),
                                        {in.wuk.size(0), in.wuk.size(2),
                                         in.wuk.size(1) * in.wuk.size(3)});
  const int64_t heads = wuk.size(0);
  const int64_t width = wuk.size(2);
  const int64_t rank = in.gamma1.numel();

  const PreprocessStage down = {{"gamma0", in.gamma0},
                                {"beta0", in.beta0},
                                {"quant_scale0", in.quant_scale0},
                                {"quant_offset0", in.quant_offset0},
                                {"wdqkv", in.wdqkv},
                                {"descale0", in.descale0},
                                {"bias0", in.bias0},
                                width + rotary + rank};
  const PreprocessStage up = {{"gamma1", in.gamma1},
                              {"beta1", in.beta1},
                              {"quant_scale1", in.quant_scale1},
                              {"quant_offset1", in.quant_offset1},
                              {"wuq", in.wuq},
                              {"descale1", in.descale1},
                              {"bias1", in.bias1},
                              heads * (wuk.size(1) + rotary)};
  const Tensor low = call.Cast(down.Apply(call, in.input, is_static), dtype);
  const Tensor queries =
      call.Cast(up.Apply(call, low.Narrow(1, width + rotary, rank), is_static),
                dtype)
          .Split(1, heads);
  const auto rotated = [&](Tensor by_head, int64_t first) {
    const Tensor x = by_head.Narrow(2, first, rotary);
    return Rotate(call, Pairing::kHalf, call.Temporary(dtype, x.sizes()), x,
                  in.cos.Unsqueeze(1), in.sin.Unsqueeze(1));
  };

  Tensor query = Absorb(call, queries, wuk);
  Tensor latent =
      LatentNorm(call, low.Narrow(1, 0, width),
                 Factors(call, "gamma2", in.gamma2, width), kPreprocessEpsilon);
  if (caching == 2) {
    const Tensor gains = Factors(call, "q_nope_scale", in.q_nope_scale, heads);
    query = ToCodes(call, query, {.times = gains.Unsqueeze(1)});
    latent = ToCodes(call, latent,
                     {.over = Factors(call, "ctkv_scale", in.ctkv_scale, 1)});
  }
  const Tensor slots = call.Cast(in.slotmapping, kCardlessI64);
  StorePreprocessed(call, "kv_cache", latent_cache,
                    call.Cast(latent, query.dtype()), slots, caching != 0);
  StorePreprocessed(call, "kv_cache_rope", rope_cache,
                    rotated(low.Unsqueeze(1), width), slots, caching != 0);
  return {query, rotated(queries, wuk.size(1))};
}

struct MlaPreprocess {
  static constexpr auto kOp = "atb::npu_mla_preprocess";
  static constexpr char kEnd[] = ") -> (Tensor, Tensor, Tensor, Tensor)";
  static constexpr auto kSignature = kJoined<kPreprocessStart, kEnd>;
  static constexpr auto kSizes =
      "rows = input.size(0), wuk.size(0)\n"
      "[*rows, gamma2.numel()], kv_cache, [*rows, cos.size(1)], kv_cache_rope";

  // The card leaves the other slots of the new caches unwritten.
  static std::array<Tensor, 4> Plan(Call call, const PreprocessArguments& in) {
    const Tensor latents = Cloned(call, in.kv_cache);
    const Tensor ropes = Cloned(call, in.kv_cache_rope);
    const auto [query, query_rope] = Preprocess(call, in, latents, ropes);
    return {query, latents, query_rope, ropes};
  }
};

struct MlaPreprocessOut {
  static constexpr auto kOp = "atb::npu_mla_preprocess.out";
  static constexpr char kEnd[] =
      ", Tensor(a!) q_out0, Tensor(b!) kv_cache_out0, Tensor(c!) q_out1, "
      "Tensor(d!) kv_cache_out1) -> (Tensor(a!), Tensor(b!), Tensor(c!), "
      "Tensor(d!))";
  static constexpr auto kSignature = kJoined<kPreprocessStart, kEnd>;
  static constexpr auto kSizes = "q_out0, kv_cache_out0, q_out1, kv_cache_out1";

  static std::array<Tensor, 4> Plan(Call call, const PreprocessArguments& in) {
    const std::array out = {call.Destination(0), call.Destination(1),
                            call.Destination(2), call.Destination(3)};
    AcceptLike(call, "kv_cache_out0", out[1], "kv_cache", in.kv_cache);
    AcceptLike(call, "kv_cache_out1", out[3], "kv_cache_rope",
               in.kv_cache_rope);
    const auto [query, query_rope] = Preprocess(call, in, out[1], out[3]);
    AcceptLike(call, "q_out0", out[0], "kv_cache", query);
    AcceptLike(call, "q_out1", out[2], "input", query_rope);
    call.Copy(out[0], query);
    call.Copy(out[2], query_rope);
    return out;
  }
};

}  // namespace

CARDLESS_EXPORT(MlaPreprocess, MlaPreprocessOut);

}  // namespace cardless
