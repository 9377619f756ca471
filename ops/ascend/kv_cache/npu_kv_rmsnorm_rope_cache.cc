// Takes the projected keys of DeepSeek's multi-head latent attention, applies
// RMS normalization and rotary embedding, and stores them in the KV caches.

#include <array>
#include <cstdint>

#include "ops/ascend/kv_cache/pages.h"
#include "ops/ascend/normalization/rms.h"
#include "ops/ascend/rotary/rotation.h"

namespace cardless {
namespace {

// What an element of `index` refers to.
enum class Addressing : uint8_t {
  kPosition,  // It is a token's position in the block of its own sequence.
  kSlot,      // It is a token's slot in the whole cache.
  kBlock,  // It is any slot of the block that receives the next run of tokens.
};

struct CacheMode {
  static CacheMode Named(Call call, Text name) {
    constexpr CacheMode kModes[] = {
        {Addressing::kPosition, false}, {Addressing::kSlot, false},
        {Addressing::kSlot, false},     {Addressing::kSlot, true},
        {Addressing::kBlock, false},    {Addressing::kBlock, true}};
    return kModes[AcceptWords(
        call, "cache_mode", name,
        {"Norm", "PA", "PA_BNSD", "PA_NZ", "PA_BLK_BNSD", "PA_BLK_NZ"})];
  }

  Addressing addressing;
  bool is_nz;
};

// Returns the same view of a cache as PagesOf(). For this operator, an NZ cache
// has the shape of a plain one, and only its memory order differs.
Tensor LatentPages(Call call, const char* name, Tensor cache, CacheMode mode,
                   Tensor tokens) {
  AcceptDtypes(call, name, cache, 1 << tokens.dtype());
  AcceptRank(call, name, cache, 4);
  AcceptNonEmpty(call, name, cache);
  const int64_t width = tokens.size(3);
  if (mode.addressing == Addressing::kPosition) {
    AcceptShape(call, name, cache, {tokens.size(0), 1, cache.size(2), width});
    return cache.Arrange({0, 2, 1, 3});
  }
  AcceptShape(call, name, cache, {cache.size(0), cache.size(1), 1, width});
  if (!mode.is_nz) return cache;
  return PagesOfNzMemory(call, name, cache, cache.size(1), width);
}

// Converts `index` to slots. Both tensors have one row for each sequence.
struct SlotsOfIndex {
  void operator()(Run run, View<int64_t> slots,
                  View<const int64_t> index) const {
    if (slots.numel() == 0) return;
    for (int64_t sequence = 0; sequence < slots.size(0); ++sequence) {
      for (int64_t i = 0; i < slots.size(1); ++i) {
        const int64_t at = index.row(sequence)[by_block ? i / block_size : i];
        int64_t& slot = slots.row(sequence)[i] = -1;
        if (at < 0) continue;
        if (at >= (by_block ? blocks : 1) * block_size) {
          run.Fail(kCardlessIndexError, "`index` holds ", at,
                   ", which is out of bounds for the cache");
        } else {
          slot = by_block ? at - at % block_size + i % block_size
                          : sequence * block_size + at;
        }
      }
    }
  }

