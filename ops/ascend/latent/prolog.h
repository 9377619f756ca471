// The computation that all versions of the MLA prolog share.

#ifndef CARDLESS_OPS_ASCEND_LATENT_PROLOG_H_
#define CARDLESS_OPS_ASCEND_LATENT_PROLOG_H_

#include <cstdint>

#include "ops/ascend/latent/prolog_caches.h"
#include "ops/ascend/rotary/rotation.h"

namespace cardless {
inline namespace CARDLESS_ISA {

struct PrologArguments : NamedArguments {
  CARDLESS_ARGUMENT(Tensor, token_x);
  CARDLESS_ARGUMENT(Tensor, weight_dq);
  CARDLESS_ARGUMENT(Tensor, weight_uq_qr);
  CARDLESS_ARGUMENT(Tensor, weight_uk);
  CARDLESS_ARGUMENT(Tensor, weight_dkv_kr);
  CARDLESS_ARGUMENT(Tensor, rmsnorm_gamma_cq);
  CARDLESS_ARGUMENT(Tensor, rmsnorm_gamma_ckv);
  CARDLESS_ARGUMENT(Tensor, rope_sin);
  CARDLESS_ARGUMENT(Tensor, rope_cos);
  CARDLESS_ARGUMENT(Tensor, cache_index);
  CARDLESS_ARGUMENT(Tensor, kv_cache);
  CARDLESS_ARGUMENT(Tensor, kr_cache);
  CARDLESS_ARGUMENT(Tensor, dequant_scale_x);
  CARDLESS_ARGUMENT(Tensor, dequant_scale_w_dq);
  CARDLESS_ARGUMENT(Tensor, dequant_scale_w_uq_qr);
  CARDLESS_ARGUMENT(Tensor, dequant_scale_w_dkv_kr);
  CARDLESS_ARGUMENT(Tensor, quant_scale_ckv);
  CARDLESS_ARGUMENT(Tensor, quant_scale_ckr);
  CARDLESS_ARGUMENT(Tensor, smooth_scales_cq);
  CARDLESS_ARGUMENT(double, rmsnorm_epsilon_cq);
  CARDLESS_ARGUMENT(double, rmsnorm_epsilon_ckv);
  CARDLESS_ARGUMENT(Text, cache_mode);
};

// The values of `weight_quant_mode`, and of `kv_cache_quant_mode`.
enum PrologWeights : uint8_t {
  kFloatWeights,
  kInt8Upward,
  kInt8Weights,
  kMxWeights,
  kFloat8Weights,
  kHiFloat8Weights
};
enum PrologCache : uint8_t { kFloatCache, kPerTensor, kPerChannel, kPerTile };

// What only the third version has arguments for.
struct PrologModes {
  // The earlier versions infer the modes from their tensors.
  static PrologModes Of(const PrologArguments& in) {
    if (in.token_x.dtype() == kCardlessI8)
      return {kInt8Weights, in.quant_scale_ckv ? kPerTensor : kFloatCache};
    return {
        in.weight_uq_qr.dtype() == kCardlessI8 ? kInt8Upward : kFloatWeights,
        in.quant_scale_ckv ? kPerChannel : kFloatCache};
  }

  ElementType element() const {
    if (weights <= kInt8Weights) return elements::kInt8;
    return weights == kHiFloat8Weights ? elements::kHiFloat8 : elements::kE4M3;
  }

  int64_t weights;
  int64_t cache;
  double query_gain = 1;
  double key_gain = 1;
  int64_t tile_size = 0;
  Tensor clip_alpha;
  Tensor ends;
};

// The constructor checks the arguments and computes the queries.
class Prolog {
 public:
  Prolog(Call call, const PrologArguments& in, const PrologModes& modes)
      : call_(call), in_(in), modes_(modes) {
    AcceptOperands();
    x_.values = call.Reshape(in.token_x, {count(), in.token_x.size(-1)});
    if (is_mx()) {
      x_.values =
          DecodedMxRows(call, x_.values, "dequant_scale_x", in.dequant_scale_x);
    } else {
      x_.scales = ScalesFor(kInt8Weights, "dequant_scale_x", in.dequant_scale_x,
                            count());
    }
    if (modes.cache == kPerTensor) {
      Require(call, "quant_scale_ckv", in.quant_scale_ckv,
              "for a quantized cache");
      AcceptNonEmpty(call, "quant_scale_ckv", in.quant_scale_ckv);
      // The second version takes a row of scales, and reads only the first.
      cache_scale_ =
          Factors(call, "quant_scale_ckv",
                  call.Flatten(in.quant_scale_ckv).Narrow(0, 0, 1), 1);
    }
    Compress();
    ComputeQueries();
  }

  void Store(Tensor kv_cache, Tensor kr_cache) const {
    const PrologCaches caches(call_, in_.cache_mode, tokens_, kv_cache,
                              in_.cache_index, modes_.ends);
    const int64_t width = in_.weight_uk.size(2);
    const Tensor both =
        Times(x_, in_.weight_dkv_kr, kInt8Weights, "dequant_scale_w_dkv_kr",
              in_.dequant_scale_w_dkv_kr);
    Tensor latent =
        LatentNorm(call_, both.Narrow(1, 0, width), in_.rmsnorm_gamma_ckv,
                   in_.rmsnorm_epsilon_ckv, modes_.key_gain);
    Tensor rope = Rotated(both.Unsqueeze(1), width).Arrange({0, 2});
    if (modes_.cache == kPerChannel) {
      latent = ToCodes(call_, latent,
                       {.times = Factors(call_, "quant_scale_ckv",
                                         in_.quant_scale_ckv, width)});
      rope = ToCodes(call_, rope,
                     {.times = Factors(call_, "quant_scale_ckr",
                                       in_.quant_scale_ckr, rotary())});
    } else {
      rope = call_.Cast(rope, dtype());
    }
    if (modes_.cache == kPerTile)
      return caches.Store("kv_cache", kv_cache,
                          TiledEntries(call_, latent, rope, modes_.tile_size,
                                       modes_.clip_alpha, modes_.element()));
    if (modes_.cache == kPerTensor)
      latent =
          ToCodes(call_, latent, {.times = cache_scale_}, modes_.element());
    if (modes_.cache == kFloatCache) latent = call_.Cast(latent, dtype());
    caches.Store("kv_cache", kv_cache, latent);
    caches.Store("kr_cache", kr_cache, rope);
  }

  Tensor query() const { return ByToken(query_.values); }
  Tensor query_rope() const { return ByToken(query_rope_); }
  Tensor query_norm() const { return ByToken(compressed_.values); }
  // These two are absent unless their tensor is quantized.
  Tensor query_scales() const { return AsColumn(query_.scales); }
  Tensor norm_scales() const {
    return is_mx() ? compressed_.scales : AsColumn(compressed_.scales);
  }

 private:
  Dtype dtype() const { return in_.weight_uk.dtype(); }
  bool is_mx() const { return modes_.weights == kMxWeights; }
  int64_t count() const { return tokens_.Product(); }
  int64_t rotary() const { return in_.rope_sin.size(-1); }

  Tensor ByToken(Tensor tensor) const {
    return call_.Reshape(tensor, tokens_ + tensor.sizes().From(1));
  }
  Tensor AsColumn(Tensor scales) const {
    return scales ? call_.Reshape(scales, scales.sizes() + Shape{1}) : scales;
  }

  void AcceptOperands() {
    AcceptRanks(call_, "token_x", in_.token_x, 2, 3);
    tokens_ = in_.token_x.sizes().First(in_.token_x.rank() - 1);
    AcceptDtypes(call_, "weight_uk", in_.weight_uk, kInFloat32);
    AcceptRank(call_, "weight_uk", in_.weight_uk, 3);
    AcceptNonEmpty(call_, "weight_uk", in_.weight_uk);
    AcceptRank(call_, "weight_dq", in_.weight_dq, 2);
    AcceptNonEmpty(call_, "weight_dq", in_.weight_dq);
    AcceptRank(call_, "rope_sin", in_.rope_sin, in_.token_x.rank());
    AcceptMultiple(call_, "rope_sin", in_.rope_sin, -1, 2);
    const auto accept = [&](const char* name, Tensor tensor, DtypeSet dtypes,
                            const Shape& sizes) {
      AcceptDtypes(call_, name, tensor, dtypes);
      AcceptShape(call_, name, tensor, sizes);
    };
    const ElementType element = modes_.element();
    const Dtype codes =
        element == elements::kE4M3 ? kCardlessF8E4M3 : element.storage;
    const auto operand = [&](const char* name, Tensor tensor,
                             PrologWeights least, const Shape& sizes) {
      AcceptModeDtype(call_, name, tensor,
                      modes_.weights >= least ? codes : dtype());
      AcceptShape(call_, name, tensor, sizes);
    };
    const int64_t hidden = in_.token_x.size(-1);
    const int64_t rank = in_.weight_dq.size(1);
    const Shape absorbing = in_.weight_uk.sizes();
    operand("token_x", in_.token_x, kInt8Weights, tokens_ + Shape{hidden});
    operand("weight_dq", in_.weight_dq, kInt8Weights, {hidden, rank});
    operand("weight_uq_qr", in_.weight_uq_qr, kInt8Upward,
            {rank, absorbing[0] * (absorbing[1] + rotary())});
    operand("weight_dkv_kr", in_.weight_dkv_kr, kInt8Weights,
            {hidden, absorbing[2] + rotary()});
    accept("rmsnorm_gamma_cq", in_.rmsnorm_gamma_cq, kInFloat32, {rank});
    accept("rmsnorm_gamma_ckv", in_.rmsnorm_gamma_ckv, kInFloat32,
           {absorbing[2]});
    accept("rope_sin", in_.rope_sin, kInFloat32, tokens_ + Shape{rotary()});
    accept("rope_cos", in_.rope_cos, kInFloat32, in_.rope_sin.sizes());
  }

  // Returns the scales of an operand that is quantized from the mode `least`
  // on.
  Tensor ScalesFor(PrologWeights least, const char* name, Tensor scales,
                   int64_t size) const {
    if (modes_.weights >= least) return Factors(call_, name, scales, size);
    AcceptOnlyNone(call_, name, scales, "unless its operand is quantized");
    return {};
  }

  // Multiplies by a weight that is quantized from the mode `least` on. For MX,
  // `x` has already been decoded.
  Tensor Times(const Activations& x, Tensor weight, PrologWeights least,
               const char* name, Tensor scales) const {
    if (is_mx())
      return Project(call_, x,
                     DecodedMxRows(call_, weight.Arrange({1, 0}), name, scales)
                         .Arrange({1, 0}),
                     {});
    return Project(call_, x, weight,
                   ScalesFor(least, name, scales, weight.size(1)), {},
                   modes_.element());
  }

  // Rotates the features of [tokens, heads, features] from `first` on.
  Tensor Rotated(Tensor heads, int64_t first) const {
    const Tensor x = heads.Narrow(2, first, rotary());
    const Tensor y = call_.Temporary(kCardlessF32, x.sizes());
    if (y.numel() == 0) return y;
    const auto table = [&](Tensor tensor) {
      return call_.Reshape(tensor, {count(), 1, 1, rotary()});
    };
    DeinterleaveAndRotate(call_, y.Unsqueeze(1),
                          AsFloat32(call_, x).Unsqueeze(1), table(in_.rope_cos),
                          table(in_.rope_sin));
    return y;
  }

  void Compress() {
    const int64_t rank = in_.weight_dq.size(1);
    Tensor norm = LatentNorm(
        call_,
        Times(x_, in_.weight_dq, kInt8Weights, "dequant_scale_w_dq",
              in_.dequant_scale_w_dq),
        in_.rmsnorm_gamma_cq, in_.rmsnorm_epsilon_cq, modes_.query_gain);
    if (in_.smooth_scales_cq)
      norm = Rescaled(call_, norm,
                      {.times = ScalesFor(kInt8Upward, "smooth_scales_cq",
                                          in_.smooth_scales_cq, rank)});
    if (modes_.weights == kFloatWeights) {
      compressed_ = {call_.Cast(norm, dtype())};
    } else if (is_mx()) {
      const auto [codes, pairs] = Invoke<2>(call_, "npu::npu_dynamic_mx_quant",
                                            call_.Cast(norm, dtype()), -1,
                                            "rint", elements::kE4M3.code);
      AcceptMultiple(call_, "weight_dq", in_.weight_dq, 1, 64);
      compressed_ = {
          codes,
          WithTrueDtype(call_, call_.Reshape(pairs, {count(), rank / 32}),
                        elements::kE8M0)};
    } else {
      compressed_ = QuantizedByRow(call_, norm, modes_.element());
    }
  }

  void ComputeQueries() {
    const Activations x =
        is_mx() ? Activations{DecodedMxRows(call_, compressed_.values,
                                            "dequant_scale_q_norm",
                                            compressed_.scales)}
                : compressed_;
    const Tensor heads =
        Times(x, in_.weight_uq_qr, kInt8Upward, "dequant_scale_w_uq_qr",
              in_.dequant_scale_w_uq_qr)
            .Split(1, in_.weight_uk.size(0));
    query_ = {Absorb(call_, heads, in_.weight_uk)};
    query_rope_ = call_.Cast(Rotated(heads, in_.weight_uk.size(1)), dtype());
    if (modes_.weights < kInt8Weights || modes_.cache != kPerTensor) return;
    // Attention dequantizes the sum of the two parts of a score, so the rotary
    // part is divided in advance by the scales of the quantized part.
    query_ = QuantizedByRow(call_, query_.values, modes_.element());
    query_rope_ =
        Rescale(call_, call_.Temporary(dtype(), query_rope_.sizes()),
                query_rope_, {.times = cache_scale_, .over = query_scales()});
  }

  Call call_;
  const PrologArguments& in_;
  PrologModes modes_;
  Shape tokens_;
  Activations x_;
  Tensor cache_scale_;
  Activations compressed_;
  Activations query_;
  Tensor query_rope_;
};

}  // namespace CARDLESS_ISA
}  // namespace cardless

#endif  // CARDLESS_OPS_ASCEND_LATENT_PROLOG_H_
