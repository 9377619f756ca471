// Moves tokens into and out of a paged KV cache. Token t of block b is said to
// be in the slot b * block_size + t.

#ifndef CARDLESS_OPS_ASCEND_KV_CACHE_PAGES_H_
#define CARDLESS_OPS_ASCEND_KV_CACHE_PAGES_H_

#include <cstdint>

#include "core/plugin/kernel.h"
#include "ops/lib/common/index_dtypes.h"
#include "ops/lib/common/refusals.h"

namespace cardless {
inline namespace CARDLESS_ISA {

enum class PageLayout : uint8_t {
  kPlain,  // [blocks, block_size, heads, head_size]
  kNz,     // [blocks, heads * head_size / piece, block_size, piece]
};

// Returns the number of elements in a piece of a cache in the card's tiled NZ
// format. A piece has 32 bytes, and float64 is tiled like the float32 that it
// stands in for.
inline int64_t NzPiece(Dtype dtype) {
  return dtype == kCardlessF64 ? 8 : 32 / SizeOf(dtype);
}

// The card takes the layout from the tensor's format, which a plan cannot see.
// So this infers it from the shapes, and chooses kPlain if both layouts fit.
inline PageLayout LayoutOf(Layout cache, Layout tokens) {
  const bool is_nz =
      cache.rank() == 4 && tokens.rank() > 1 &&
      cache.sizes().From(2) != tokens.sizes().From(1) &&
      cache.size(3) == NzPiece(cache.dtype()) &&
      cache.size(1) * cache.size(3) == tokens.sizes().From(1).Product();
  return is_nz ? PageLayout::kNz : PageLayout::kPlain;
}

// Returns an NZ cache of [blocks, heads, head_size / piece, block_size, piece]
// as a view in the layout kNz.
inline Tensor MergeHeads(Call call, const char* name, Tensor cache) {
  const int64_t pieces = cache.size(2);
  NotImplementedIf(call,
                   cache.size(1) > 1 && pieces > 1 &&
                       cache.stride(1) != pieces * cache.stride(2),
                   "a `", name, "` with gaps between its heads");
  return cache.Strided(
      {cache.size(0), cache.size(1) * pieces, cache.size(3), cache.size(4)},
      {cache.stride(0), cache.stride(pieces == 1 ? 1 : 2), cache.stride(3),
       cache.stride(4)});
}

// Checks `cache` against `tokens`, which are [count, heads, head_size]. Returns
// a view of the cache as [blocks, block_size, pieces, elements of a piece].
inline Tensor PagesOf(Call call, const char* name, Tensor cache,
                      const char* tokens_name, Tensor tokens,
                      PageLayout layout) {
  AcceptRanks(call, tokens_name, tokens, layout == PageLayout::kNz ? 2 : 3, 3);
  AcceptDtypeOf(call, name, cache, tokens_name, tokens);
  if (layout == PageLayout::kNz && cache.rank() == 5)
    cache = MergeHeads(call, name, cache);
  AcceptRank(call, name, cache, 4);
  if (layout == PageLayout::kPlain) {
    AcceptShape(call, name, cache,
                cache.sizes().First(2) + tokens.sizes().From(1));
    return cache;
  }
  const int64_t piece = NzPiece(cache.dtype());
  const int64_t width = tokens.sizes().From(1).Product();
  call.Check(cache.size(3) == piece && cache.size(1) * piece == width, "`",
             name, "` has the shape ", cache.sizes(),
             ", but the `cache_mode` 'PA_NZ' needs [blocks, ", width, " / ",
             piece, ", block_size, ", piece, "]");
  return cache.Arrange({0, 2, 1, 3});
}

// Returns the same view as PagesOf(), of a cache whose memory is in the order
// kNz whatever its shape says. Each token has `width` elements.
inline Tensor PagesOfNzMemory(Call call, const char* name, Tensor cache,
                              int64_t block_size, int64_t width) {
  call.Check(cache.is_contiguous(), "`", name,
             "` has to be contiguous in an NZ `cache_mode`");
  const int64_t piece = NzPiece(cache.dtype());
  call.Check(width % piece == 0, "`", name, "` has tokens of ", width,
             " elements, but that has to be a multiple of ", piece);
  return call
      .Reshape(cache, {cache.numel() / (block_size * width), width / piece,
                       block_size, piece})
      .Arrange({0, 2, 1, 3});
}

// Returns a contiguous copy, for operators that must not modify or return their
// argument.
inline Tensor Cloned(Call call, Tensor tensor) {
  return call.Copy(call.Temporary(tensor.dtype(), tensor.sizes()), tensor);
}

// Copies tokens to their slots, or back. It works in order, so the last token
// wins if a slot is repeated. A negative slot marks padding, and is skipped.
struct MoveTokens {
  void operator()(Run run, View<char> pages, View<char> tokens,
                  View<const int64_t> slots) const {
    const int64_t block_size = pages.size(1);
    const int64_t capacity = pages.size(0) * block_size;
    const int64_t bytes = SizeOf(pages.dtype());
    const int64_t width = pages.size(3);
    const int64_t pieces = width == 0 ? 0 : pages.size(2);
    // This many elements are contiguous on both sides, and are copied at once.
    const int64_t stretch =
        pages.stride(3) == 1 && tokens.stride(2) == 1 ? width : 1;
    const bool is_one_run = stretch == width && pages.stride(2) == width &&
                            tokens.stride(1) == width;
    const auto move = [&](int64_t in_pages, int64_t in_tokens, int64_t count) {
      char* paged = pages.data() + bytes * in_pages;
      char* dense = tokens.data() + bytes * in_tokens;
      __builtin_memmove(stores ? paged : dense, stores ? dense : paged,
                        count * bytes);
    };
    const auto move_token = [&](int64_t token) {
      const int64_t slot = slots.row(0)[token];
      if (slot < 0 || pieces == 0) return;
      const int64_t start = slot / block_size * pages.stride(0) +
                            slot % block_size * pages.stride(1);
      const int64_t first = token * tokens.stride(0);
      if (is_one_run) return move(start, first, pieces * width);
      for (int64_t piece = 0; piece < pieces; ++piece) {
        for (int64_t i = 0; i < width; i += stretch) {
          move(start + piece * pages.stride(2) + i * pages.stride(3),
               first + piece * tokens.stride(1) + i * tokens.stride(2),
               stretch);
        }
      }
    };

    for (int64_t token = 0; token < slots.size(0); ++token) {
      if (const int64_t slot = slots.row(0)[token]; slot >= capacity) {
        return run.Fail(kCardlessIndexError, "slot ", slot,
                        " is out of bounds for a cache of ", capacity,
                        " slots");
      }
      // Stores stay in order, since two tokens may name the same slot.
      if (stores) move_token(token);
    }
    if (!stores) run.ForEach(slots.size(0), pieces * width, move_token);
  }

  bool stores;
};

// In both of these functions, `slots` is an int64 vector of each token's slot.
inline void StoreTokens(Call call, Tensor pages, Tensor tokens, Tensor slots) {
  const Shape sizes = slots.sizes() + pages.sizes().From(2);
  if (tokens.sizes() != sizes) tokens = call.Reshape(tokens, sizes);
  Launch(call, MoveTokens{.stores = true}, Updates(pages), Reads(tokens),
         Reads(slots));
}

inline void LoadTokens(Call call, Tensor pages, Tensor tokens, Tensor slots) {
  const Shape sizes = slots.sizes() + pages.sizes().From(2);
  const Tensor pieces =
      tokens.sizes() == sizes ? tokens : call.Reshape(tokens, sizes);
  Launch(call, MoveTokens{.stores = false}, Reads(pages), Updates(pieces),
         Reads(slots));
  if (tokens.sizes() != sizes && !tokens.is_contiguous())
    call.Copy(tokens, call.Reshape(pieces, tokens.sizes()));
}

}  // namespace CARDLESS_ISA
}  // namespace cardless

#endif  // CARDLESS_OPS_ASCEND_KV_CACHE_PAGES_H_