  int64_t blocks;
  int64_t block_size;
  bool by_block;
};

Tensor LatentSlots(Call call, Tensor index, Addressing addressing, Tensor pages,
                   int64_t batch, int64_t length) {
  AcceptDtypes(call, "index", index, kAnyIndex);
  const bool by_block = addressing == Addressing::kBlock;
  const int64_t block_size = pages.size(1);
  const Shape rows = {
      batch, by_block ? (length + block_size - 1) / block_size : length};
  AcceptShape(
      call, "index", index,
      addressing == Addressing::kPosition ? rows : Shape{rows.Product()});
  index = call.Cast(index, kCardlessI64);
  if (addressing == Addressing::kSlot) return index;
  const Tensor slots = call.Temporary(kCardlessI64, {batch, length});
  Launch(call, SlotsOfIndex{pages.size(0), block_size, by_block}, Writes(slots),
         Reads(call.Reshape(index, rows)));
  return call.Flatten(slots);
}

struct ScaledToInt8 : OnFloats<3> {
  template <typename V>
  static V Apply(V x, V scale, V offset) {
    return Round<kCardlessToEven>(
        Minimum(Maximum(x * scale + offset, V(-128)), V(127)));
  }
};

// Returns what is stored in the cache. That is `rounded`, or `exact` quantized
// to int8 if there is a scale.
Tensor Cached(Call call, const char* scale_name, Tensor scale,
              const char* offset_name, Tensor offset, Tensor exact,
              Tensor rounded) {
  if (!scale && !offset) return rounded;
  Require(call, scale_name, scale, "with its offset");
  AcceptDtypes(call, scale_name, scale, kFloats);
  AcceptShape(call, scale_name, scale, {exact.size(3)});
  AcceptDtypes(call, offset_name, offset, kFloats);
  AcceptShape(call, offset_name, offset, scale.sizes());
  return call.Cast(Map<ScaledToInt8>(call, {exact, scale, Value(offset).Or(0)}),
                   kCardlessI8);
}

struct KvCacheArguments : NamedArguments {
  CARDLESS_ARGUMENT(Tensor, kv);
  CARDLESS_ARGUMENT(Tensor, gamma);
  CARDLESS_ARGUMENT(Tensor, cos);
  CARDLESS_ARGUMENT(Tensor, sin);
  CARDLESS_ARGUMENT(Tensor, index);
  CARDLESS_ARGUMENT(Tensor, k_cache);
  CARDLESS_ARGUMENT(Tensor, ckv_cache);
  CARDLESS_ARGUMENT(Tensor, k_rope_scale);
  CARDLESS_ARGUMENT(Tensor, c_kv_scale);
  CARDLESS_ARGUMENT(Tensor, k_rope_offset);
  CARDLESS_ARGUMENT(Tensor, c_kv_offset);
  CARDLESS_ARGUMENT(Tensor, v);
  CARDLESS_ARGUMENT(double, epsilon);
  CARDLESS_ARGUMENT(Text, cache_mode);
  // Without this the card leaves the last two results unwritten. cardless
  // always writes them.
  CARDLESS_ARGUMENT(bool, is_output_kv);
};

// Returns the new entries of the two caches, in fp32. Without `v`, `kv` holds a
// latent vector that is normalized, followed by a key that is rotated. With
// `v`, all of `kv` is a key that is normalized, and whose first features are
// then rotated.
std::array<Tensor, 2> KeyAndValue(Call call, const KvCacheArguments& in) {
  AcceptDtypes(call, "gamma", in.gamma, kFloats);
  AcceptRank(call, "gamma", in.gamma, 1);
  AcceptNonEmpty(call, "gamma", in.gamma);
  AcceptRank(call, "cos", in.cos, 4);
  const Shape tokens = {in.kv.size(0), 1, in.kv.size(2)};
  const int64_t normalized = in.gamma.size(0);
  const int64_t rotary = in.cos.size(3);
  AcceptRange(call, "the last size of cos", rotary, 1,
              in.v ? normalized : INT32_MAX);
  AcceptShape(call, "kv", in.kv,
              tokens + Shape{normalized + (in.v ? 0 : rotary)});
  if (in.v) {
    AcceptDtypes(call, "v", in.v, kFloats);
    AcceptRank(call, "v", in.v, 4);
    AcceptShape(call, "v", in.v, tokens + Shape{in.v.size(3)});
  }

  const Tensor x = call.Cast(in.kv, kCardlessF32);
  const Tensor y = call.Temporary(kCardlessF32, tokens + Shape{normalized});
  RmsNormalize(call, y, x.Narrow(3, 0, normalized), in.gamma, in.epsilon);
  const Tensor unrotated =
      in.v ? y.Narrow(3, 0, rotary) : x.Narrow(3, normalized, rotary);
  const Tensor rotated = DeinterleaveAndRotate(
      call, call.Temporary(kCardlessF32, unrotated.sizes()), unrotated, in.cos,
      in.sin);
  if (!in.v) return {rotated, y};
  call.Copy(unrotated, rotated);
  // Cast() would return an fp32 `v` itself, and a result would then alias it.
  return {y, call.Copy(call.Temporary(kCardlessF32, in.v.sizes()), in.v)};
}

struct KvRmsNormRopeCache {
  static constexpr auto kOp = "npu::npu_kv_rmsnorm_rope_cache";
  static constexpr auto kSignature =
      "(Tensor kv, Tensor gamma, Tensor cos, Tensor sin, Tensor index, Tensor "
      "k_cache, Tensor ckv_cache, *, Tensor? k_rope_scale=None, Tensor? "
      "c_kv_scale=None, Tensor? k_rope_offset=None, Tensor? c_kv_offset=None, "
      "Tensor? v=None, float epsilon=1e-5, str cache_mode='Norm', bool "
      "is_output_kv=False) -> (Tensor, Tensor, Tensor, Tensor)";
  static constexpr auto kSizes =
      "tokens = kv.shape[:3]\n"
      "k_cache, ckv_cache, [*tokens, k_cache.size(3)], [*tokens, "
      "ckv_cache.size(3)]";
  static constexpr auto kWrites = "k_cache ckv_cache";
  static constexpr auto kAliases = "k_cache ckv_cache";

  static std::array<Tensor, 4> Plan(Call call, const KvCacheArguments& in) {
    const CacheMode mode = CacheMode::Named(call, in.cache_mode);
    AcceptDtypes(call, "kv", in.kv, kHalves | 1 << kCardlessF32);
    AcceptRank(call, "kv", in.kv, 4);
    const auto [exact_k, exact_ckv] = KeyAndValue(call, in);
    const Tensor k = call.Cast(exact_k, in.kv.dtype());
    const Tensor ckv = call.Cast(exact_ckv, in.kv.dtype());

    const Tensor keys = Cached(call, "k_rope_scale", in.k_rope_scale,
                               "k_rope_offset", in.k_rope_offset, exact_k, k);
    const Tensor values = Cached(call, "c_kv_scale", in.c_kv_scale,
                                 "c_kv_offset", in.c_kv_offset, exact_ckv, ckv);
    const Tensor key_pages =
        LatentPages(call, "k_cache", in.k_cache, mode, keys);
    const Tensor value_pages =
        LatentPages(call, "ckv_cache", in.ckv_cache, mode, values);
    AcceptShape(call, "ckv_cache", in.ckv_cache,
                in.k_cache.sizes().First(3) + Shape{ckv.size(3)});
    const Tensor slots = LatentSlots(call, in.index, mode.addressing, key_pages,
                                     in.kv.size(0), in.kv.size(2));
    StoreTokens(call, key_pages, keys, slots);
    StoreTokens(call, value_pages, values, slots);
    return {in.k_cache, in.ckv_cache, k, ckv};
  }
};

}  // namespace

CARDLESS_EXPORT(KvRmsNormRopeCache);

}  // namespace cardless
