// The keys of DeepSeek's latent attention, from projection to cache.

#include <array>
#include <cstdint>

#include "ops/ascend/kv_cache/pages.h"
#include "ops/ascend/normalization/rms.h"
#include "ops/ascend/rotary/rotation.h"

namespace cardless {
namespace {

constexpr int64_t kRotaryWidth = 64;

// What a value of `index` names.
enum class Addressing : uint8_t {
  kPosition,  // A token's place in its own sequence's block.
  kSlot,
  kBlock,  // A slot in the block for a block's worth of a sequence.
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

// As PagesOf() gives them. An NZ cache has the shape of a plain one here.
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
  call.Check(cache.is_contiguous(), "`", name,
             "` has to be contiguous in an NZ `cache_mode`");
  const int64_t piece = NzPiece(cache.dtype());
  return call
      .Reshape(cache, {cache.size(0), width / piece, cache.size(1), piece})
      .Arrange({0, 2, 1, 3});
}

// Both tensors have a row for each sequence.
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
  AcceptDtypes(call, "index", index, kLongIndex);
  const bool by_block = addressing == Addressing::kBlock;
  const int64_t block_size = pages.size(1);
  const Shape rows = {
      batch, by_block ? (length + block_size - 1) / block_size : length};
  AcceptShape(
      call, "index", index,
      addressing == Addressing::kPosition ? rows : Shape{rows.Product()});
  if (addressing == Addressing::kSlot) return index;
  const Tensor slots = call.Temporary(kCardlessI64, {batch, length});
  Launch(call, SlotsOfIndex{pages.size(0), block_size, by_block}, Writes(slots),
         Reads(call.Reshape(index, rows)));
  return call.Flatten(slots);
}

struct ScaledToInt8 : OnFloats<2> {
  template <typename V>
  static V Apply(V x, V scale) {
    return Round<kCardlessToEven>(Minimum(Maximum(x * scale, V(-128)), V(127)));
  }
};

// What goes into the cache: `rounded`, or with a scale `exact` as int8.
Tensor Cached(Call call, const char* name, Tensor scale, Tensor exact,
              Tensor rounded) {
  if (!scale) return rounded;
  AcceptDtypes(call, name, scale, kWideFloats);
  AcceptShape(call, name, scale, {exact.size(3)});
  return call.Cast(Map<ScaledToInt8>(call, {exact, scale}), kCardlessI8);
}

// Gives the two caches' contents in float32. Without `v`, `kv` is a latent that
// is normalised and a key that turns. With it, `kv` is a key that is normalised
// and whose start then turns.
std::array<Tensor, 2> KeyAndValue(Call call, Tensor kv, Tensor v, Tensor gamma,
                                  Tensor cos, Tensor sin, double eps) {
  const Shape tokens = {kv.size(0), 1, kv.size(2)};
  const int64_t normalized = v ? 192 : 512;
  AcceptShape(call, "kv", kv,
              tokens + Shape{normalized + (v ? 0 : kRotaryWidth)});
  AcceptDtypeOf(call, "v", v, "kv", kv);
  AcceptShape(call, "v", v, tokens + Shape{128});
  AcceptDtypeOf(call, "gamma", gamma, "kv", kv);
  AcceptShape(call, "gamma", gamma, {normalized});
  AcceptDtypeOf(call, "cos", cos, "kv", kv);

  const Tensor x = call.Cast(kv, kCardlessF32);
  const Tensor y = call.Temporary(kCardlessF32, tokens + Shape{normalized});
  RmsNormalize(call, y, x.Narrow(3, 0, normalized), gamma, eps);
  const Tensor turning =
      v ? y.Narrow(3, 0, kRotaryWidth) : x.Narrow(3, normalized, kRotaryWidth);
  const Tensor turned = DeinterleaveAndRotate(
      call, call.Temporary(kCardlessF32, turning.sizes()), turning, cos, sin);
  if (!v) return {turned, y};
  call.Copy(turning, turned);
  return {y, call.Cast(v, kCardlessF32)};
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

  // Without `is_output_kv` the card leaves the last two results unwritten.
  static std::array<Tensor, 4> Plan(Call call, Tensor kv, Tensor gamma,
                                    Tensor cos, Tensor sin, Tensor index,
                                    Tensor k_cache, Tensor ckv_cache,
                                    Tensor k_scale, Tensor ckv_scale,
                                    Tensor k_offset, Tensor ckv_offset,
                                    Tensor v, double eps, Text cache_mode,
                                    bool /*is_output_kv*/) {
    const CacheMode mode = CacheMode::Named(call, cache_mode);
    AcceptDtypes(call, "kv", kv, kHalves);
    AcceptRank(call, "kv", kv, 4);
    AcceptDefault(call, "k_rope_offset", !k_offset);
    AcceptDefault(call, "c_kv_offset", !ckv_offset);
    const auto [exact_k, exact_ckv] =
        KeyAndValue(call, kv, v, gamma, cos, sin, eps);
    const Tensor k = call.Cast(exact_k, kv.dtype());
    const Tensor ckv = call.Cast(exact_ckv, kv.dtype());

    const Tensor keys = Cached(call, "k_rope_scale", k_scale, exact_k, k);
    const Tensor values = Cached(call, "c_kv_scale", ckv_scale, exact_ckv, ckv);
    const Tensor key_pages = LatentPages(call, "k_cache", k_cache, mode, keys);
    const Tensor value_pages =
        LatentPages(call, "ckv_cache", ckv_cache, mode, values);
    AcceptShape(call, "ckv_cache", ckv_cache,
                k_cache.sizes().First(3) + Shape{ckv.size(3)});
    const Tensor slots = LatentSlots(call, index, mode.addressing, key_pages,
                                     kv.size(0), kv.size(2));
    StoreTokens(call, key_pages, keys, slots);
    StoreTokens(call, value_pages, values, slots);
    return {k_cache, ckv_cache, k, ckv};
  }
};

}  // namespace

CARDLESS_EXPORT(KvRmsNormRopeCache);

}  // namespace cardless
