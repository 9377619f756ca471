// The operators that load sequences from a paged cache, one after another.

#include <array>
#include <cstdint>

#include "ops/ascend/kv_cache/pages.h"

namespace cardless {
namespace {

// The tokens that a batch asks for.
struct Sequences {
  // `lengths` may be on the host. If they are running totals, 0 comes first.
  Sequences(Call call, const char* table_name, Tensor block_table,
            const char* lengths_name, Tensor given_lengths,
            const char* starts_name, Tensor given_starts, bool totals)
      : are_totals(totals) {
    AcceptDtypes(call, table_name, block_table, kAnyIndex);
    AcceptRank(call, table_name, block_table, 2);
    const int64_t batch = block_table.size(0);
    AcceptDtypes(call, lengths_name, given_lengths, kAnyIndex);
    AcceptShape(call, lengths_name, given_lengths, {batch + (totals ? 1 : 0)});
    AcceptDtypes(call, starts_name, given_starts, kAnyIndex);
    AcceptShape(call, starts_name, given_starts, {batch});
    table = call.Cast(block_table, kCardlessI64);
    lengths = call.Copy(call.Temporary(kCardlessI64, given_lengths.sizes()),
                        given_lengths);
    starts = call.Cast(given_starts, kCardlessI64);
  }

  Tensor table;
  Tensor lengths;
  Tensor starts;
  bool are_totals;
};

// Writes the slot of each token that there is room for, and -1 after the last.
// Writes how many tokens there are, too.
struct FindSlots {
  void operator()(Run run, View<int64_t> slots, View<int64_t> count,
                  View<const int64_t> table, View<const int64_t> lengths,
                  View<const int64_t> starts) const {
    const int64_t room = slots ? slots.size(0) : INT64_MAX;
    for (int64_t i = 0; slots && i < room; ++i) slots.data()[i] = -1;
    int64_t& total = *count.data() = 0;
    for (int64_t sequence = 0; sequence < table.size(0); ++sequence) {
      const int64_t* given = lengths.data() + sequence;
      // Unsigned, so that nonsense wraps and is refused.
      const auto length = static_cast<int64_t>(
          are_totals ? static_cast<uint64_t>(given[1]) - given[0] : given[0]);
      if (length == 0) continue;
      // A start is rounded down to that of its block.
      const int64_t start = starts ? starts.row(0)[sequence] : 0;
      const int64_t first = start / block_size;
      if (length < 0 || start < 0 ||
          (length - 1) / block_size >= table.size(1) - first) {
        run.Fail(kCardlessIndexError, "sequence ", sequence, " has ", length,
                 " tokens from ", start,
                 " on, but its block table has room "
                 "for ",
                 table.size(1) * block_size);
        return;
      }
      if (length > room - total) {
        run.Fail(kCardlessIndexError,
                 "the sequences have more tokens than the ", room,
                 " of `key` and `value`");
        return;
      }
      for (int64_t i = 0; slots && i < length; ++i) {
        const int64_t block = table.row(sequence)[first + i / block_size];
        if (block < 0 || block >= blocks) {
          run.Fail(kCardlessIndexError, "block ", block,
                   " is out of bounds for a cache of ", blocks, " blocks");
          return;
        }
        slots.data()[total + i] = block * block_size + i % block_size;
      }
      total += length;
    }
  }

  int64_t blocks;
  int64_t block_size;
  bool are_totals;
};

// Fills `slots` if it is there. Gives the count of tokens.
Tensor Locate(Call call, const Sequences& sequences, Tensor pages,
              Tensor slots) {
  AcceptNonEmpty(call, "key_cache", pages);
  const Tensor count = call.Temporary(kCardlessI64, {});
  Launch(call, FindSlots{pages.size(0), pages.size(1), sequences.are_totals},
         Writes(slots), Writes(count), Reads(sequences.table),
         Reads(sequences.lengths), Reads(sequences.starts));
  return count;
}

std::array<Tensor, 2> Load(Call call, const Sequences& sequences,
                           Tensor key_cache, Tensor value_cache, Tensor key,
                           Tensor value) {
  const PageLayout layout = LayoutOf(key_cache, key);
  const Tensor keys = PagesOf(call, "key_cache", key_cache, "key", key, layout);
  const Tensor values =
      PagesOf(call, "value_cache", value_cache, "value", value, layout);
  call.Check(keys.sizes().First(2) == values.sizes().First(2),
             "`value_cache` has the shape ", value_cache.sizes(),
             ", but needs the blocks of `key_cache`, ", key_cache.sizes());
  AcceptValues(call, "value.size(0)", value.size(0), {key.size(0)});
  const Tensor slots = call.Temporary(kCardlessI64, {key.size(0)});
  Locate(call, sequences, keys, slots);
  LoadTokens(call, keys, key, slots);
  LoadTokens(call, values, value, slots);
  return {key, value};
}

struct GatherPaKvCache {
  static constexpr auto kOp = "npu::npu_gather_pa_kv_cache";
  static constexpr auto kSignature =
      "(Tensor key_cache, Tensor value_cache, Tensor block_tables, Tensor "
      "seq_lens, Tensor(a!) key, Tensor(b!) value, *, Tensor? seq_offset=None, "
      "bool is_seq_lens_cumsum=False) -> ()";
  static constexpr auto kSizes = "()";

