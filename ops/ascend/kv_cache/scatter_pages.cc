// The operators that store keys and values in a paged cache.

#include <array>
#include <optional>

#include "ops/ascend/kv_cache/pages.h"
#include "ops/lib/common/index_dtypes.h"

namespace cardless {
namespace {

// Gives the slots as the kernel takes them.
Tensor SlotsOf(Call call, const char* name, Tensor slots, DtypeSet dtypes,
               Tensor key) {
  AcceptRank(call, "key", key, 3);
  AcceptDtypes(call, name, slots, dtypes);
  AcceptShape(call, name, slots, {key.size(0)});
  return call.Cast(slots, kCardlessI64);
}

void StoreKeys(Call call, Tensor key, Tensor cache, Tensor slots,
               PageLayout layout) {
  StoreTokens(call, PagesOf(call, "key_cache", cache, "key", key, layout), key,
              slots);
}

void StoreKeysAndValues(Call call, Tensor key, Tensor value, Tensor key_cache,
                        Tensor value_cache, Tensor slots, PageLayout layout) {
  AcceptRank(call, "value", value, 3);
  AcceptShape(call, "value", value, {key.size(0), key.size(1), value.size(2)});
  // Both caches are checked before either changes.
  const Tensor value_pages =
      PagesOf(call, "value_cache", value_cache, "value", value, layout);
  StoreKeys(call, key, key_cache, slots, layout);
  StoreTokens(call, value_pages, value, slots);
}

void RefuseCompression(Call call, Tensor lengths, Tensor offsets,
                       Tensor sequence_lengths) {
  NotImplementedIf(call, lengths || offsets || sequence_lengths,
                   "a compressed cache: `compress_lens`, "
                   "`compress_seq_offsets` or `seq_lens`");
}

struct ScatterPaKvCache {
  static constexpr auto kOp = "npu::npu_scatter_pa_kv_cache";
  static constexpr auto kSignature =
      "(Tensor key, Tensor value, Tensor(a!) key_cache, Tensor(b!) "
      "value_cache, Tensor slot_mapping, *, Tensor? compress_lens=None, "
      "Tensor? compress_seq_offsets=None, Tensor? seq_lens=None, str? "
      "cache_mode='PA_NZ') -> ()";
  static constexpr auto kSizes = "()";

  static void Plan(Call call, Tensor key, Tensor value, Tensor key_cache,
                   Tensor value_cache, Tensor slots, Tensor lengths,
                   Tensor offsets, Tensor sequence_lengths,
                   std::optional<Text> mode) {
    RefuseCompression(call, lengths, offsets, sequence_lengths);
    const auto layout = static_cast<PageLayout>(
        mode ? AcceptWords(call, "cache_mode", *mode, {"Norm", "PA_NZ"}) : 0);
    AcceptDtypes(call, "key", key, kNumbers & ~kLongIndex);
    AcceptDtypeOf(call, "value", value, "key", key);
    StoreKeysAndValues(call, key, value, key_cache, value_cache,
                       SlotsOf(call, "slot_mapping", slots, kAnyIndex, key),
                       layout);
  }
};

struct ScatterPaKvCacheFunctional {
  static constexpr auto kOp = "npu::npu_scatter_pa_kv_cache_functional";
  static constexpr auto kSignature =
      "(Tensor key, Tensor value, Tensor key_cache, Tensor value_cache, Tensor "
      "slot_mapping, *, Tensor? compress_lens=None, Tensor? "
      "compress_seq_offsets=None, Tensor? seq_lens=None, str? "
      "cache_mode='PA_NZ') -> (Tensor, Tensor)";
  static constexpr auto kSizes = "key_cache, value_cache";

  static std::array<Tensor, 2> Plan(Call call, Tensor key, Tensor value,
                                    Tensor key_cache, Tensor value_cache,
                                    Tensor slots, Tensor lengths,
                                    Tensor offsets, Tensor sequence_lengths,
                                    std::optional<Text> mode) {
    const std::array caches = {Cloned(call, key_cache),
                               Cloned(call, value_cache)};
    ScatterPaKvCache::Plan(call, key, value, caches[0], caches[1], slots,
                           lengths, offsets, sequence_lengths, mode);
    return caches;
  }
};

struct ScatterPaCache {
  static constexpr auto kOp = "npu::npu_scatter_pa_cache.value";
  static constexpr auto kSignature =
      "(Tensor key, Tensor slot_mapping, *, Tensor? compress_lens=None, "
      "Tensor? compress_seq_offsets=None, Tensor? seq_lens=None, Tensor(a!) "
      "key_cache) -> Tensor(a!)";
  static constexpr auto kSizes = "key_cache";

  static Tensor Plan(Call call, Tensor key, Tensor slots, Tensor lengths,
                     Tensor offsets, Tensor sequence_lengths) {
    RefuseCompression(call, lengths, offsets, sequence_lengths);
    AcceptDtypes(call, "key", key, kNumbers & ~kLongIndex);
    StoreKeys(call, key, call.Destination(),
              SlotsOf(call, "slot_mapping", slots, kAnyIndex, key),
              PageLayout::kPlain);
    return call.Destination();
  }
};

constexpr DtypeSet kAtbCacheDtypes = kHalves | 1 << kCardlessI8;

struct ReshapeAndCache {
  static constexpr auto kOp = "atb::_npu_reshape_and_cache";
  static constexpr auto kSignature =
      "(Tensor key, Tensor value, Tensor(a!) key_cache, Tensor(b!) "
      "value_cache, Tensor slot_indices) -> ()";
  static constexpr auto kSizes = "()";

  static void Plan(Call call, Tensor key, Tensor value, Tensor key_cache,
                   Tensor value_cache, Tensor slots) {
    AcceptDtypes(call, "key", key, kAtbCacheDtypes);
    AcceptDtypes(call, "value", value, kAtbCacheDtypes);
    StoreKeysAndValues(call, key, value, key_cache, value_cache,
                       SlotsOf(call, "slot_indices", slots, kIntIndex, key),
                       LayoutOf(key_cache, key));
  }
};

struct ReshapeAndCacheSiso {
  static constexpr auto kOp = "atb::_npu_reshape_and_cache_siso";
  static constexpr auto kSignature =
      "(Tensor key, Tensor(a!) key_cache, Tensor slot_indices) -> ()";
  static constexpr auto kSizes = "()";

  static void Plan(Call call, Tensor key, Tensor key_cache, Tensor slots) {
    AcceptDtypes(call, "key", key, kAtbCacheDtypes);
    StoreKeys(call, key, key_cache,
              SlotsOf(call, "slot_indices", slots, kIntIndex, key),
              PageLayout::kPlain);
  }
};

}  // namespace

CARDLESS_EXPORT(ScatterPaKvCache, ScatterPaKvCacheFunctional, ScatterPaCache,
                ReshapeAndCache, ReshapeAndCacheSiso);

}  // namespace cardless
