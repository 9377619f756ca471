// The operators that store keys and values in a paged KV cache.

#include <array>
#include <optional>

#include "ops/ascend/kv_cache/pages.h"
#include "ops/lib/common/index_dtypes.h"

namespace cardless {
namespace {

// Checks the slots, and returns them as int64.
Tensor SlotsOf(Call call, const char* name, Tensor slots, Tensor key) {
  AcceptRank(call, "key", key, 3);
  AcceptDtypes(call, name, slots, kAnyIndex);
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
  // This checks the value cache before the key cache is modified.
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

struct ScatterArguments : NamedArguments {
  CARDLESS_ARGUMENT(Tensor, key);
  CARDLESS_ARGUMENT(Tensor, value);
  CARDLESS_ARGUMENT(Tensor, key_cache);
  CARDLESS_ARGUMENT(Tensor, value_cache);
  CARDLESS_ARGUMENT(Tensor, slot_mapping);
  CARDLESS_ARGUMENT(Tensor, compress_lens);
  CARDLESS_ARGUMENT(Tensor, compress_seq_offsets);
  CARDLESS_ARGUMENT(Tensor, seq_lens);
  CARDLESS_ARGUMENT(std::optional<Text>, cache_mode);
};

void Scatter(Call call, const ScatterArguments& in, Tensor key_cache,
             Tensor value_cache) {
  RefuseCompression(call, in.compress_lens, in.compress_seq_offsets,
                    in.seq_lens);
  const auto layout = static_cast<PageLayout>(
      in.cache_mode
          ? AcceptWords(call, "cache_mode", *in.cache_mode, {"Norm", "PA_NZ"})
          : 0);
  StoreKeysAndValues(call, in.key, in.value, key_cache, value_cache,
                     SlotsOf(call, "slot_mapping", in.slot_mapping, in.key),
                     layout);
}

struct ScatterPaKvCache {
  static constexpr auto kOp = "npu::npu_scatter_pa_kv_cache";
  static constexpr auto kSignature =
      "(Tensor key, Tensor value, Tensor(a!) key_cache, Tensor(b!) "
      "value_cache, Tensor slot_mapping, *, Tensor? compress_lens=None, "
      "Tensor? compress_seq_offsets=None, Tensor? seq_lens=None, str? "
      "cache_mode='PA_NZ') -> ()";
  static constexpr auto kSizes = "()";
  static constexpr auto kHostArguments = "compress_lens seq_lens";

  static void Plan(Call call, const ScatterArguments& in) {
    Scatter(call, in, in.key_cache, in.value_cache);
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
  static constexpr auto kHostArguments = "compress_lens seq_lens";

  static std::array<Tensor, 2> Plan(Call call, const ScatterArguments& in) {
    const std::array caches = {Cloned(call, in.key_cache),
                               Cloned(call, in.value_cache)};
    Scatter(call, in, caches[0], caches[1]);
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
  static constexpr auto kHostArguments = "compress_lens seq_lens";

  static Tensor Plan(Call call, Tensor key, Tensor slots, Tensor lengths,
                     Tensor offsets, Tensor sequence_lengths) {
    RefuseCompression(call, lengths, offsets, sequence_lengths);
    StoreKeys(call, key, call.Destination(),
              SlotsOf(call, "slot_mapping", slots, key), PageLayout::kPlain);
    return call.Destination();
  }
};

struct ReshapeAndCache {
  static constexpr auto kOp = "atb::_npu_reshape_and_cache";
  static constexpr auto kSignature =
      "(Tensor key, Tensor value, Tensor(a!) key_cache, Tensor(b!) "
      "value_cache, Tensor slot_indices) -> ()";
  static constexpr auto kSizes = "()";

  static void Plan(Call call, Tensor key, Tensor value, Tensor key_cache,
                   Tensor value_cache, Tensor slots) {
    StoreKeysAndValues(call, key, value, key_cache, value_cache,
                       SlotsOf(call, "slot_indices", slots, key),
                       LayoutOf(key_cache, key));
  }
};

struct ReshapeAndCacheSiso {
  static constexpr auto kOp = "atb::_npu_reshape_and_cache_siso";
  static constexpr auto kSignature =
      "(Tensor key, Tensor(a!) key_cache, Tensor slot_indices) -> ()";
  static constexpr auto kSizes = "()";

  static void Plan(Call call, Tensor key, Tensor key_cache, Tensor slots) {
    StoreKeys(call, key, key_cache, SlotsOf(call, "slot_indices", slots, key),
              PageLayout::kPlain);
  }
};

}  // namespace

CARDLESS_EXPORT(ScatterPaKvCache, ScatterPaKvCacheFunctional, ScatterPaCache,
                ReshapeAndCache, ReshapeAndCacheSiso);

}  // namespace cardless
