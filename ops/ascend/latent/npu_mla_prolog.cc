// The MLA prologs, which compute everything that comes before multi-head latent
// attention: the queries, and the new entries of the two caches.

#include <array>
#include <cstdint>
#include <optional>

#include "ops/ascend/attention/joined.h"
#include "ops/ascend/latent/prolog.h"

namespace cardless {
namespace {

constexpr char kPrologStart[] =
    "(Tensor token_x, Tensor weight_dq, Tensor weight_uq_qr, Tensor weight_uk, "
    "Tensor weight_dkv_kr, Tensor rmsnorm_gamma_cq, Tensor rmsnorm_gamma_ckv, "
    "Tensor rope_sin, Tensor rope_cos, ";
constexpr char kPrologCaches[] =
    "Tensor cache_index, Tensor kv_cache, Tensor kr_cache, *, ";
constexpr char kPrologScales[] =
    "Tensor? dequant_scale_x=None, Tensor? dequant_scale_w_dq=None, Tensor? "
    "dequant_scale_w_uq_qr=None, Tensor? dequant_scale_w_dkv_kr=None, Tensor? "
    "quant_scale_ckv=None, Tensor? quant_scale_ckr=None, Tensor? "
    "smooth_scales_cq=None, ";
constexpr char kPrologV3Tensors[] =
    "Tensor? actual_seq_len=None, Tensor? k_nope_clip_alpha=None, ";
constexpr char kPrologOptions[] =
    "float rmsnorm_epsilon_cq=1e-05, float rmsnorm_epsilon_ckv=1e-05, str "
    "cache_mode=\"PA_BSND\"";
constexpr char kPrologV3Options[] =
    ", bool query_norm_flag=False, int weight_quant_mode=0, int "
    "kv_cache_quant_mode=0, int query_quant_mode=0, int ckvkr_repo_mode=0, int "
    "quant_scale_repo_mode=0, int tile_size=128, float qc_qr_scale=1.0, float "
    "kc_scale=1.0, int? token_x_dtype=None, int? weight_dq_dtype=None, int? "
    "weight_uq_qr_dtype=None, int? weight_dkv_kr_dtype=None, int? "
    "kv_cache_dtype=None) -> (Tensor, Tensor, Tensor, Tensor, Tensor";
constexpr char kPrologQuerySizes[] =
    "tokens, heads = token_x.shape[:-1], weight_uk.size(0)\n"
    "[*tokens, heads, weight_uk.size(2)], [*tokens, heads, rope_sin.size(-1)]";
constexpr char kPrologV3Sizes[] =
    ", [prod(tokens), heads, 1], [*tokens, weight_dq.size(1)], "
    "[prod(tokens), weight_dq.size(1) // 32 if weight_quant_mode == 3 else 1]";
constexpr char kPrologCacheSizes[] = ", kv_cache, kr_cache";

struct PrologV3Arguments : PrologArguments {
  CARDLESS_ARGUMENT(Tensor, actual_seq_len);
  CARDLESS_ARGUMENT(Tensor, k_nope_clip_alpha);
  CARDLESS_ARGUMENT(bool, query_norm_flag);
  CARDLESS_ARGUMENT(int64_t, weight_quant_mode);
  CARDLESS_ARGUMENT(int64_t, kv_cache_quant_mode);
  CARDLESS_ARGUMENT(int64_t, query_quant_mode);
  CARDLESS_ARGUMENT(int64_t, ckvkr_repo_mode);
  CARDLESS_ARGUMENT(int64_t, quant_scale_repo_mode);
  CARDLESS_ARGUMENT(int64_t, tile_size);
  CARDLESS_ARGUMENT(double, qc_qr_scale);
  CARDLESS_ARGUMENT(double, kc_scale);
  CARDLESS_ARGUMENT(std::optional<int64_t>, token_x_dtype);
  CARDLESS_ARGUMENT(std::optional<int64_t>, weight_dq_dtype);
  CARDLESS_ARGUMENT(std::optional<int64_t>, weight_uq_qr_dtype);
  CARDLESS_ARGUMENT(std::optional<int64_t>, weight_dkv_kr_dtype);
  CARDLESS_ARGUMENT(std::optional<int64_t>, kv_cache_dtype);
};

struct MlaProlog {
  static constexpr auto kOp = "npu::npu_mla_prolog";
  static constexpr char kEnd[] = ") -> (Tensor, Tensor, Tensor, Tensor)";
  static constexpr auto kSignature =
      kJoined<kPrologStart, kPrologCaches, kPrologScales, kPrologOptions, kEnd>;
  static constexpr auto kSizes = kJoined<kPrologQuerySizes, kPrologCacheSizes>;
  static constexpr auto kWrites = "kv_cache kr_cache";
  static constexpr auto kAliases = "_ _ kv_cache kr_cache";

  static std::array<Tensor, 4> Plan(Call call, const PrologArguments& in) {
    // This version has no result for the scales of an int8 query.
    AcceptDtypes(call, "token_x", in.token_x, kInFloat32);
    const Prolog prolog(call, in, PrologModes::Of(in));
    prolog.Store(in.kv_cache, in.kr_cache);
    return {prolog.query(), prolog.query_rope(), in.kv_cache, in.kr_cache};
  }
};

struct MlaPrologV2 : MlaProlog {
  static constexpr auto kOp = "npu::npu_mla_prolog_v2";
  static constexpr char kEnd[] =
      ") -> (Tensor, Tensor, Tensor, Tensor, Tensor)";
  static constexpr auto kSignature =
      kJoined<kPrologStart, kPrologCaches, kPrologScales, kPrologOptions, kEnd>;
  static constexpr char kScaleSizes[] =
      ", [prod(tokens), heads, 1] if token_x.dtype == torch.int8 and "
      "quant_scale_ckv is not None else [1]";
  static constexpr auto kSizes =
      kJoined<kPrologQuerySizes, kPrologCacheSizes, kScaleSizes>;
  static constexpr auto kAliases = "_ _ kv_cache kr_cache _";

