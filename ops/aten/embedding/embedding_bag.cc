#include <array>
#include <cstdint>

#include "core/plugin/kernel.h"
#include "ops/aten/embedding/bags.h"
#include "ops/aten/embedding/rows.h"
#include "ops/lib/indexing/axis.h"
#include "ops/lib/indexing/operands.h"

namespace cardless {
namespace {

// The index tensors that the kernel reads and writes, which are all contiguous.
struct Bags {
  View<const int64_t> ids;
  View<const int64_t> offsets;
  View<int64_t> bag_of_each;
  View<int64_t> sizes;
  int64_t padding_idx;
  Axis rows;

  // Calls `visit(position, id, count_so_far)` for each id of `bag` except the
  // padding index. It also records the bag of each id and the size of the bag,
  // and returns that size. The last bag extends to the end of the ids.
  int64_t ForEachId(Run run, int64_t bag, auto visit) const {
    const int64_t begin = offsets.data()[bag];
    const int64_t end =
        bag + 1 < sizes.size(0) ? offsets.data()[bag + 1] : ids.size(0);
    if (begin < 0 || begin > end || end > ids.size(0) ||
        (bag == 0 && begin != 0)) {
      run.Fail(kCardlessRuntimeError,
               "offsets[0] has to be 0, and the others have to ascend to at "
               "most the input's length ",
               ids.size(0), ", but bag ", bag, " is from ", begin, " to ", end);
      return 0;
    }
    int64_t size = 0;
    for (int64_t i = begin; i < end; ++i) {
      bag_of_each.data()[i] = bag;
      int64_t id = ids.data()[i];
      if (!rows.Resolve(run, id)) break;
      if (id != padding_idx) visit(i, id, size++);
    }
    return sizes.data()[bag] = size;
  }
};

template <typename T>
void SumBags(Run run, const Bags& bags, int64_t begin, int64_t end,
             bool averages, View<const T> table, View<const LaneOf<T>> weights,
             View<T> result) {
  RowSum<T> sum(run, table.size(1));
  for (int64_t bag = begin; bag < end; ++bag) {
    const int64_t size =
        bags.ForEachId(run, bag, [&](int64_t i, int64_t id, int64_t) {
          sum.Add(table.Slice(id, 1), weights ? *weights.Slice(i, 1) : 1);
        });
    sum.Flush(result.Slice(bag, 1), averages && size > 0 ? size : 1);
  }
}

template <typename T>
void MaxOfBag(Run run, const Bags& bags, int64_t bag, View<const T> table,
              T* best, int64_t* winners) {
  const int64_t width = table.size(1);
  __builtin_memset(static_cast<void*>(best), 0, width * sizeof *best);
  __builtin_memset(winners, 0, width * sizeof *winners);
  bags.ForEachId(run, bag, [&](int64_t, int64_t id, int64_t before) {
    const T* row = table.Slice(id, 1);
    for (int64_t i = 0; i < width; ++i) {
      const bool wins = before == 0 || row[i] > best[i];
      best[i] = wins ? row[i] : best[i];
      winners[i] = wins ? id : winners[i];
    }
  });
}

struct EmbeddingBag {
  static constexpr auto kOp =
      "aten::_embedding_bag aten::_embedding_bag_forward_only";

  struct Arguments : NamedArguments {
    CARDLESS_ARGUMENT(Tensor, weight);
    CARDLESS_ARGUMENT(Tensor, indices);
    CARDLESS_ARGUMENT(Tensor, offsets);
    CARDLESS_ARGUMENT(bool, scale_grad_by_freq);
    CARDLESS_ARGUMENT(int64_t, mode);
    CARDLESS_ARGUMENT(bool, sparse);
    CARDLESS_ARGUMENT(Tensor, per_sample_weights);
    CARDLESS_ARGUMENT(bool, include_last_offset);
    CARDLESS_ARGUMENT(int64_t, padding_idx);
  };

  // `scale_grad_by_freq` and `sparse` affect only the gradient.
  static std::array<Tensor, 4> Plan(Call call, const Arguments& in) {
    CheckTable(call, in.weight);
    CheckBagMode(call, in.mode, static_cast<bool>(in.per_sample_weights));
    call.CheckDtype(kFloats, in.weight.dtype());
    call.Check(in.indices.rank() == 1 || in.indices.rank() == 2,
               "input has to be a 1D or 2D Tensor, but has the shape ",
               in.indices.sizes());
    call.Check(in.offsets.rank() == 1, "offsets has to be a 1D Tensor");
    const int64_t count = in.offsets.size(0) - (in.include_last_offset ? 1 : 0);
    call.Check(count >= 0,
               "include_last_offset: number of offset should be at least 1");
    const Tensor ids = FlatIds(call, in.indices);
    const Tensor result =
        call.Result(0, in.weight.dtype(), {count, in.weight.size(1)});
    const Tensor bag_of_each =
        call.Temporary(kCardlessI64, {count > 0 ? ids.size(0) : 0});
    const Tensor sizes = call.Temporary(kCardlessI64, {count});
    const Tensor winners = in.mode == kBagMax
                               ? call.Temporary(kCardlessI64, result.sizes())
                               : Tensor();

    const auto kernel = [count, mode = in.mode, padding_idx = in.padding_idx](
                            Run run, View<const void> table,
                            View<const int64_t> ids,
                            View<const int64_t> offsets,
                            View<const void> weights, View<void> result,
                            View<int64_t> bag_of_each, View<int64_t> sizes,
                            View<int64_t> winners) {
      if (count == 0) return;
      const Bags bags = {ids,   offsets,     bag_of_each,
                         sizes, padding_idx, Axis::Of(table, 0, kBagIndices)};
      const int64_t cost = table.size(1) * (1 + ids.size(0) / count);
      run.ForRanges(count, cost, [&](int64_t begin, int64_t end) {
        VisitDtype<kFloats>(table.dtype(), [&]<typename T>() {
          if (!winners) {
            return SumBags<T>(run, bags, begin, end, mode == kBagMean,
                              table.abi(), weights.abi(), result.abi());
          }
          for (int64_t bag = begin; bag < end; ++bag) {
            MaxOfBag<T>(run, bags, bag, table.abi(),
                        View<T>(result.abi()).Slice(bag, 1),
                        winners.Slice(bag, 1));
          }
        });
      });
    };
    Launch(call, kernel, Reads(DenseRows(call, in.weight)), Reads(ids),
           Reads(FlatIds(call, in.offsets)),
           Reads(SampleWeights(call, in.per_sample_weights, in.weight, ids)),
           Writes(result), Writes(bag_of_each), Writes(sizes), Writes(winners));

    const Dtype dtype = in.indices.dtype() == in.offsets.dtype()
                            ? in.indices.dtype()
                            : kCardlessI64;
    return {result, call.Cast(bag_of_each, dtype), call.Cast(sizes, dtype),
            winners ? call.Cast(winners, dtype)
                    : call.Copy(call.Temporary(dtype, {count}), sizes)};
  }
};

}  // namespace

CARDLESS_EXPORT(EmbeddingBag);

}  // namespace cardless
