// Stores what the MLA prologs compute in the caches, in each `cache_mode`.

#ifndef CARDLESS_OPS_ASCEND_LATENT_PROLOG_CACHES_H_
#define CARDLESS_OPS_ASCEND_LATENT_PROLOG_CACHES_H_

#include <algorithm>
#include <cstdint>

#include "ops/ascend/kv_cache/pages.h"
#include "ops/ascend/latent/projections.h"

namespace cardless {
inline namespace CARDLESS_ISA {

// Gives each token its slot, where `blocks` lists the blocks that the sequences
// fill in turn. Without `ends`, every sequence has `length` tokens.
struct SlotsInBlocks {
  void operator()(Run run, View<int64_t> slots, View<const int64_t> blocks,
                  View<const int64_t> ends) const {
    const int64_t tokens = slots.size(0);
    std::fill_n(slots.data(), tokens, -1);
    int64_t used = 0;
    for (int64_t i = 0, at = 0; ends ? i < ends.size(0) : at < tokens; ++i) {
      const int64_t end = ends ? ends.data()[i] : at + length;
      if (end < at || end > tokens)
        return run.Fail(kCardlessRuntimeError, "`actual_seq_len` has ", end,
                        ", but needs running totals of at most ", tokens);
      for (; at < end; ++used) {
        if (used == blocks.size(0))
          return run.Fail(kCardlessIndexError, "`cache_index` has only ", used,
                          " blocks, which the sequences exceed");
        const int64_t block = blocks.data()[used];
        if (block >= block_count)
          return run.Fail(kCardlessIndexError, "`cache_index` holds ", block,
                          ", but the cache has ", block_count, " blocks");
        for (int64_t row = 0; row < block_size && at < end; ++row, ++at)
          slots.data()[at] = block < 0 ? -1 : block * block_size + row;
      }
    }
  }

  int64_t block_count;
  int64_t block_size;
  int64_t length;
};

class PrologCaches {
 public:
  // `tokens` is [batch, sequence] or [tokens].
  PrologCaches(Call call, Text mode, const Shape& tokens, Tensor cache,
               Tensor index, Tensor ends)
      : call_(call), tokens_(tokens) {
    const int chosen = AcceptWords(
        call, "cache_mode", mode,
        {"PA_BSND", "PA_NZ", "PA_BLK_BSND", "PA_BLK_NZ", "BSND", "TND"});
    if (chosen >= 4) {
      call.Check(tokens.size() == (chosen == 4 ? 2 : 1), "the `cache_mode` '",
                 mode, "' does not go with a `token_x` of ", tokens.size() + 1,
                 " dimensions");
      rows_ = tokens;
      return;
    }
    is_nz_ = chosen % 2 == 1;
    AcceptRank(call, "kv_cache", cache, 4);
    rows_ = cache.sizes().First(2);
    Require(call, "cache_index", index, "for a paged cache");
    AcceptDtypes(call, "cache_index", index, kAnyIndex);
    slots_ = call.Flatten(call.Cast(index, kCardlessI64));
    if (chosen < 2) {
      AcceptShape(call, "cache_index", index, tokens);
    } else if (rows_.Product() > 0) {
      FindSlots(ends);
    }
  }

  // Takes entries of [tokens, width].
  void Store(const char* name, Tensor cache, Tensor entries) const {
    const int64_t width = entries.size(1);
    if (width == 0) return;
    AcceptModeDtype(call_, name, cache, entries.dtype());
    AcceptShape(call_, name, cache, rows_ + Shape{1, width});
    if (cache.numel() == 0) return;
    if (!slots_) {
      call_.Copy(cache, call_.Reshape(entries, cache.sizes()));
      return;
    }
    StoreTokens(
        call_,
        is_nz_ ? PagesOfNzMemory(call_, name, cache, rows_[1], width) : cache,
        entries, slots_);
  }

 private:
  void FindSlots(Tensor ends) {
    const bool is_packed = tokens_.size() == 1;
    if (is_packed)
      Require(call_, "actual_seq_len", ends, "for packed tokens in blocks");
    AcceptDtypes(call_, "actual_seq_len", ends, kAnyIndex);
    const Tensor blocks = slots_;
    slots_ = call_.Temporary(kCardlessI64, {tokens_.Product()});
    Launch(call_, SlotsInBlocks{rows_[0], rows_[1], tokens_[-1]},
           Writes(slots_), Reads(blocks),
           Reads(is_packed ? call_.Flatten(call_.Cast(ends, kCardlessI64))
                           : Tensor()));
  }

  Call call_;
  Shape tokens_;
  // The sizes of a cache before its head and its features.
  Shape rows_;
  // This is absent if the caches have one row for each token of the call.
  Tensor slots_;
  bool is_nz_ = false;
};

// Returns cache entries of bytes in which the latent vector is quantized a tile
// at a time, and followed by the bytes of `rope` and of the fp32 scales. Each
// tile is clipped at `alpha` times its greatest magnitude.
inline Tensor TiledEntries(Call call, Tensor latent, Tensor rope,
                           int64_t tile_size, Tensor alpha,
                           const ElementType& element) {
  AcceptRange(call, "tile_size", tile_size, 1);
  call.Check(latent.size(1) % tile_size == 0, "`tile_size` is ", tile_size,
             ", but has to divide ", latent.size(1));
  const Tensor tiles = latent.Split(1, latent.size(1) / tile_size);
  Tensor scales = FindScales(
      call, call.Temporary(kCardlessF32, tiles.sizes().First(2) + Shape{1}),
      tiles, element.greatest);
  if (alpha)
    scales = Rescaled(call, scales,
                      {.times = Factors(call, "k_nope_clip_alpha", alpha, 1)});
  // The clipping is symmetric, so int8 does not reach -128.
  ElementType symmetric = element;
  symmetric.least = -element.greatest;
  const Tensor codes = call.Reshape(
      ToCodes(call, tiles, {.over = scales}, symmetric), latent.sizes());

  const Tensor entries = call.Temporary(
      element.storage,
      {latent.size(0), latent.size(1) + rope.size(1) * SizeOf(rope.dtype()) +
                           tiles.size(1) * SizeOf(kCardlessF32)});
  const int bytes_code =
      (element.is_small_float() ? elements::kUint8 : element).torch_code;
  int64_t at = 0;
  for (const Tensor part : {codes, rope, scales.Arrange({0, 1})}) {
    if (part.numel() == 0) continue;
    const Tensor bytes = Invoke(call, "aten::view.dtype", part, bytes_code);
    call.Copy(entries.Narrow(1, at, bytes.size(1)), bytes);
    at += bytes.size(1);
  }
  return WithTrueDtype(call, entries, element);
}

}  // namespace CARDLESS_ISA
}  // namespace cardless

#endif  // CARDLESS_OPS_ASCEND_LATENT_PROLOG_CACHES_H_