  static std::array<Tensor, 5> Plan(Call call, const PrologArguments& in) {
    const Prolog prolog(call, in, PrologModes::Of(in));
    Tensor scales = prolog.query_scales();
    if (!scales) scales = ZerosResult(call, 4, kCardlessF32, {1});
    prolog.Store(in.kv_cache, in.kr_cache);
    return {prolog.query(), prolog.query_rope(), in.kv_cache, in.kr_cache,
            scales};
  }
};

std::array<Tensor, 5> PrologV3(Call call, const PrologV3Arguments& in,
                               Tensor kv_cache, Tensor kr_cache) {
  AcceptRange(call, "weight_quant_mode", in.weight_quant_mode, 0,
              kHiFloat8Weights);
  const bool is_hifloat8 = in.weight_quant_mode == kHiFloat8Weights;
  const auto accept = [&](const char* name, Code code, bool is_needed) {
    call.Check(
        is_needed ? elements::kHiFloat8.IsNamedBy(code) : !code || is_hifloat8,
        "`", name,
        "` has to be hifloat8 if `weight_quant_mode` is 5, and None otherwise");
  };
  accept("token_x_dtype", in.token_x_dtype, is_hifloat8);
  accept("weight_dq_dtype", in.weight_dq_dtype, is_hifloat8);
  accept("weight_uq_qr_dtype", in.weight_uq_qr_dtype, is_hifloat8);
  accept("weight_dkv_kr_dtype", in.weight_dkv_kr_dtype, is_hifloat8);
  accept("kv_cache_dtype", in.kv_cache_dtype,
         is_hifloat8 && in.kv_cache_quant_mode != kFloatCache);
  AcceptRange(call, "kv_cache_quant_mode", in.kv_cache_quant_mode, 0, kPerTile);
  // The other two modes decide whether the query is quantized.
  AcceptRange(call, "query_quant_mode", in.query_quant_mode, 0, 1);
  const Shape combined = {in.kv_cache_quant_mode == kPerTile};
  AcceptValues(call, "ckvkr_repo_mode", in.ckvkr_repo_mode, combined);
  AcceptValues(call, "quant_scale_repo_mode", in.quant_scale_repo_mode,
               combined);
  const Prolog prolog(
      call, in,
      {in.weight_quant_mode, in.kv_cache_quant_mode, in.qc_qr_scale,
       in.kc_scale, in.tile_size, in.k_nope_clip_alpha, in.actual_seq_len});
  prolog.Store(kv_cache, kr_cache);
  const auto or_empty = [&](Tensor tensor, bool is_wanted, Dtype dtype) {
    return tensor && is_wanted ? tensor : call.Temporary(dtype, {0});
  };
  return {prolog.query(), prolog.query_rope(),
          or_empty(prolog.query_scales(), true, kCardlessF32),
          or_empty(prolog.query_norm(), in.query_norm_flag,
                   in.weight_uq_qr.dtype()),
          or_empty(prolog.norm_scales(), in.query_norm_flag,
                   in.weight_quant_mode == kMxWeights ? kCardlessF8E8M0
                                                      : kCardlessF32)};
}

struct MlaPrologV3 {
  static constexpr auto kOp = "npu::npu_mla_prolog_v3";
  static constexpr char kCaches[] =
      "Tensor(a!) kv_cache, Tensor(b!) kr_cache, *, Tensor? cache_index=None, ";
  static constexpr char kEnd[] = ")";
  static constexpr auto kSignature =
      kJoined<kPrologStart, kCaches, kPrologScales, kPrologV3Tensors,
              kPrologOptions, kPrologV3Options, kEnd>;
  static constexpr auto kSizes = kJoined<kPrologQuerySizes, kPrologV3Sizes>;
  static constexpr DtypeSet kStorageDtypes = kFloat8s;

  static std::array<Tensor, 5> Plan(Call call, const PrologV3Arguments& in) {
    return PrologV3(call, in, in.kv_cache, in.kr_cache);
  }
};

struct MlaPrologV3Functional {
  static constexpr auto kOp = "npu::npu_mla_prolog_v3_functional";
  static constexpr char kCaches[] =
      "Tensor kv_cache, Tensor kr_cache, *, Tensor? cache_index=None, ";
  static constexpr char kEnd[] = ", Tensor, Tensor)";
  static constexpr auto kSignature =
      kJoined<kPrologStart, kCaches, kPrologScales, kPrologV3Tensors,
              kPrologOptions, kPrologV3Options, kEnd>;
  static constexpr auto kSizes =
      kJoined<kPrologQuerySizes, kPrologV3Sizes, kPrologCacheSizes>;
  static constexpr DtypeSet kStorageDtypes = kFloat8s;

  static std::array<Tensor, 7> Plan(Call call, const PrologV3Arguments& in) {
    const Tensor kv_cache = Cloned(call, in.kv_cache);
    const Tensor kr_cache = Cloned(call, in.kr_cache);
    const auto [query, rope, scales, norm, norm_scales] =
        PrologV3(call, in, kv_cache, kr_cache);
    return {query, rope, scales, norm, norm_scales, kv_cache, kr_cache};
  }
};

}  // namespace

CARDLESS_EXPORT(MlaProlog, MlaPrologV2, MlaPrologV3, MlaPrologV3Functional);

}  // namespace cardless
