// The operators that gather sequences from a paged KV cache into packed
// tensors.

#include <array>
#include <cstdint>

#include "ops/ascend/kv_cache/pages.h"

namespace cardless {
namespace {

// Describes which tokens of the cache each sequence of the batch consists of.
struct Sequences {
  // The lengths may be on the host. If `totals` is set, they are cumulative and
  // start with 0.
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

// Writes the slot of each token to `slots`, and -1 to its remaining elements.
// It also writes the number of tokens to `count`.
struct FindSlots {
  void operator()(Run run, View<int64_t> slots, View<int64_t> count,
                  View<const int64_t> table, View<const int64_t> lengths,
                  View<const int64_t> starts) const {
    const int64_t room = slots ? slots.size(0) : INT64_MAX;
    for (int64_t i = 0; slots && i < room; ++i) slots.data()[i] = -1;
    int64_t& total = *count.data() = 0;
    for (int64_t sequence = 0; sequence < table.size(0); ++sequence) {
      const int64_t* given = lengths.data() + sequence;
      // The subtraction is unsigned so that bad totals cannot overflow. They
      // wrap instead, and are refused below.
      const auto length = static_cast<int64_t>(
          are_totals ? static_cast<uint64_t>(given[1]) - given[0] : given[0]);
      if (length == 0) continue;
      // A start is rounded down to a block boundary.
      const int64_t start = starts ? starts.row(0)[sequence] : 0;
      const int64_t first = start / block_size;
      if (length < 0 || start < 0 ||
          (length - 1) / block_size >= table.size(1) - first) {
        run.Fail(kCardlessIndexError, "sequence ", sequence, " has ", length,
                 " tokens from ", start,
                 " on, but its block table has room for ",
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

// Fills `slots` if it is present, and returns a scalar with the number of
// tokens.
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

struct GatherArguments : NamedArguments {
  CARDLESS_ARGUMENT(Tensor, key_cache);
  CARDLESS_ARGUMENT(Tensor, value_cache);
  CARDLESS_ARGUMENT(Tensor, block_tables);
  CARDLESS_ARGUMENT(Tensor, seq_lens);
  CARDLESS_ARGUMENT(Tensor, key);
  CARDLESS_ARGUMENT(Tensor, value);
  CARDLESS_ARGUMENT(Tensor, seq_offset);
  CARDLESS_ARGUMENT(bool, is_seq_lens_cumsum);
};

std::array<Tensor, 2> Gather(Call call, const GatherArguments& in, Tensor key,
                             Tensor value) {
  return Load(call,
              {call, "block_tables", in.block_tables, "seq_lens", in.seq_lens,
               "seq_offset", in.seq_offset, in.is_seq_lens_cumsum},
              in.key_cache, in.value_cache, key, value);
}

struct GatherPaKvCache {
  static constexpr auto kOp = "npu::npu_gather_pa_kv_cache";
  static constexpr auto kSignature =
      "(Tensor key_cache, Tensor value_cache, Tensor block_tables, Tensor "
      "seq_lens, Tensor(a!) key, Tensor(b!) value, *, Tensor? seq_offset=None, "
      "bool is_seq_lens_cumsum=False) -> ()";
  static constexpr auto kSizes = "()";
  static constexpr auto kHostArguments = "seq_lens";

  static void Plan(Call call, const GatherArguments& in) {
    Gather(call, in, in.key, in.value);
  }
};

struct GatherPaKvCacheFunctional {
  static constexpr auto kOp = "npu::npu_gather_pa_kv_cache_functional";
  static constexpr auto kSignature =
      "(Tensor key_cache, Tensor value_cache, Tensor block_tables, Tensor "
      "seq_lens, Tensor key, Tensor value, *, Tensor? seq_offset=None, bool "
      "is_seq_lens_cumsum=False) -> (Tensor, Tensor)";
  static constexpr auto kSizes = "key, value";
  static constexpr auto kHostArguments = "seq_lens";

  static std::array<Tensor, 2> Plan(Call call, const GatherArguments& in) {
    const Tensor key = Cloned(call, in.key);
    return Gather(call, in, key, Cloned(call, in.value));
  }
};

struct PagedCacheLoad {
  static constexpr auto kOp = "atb::npu_paged_cache_load";
  static constexpr auto kSignature =
      "(Tensor key_cache, Tensor value_cache, Tensor block_table, Tensor "
      "context_lens, *, Tensor? seq_starts=None, bool cumsum=False) -> "
      "(Tensor, Tensor)";
  static constexpr auto kHostArguments = "context_lens";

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