  static void Plan(Call call, Tensor key_cache, Tensor value_cache,
                   Tensor table, Tensor lengths, Tensor key, Tensor value,
                   Tensor starts, bool totals) {
    Load(call,
         {call, "block_tables", table, "seq_lens", lengths, "seq_offset",
          starts, totals},
         key_cache, value_cache, key, value);
  }
};

struct GatherPaKvCacheFunctional {
  static constexpr auto kOp = "npu::npu_gather_pa_kv_cache_functional";
  static constexpr auto kSignature =
      "(Tensor key_cache, Tensor value_cache, Tensor block_tables, Tensor "
      "seq_lens, Tensor key, Tensor value, *, Tensor? seq_offset=None, bool "
      "is_seq_lens_cumsum=False) -> (Tensor, Tensor)";
  static constexpr auto kSizes = "key, value";

  static std::array<Tensor, 2> Plan(Call call, Tensor key_cache,
                                    Tensor value_cache, Tensor table,
                                    Tensor lengths, Tensor key, Tensor value,
                                    Tensor starts, bool totals) {
    const std::array results = {Cloned(call, key), Cloned(call, value)};
    GatherPaKvCache::Plan(call, key_cache, value_cache, table, lengths,
                          results[0], results[1], starts, totals);
    return results;
  }
};

struct PagedCacheLoad {
  static constexpr auto kOp = "atb::npu_paged_cache_load";
  static constexpr auto kSignature =
      "(Tensor key_cache, Tensor value_cache, Tensor block_table, Tensor "
      "context_lens, *, Tensor? seq_starts=None, bool cumsum=False) -> "
      "(Tensor, Tensor)";

  static std::array<Tensor, 2> Plan(Call call, Tensor key_cache,
                                    Tensor value_cache, Tensor table,
                                    Tensor lengths, Tensor starts,
                                    bool totals) {
    const Sequences sequences(call, "block_table", table, "context_lens",
                              lengths, "seq_starts", starts, totals);
    if (call.Destination()) {
      return Load(call, sequences, key_cache, value_cache, call.Destination(0),
                  call.Destination(1));
    }
    AcceptRank(call, "key_cache", key_cache, 4);
    AcceptRank(call, "value_cache", value_cache, 4);
    const int64_t count = call.ReadCount(Locate(call, sequences, key_cache, {}),
                                         table.numel() * key_cache.size(1));
    const auto result = [&](int index, Tensor cache) {
      return call.Result(index, cache.dtype(),
                         {count, cache.size(2), cache.size(3)});
    };
    return Load(call, sequences, key_cache, value_cache, result(0, key_cache),
                result(1, value_cache));
  }
};

struct PagedCacheLoadOut : PagedCacheLoad {
  static constexpr auto kOp = "atb::npu_paged_cache_load.out";
  static constexpr auto kSignature =
      "(Tensor key_cache, Tensor value_cache, Tensor block_table, Tensor "
      "context_lens, *, Tensor? seq_starts=None, bool cumsum=False, Tensor(a!) "
      "key, Tensor(b!) value) -> (Tensor(a!), Tensor(b!))";
  static constexpr auto kSizes = "key, value";
};

}  // namespace

CARDLESS_EXPORT(GatherPaKvCache, GatherPaKvCacheFunctional, PagedCacheLoad,
                PagedCacheLoadOut);

}  // namespace cardless
