// Moves rows between token order and expert order by a routing map, which has
// one flag for each token and expert.
//
// Without `drop_and_pad` every token has the same number of experts, and
// `sorted_indices` holds the slot of each pair. With it every expert has the
// same number of rows, and `sorted_indices` holds the token of each row.

#include <array>
#include <cstdint>
#include <optional>

#include "core/plugin/invoke.h"
#include "core/plugin/kernel.h"
#include "core/plugin/pointwise.h"
#include "core/plugin/reduction.h"
#include "ops/ascend/experts/rows.h"
#include "ops/lib/common/index_dtypes.h"
#include "ops/lib/common/refusals.h"

namespace cardless {
namespace {

void AcceptRoutingMap(Call call, Tensor map, int64_t tokens, Tensor probs) {
  AcceptRank(call, "routing_map", map, 2);
  AcceptDtypes(call, "routing_map", map, kBools | kIntegers);
  if (map) AcceptShape(call, "routing_map", map, {tokens, map.size(1)});
  AcceptRank(call, "probs", probs, 2);
  AcceptDtypes(call, "probs", probs, kFloats);
  if (probs)
    AcceptShape(call, "probs", probs, {tokens, (map ? map : probs).size(1)});
}

// Returns `sorted_indices` as int64, with one row for each of `owners`, which
// are the tokens or the experts.
Tensor IndicesByOwner(Call call, Tensor indices, int64_t owners) {
  const int64_t each = owners == 0 ? 0 : indices.numel() / owners;
  AcceptShape(call, "sorted_indices", indices, {owners * each});
  return call.Reshape(FlatIndices(call, indices), {owners, each});
}

// Returns `count` column numbers for each row of `flags`, in which the set
// flags come first. Unless `pads`, a row needs exactly `count` set flags.
Tensor FlaggedColumns(Call call, Tensor flags, int64_t count, bool pads) {
  const auto kernel = [=](Run run, View<int64_t> out, View<const bool> flags) {
    const int64_t width = flags.size(1);
    run.ForEach(flags.size(0), width, [&](int64_t i) {
      const Row<const bool> row = flags.row(i);
      int64_t* const columns = out.data() + i * count;
      int64_t found = 0;
      for (int64_t j = 0; j < width; ++j) {
        if (found < count) columns[found] = j;
        found += row[j];
      }
      if (!pads && found != count) {
        run.Fail(kCardlessRuntimeError, "row ", i, " of `routing_map` chooses ",
                 found, " experts, but the number of permuted tokens implies ",
                 count, " in every row");
      }
      for (int64_t j = 0; found < count; ++j) {
        if (!row[j]) columns[found++] = j;
      }
    });
  };
  call.Check(count <= flags.size(1), "the number of permuted tokens implies ",
             count,
             pads ? " tokens for each expert" : " experts for each token",
             ", but `routing_map` has only ", flags.size(1));
  const Tensor out = call.Temporary(kCardlessI64, {flags.size(0), count});
  Launch(call, kernel, Writes(out), Reads(call.Cast(flags, kCardlessBool)));
  return out;
}

// The cells of a [tokens, experts] table that are in use. They are listed by
// expert if the rows are padded, and otherwise by token.
struct RoutedCells {
  static RoutedCells Of(Call call, Tensor indices, Tensor map,
                        const Shape& sizes, bool is_padded) {
    if (is_padded) return {IndicesByOwner(call, indices, sizes[1]), true};
    Require(call, "routing_map", map, "for `probs` without `drop_and_pad`");
    const int64_t k = IndicesByOwner(call, indices, sizes[0]).size(1);
    return {FlaggedColumns(call, map, k, false), false};
  }

  Tensor Read(Call call, Tensor table) const {
    const auto kernel = [](Run run, View<char> out, View<const char> table,
                           View<const int64_t> columns) {
      const int size = SizeOf(out.dtype());
      const int64_t count = columns.size(1);
      for (int64_t i = 0; i < columns.size(0); ++i) {
        for (int64_t j = 0; j < count; ++j) {
          const int64_t column = columns.data()[i * count + j];
          if (column < 0 || column >= table.size(1)) {
            return run.Fail(kCardlessIndexError, "`sorted_indices` holds ",
                            column, ", but only 0 to ", table.size(1) - 1,
                            " are accepted");
          }
          const int64_t cell = i * table.stride(0) + column * table.stride(1);
          __builtin_memcpy(out.data() + (i * count + j) * size,
                           table.data() + cell * size, size);
        }
      }
    };
    const Tensor out = call.Temporary(table.dtype(), columns.sizes());
    Launch(call, kernel, Writes(out), Reads(Oriented(table)), Reads(columns));
    return out;
  }

  // Overwrites `table` with `values` in these cells, and with zeros elsewhere.
  Tensor Write(Call call, Tensor table, Tensor values) const {
    Invoke(call, "aten::scatter_.src", Oriented(Fill<kFloats>(call, table, 0)),
           1, columns,
           call.Reshape(call.Cast(values, table.dtype()), columns.sizes()));
    return table;
  }

  Tensor Oriented(Tensor table) const {
    return is_by_expert ? table.Arrange({1, 0}) : table;
  }

  Tensor columns;
  bool is_by_expert;
};

struct WeighRow : OnFloats<2> {
  static auto Apply(auto row, auto weight) { return row * weight; }
};

// Sums the rows of each of `tokens` tokens. `weights` is in the order of
// RoutedCells, or absent.
Tensor SumByToken(Call call, Tensor rows, Tensor indices, int64_t tokens,
                  Tensor weights, bool is_padded) {
  const Dtype type = LaneType(rows.dtype());
  if (!is_padded) {
    const Tensor terms = RowsAt(
        call, rows, IndicesByOwner(call, indices, tokens), "sorted_indices");
    const Tensor sums = call.Temporary(rows.dtype(), {tokens, rows.size(1)});
    if (weights) {
      Reduce<InnerProduct<kFloats>>(call, sums.Unsqueeze(1), type,
                                    {terms, weights.Unsqueeze(2)});
    } else {
      Reduce<Summation<kFloats>>(call, sums.Unsqueeze(1), type, {terms});
    }
    return sums;
  }
  const Tensor terms =
      weights ? Map<WeighRow>(call, {rows, call.Flatten(weights).Unsqueeze(1)},
                              call.Temporary(type, rows.sizes()))
              : call.Cast(rows, type);
  const Tensor sums =
      Fill<kFloats>(call, call.Temporary(type, {tokens, rows.size(1)}), 0);
  Invoke(call, "aten::index_add_", sums, 0, indices, terms);
  return call.Cast(sums, rows.dtype());
}

void AcceptPermutedRows(Call call, const char* name, Tensor rows,
                        Tensor indices) {
  AcceptRank(call, name, rows, 2);
  AcceptDtypes(call, name, rows, kFloats);
  AcceptDtypes(call, "sorted_indices", indices, kAnyIndex);
  AcceptShape(call, "sorted_indices", indices, {rows.size(0)});
}

struct PermuteByMap {
  static constexpr auto kOp = "npu::npu_moe_token_permute_with_routing_map";
  static constexpr auto kSignature =
      "(Tensor tokens, Tensor routing_map, *, Tensor? probs=None, "
      "int? num_out_tokens=None, bool drop_and_pad=False) -> "
      "(Tensor, Tensor, Tensor)";
  static constexpr auto kBackward =
      "tokens, _: _npu_moe_token_permute_with_routing_map_backward(grad0, "
      "None, result2, routing_map, drop_and_pad); "
      "_, probs: _npu_moe_token_permute_with_routing_map_backward(None, "
      "grad1, result2, routing_map, drop_and_pad)";
  static constexpr auto kSizes =
      "owners = routing_map.size(1 if drop_and_pad else 0)\n"
      "asked = tokens.size(0) if num_out_tokens is None else num_out_tokens\n"
      "rows = asked // max(owners, 1) * owners\n"
      "[rows, tokens.size(1)], [rows], [rows]";

  static std::array<Tensor, 3> Plan(Call call, Tensor tokens, Tensor map,
                                    Tensor probs,
                                    std::optional<int64_t> num_out_tokens,
                                    bool is_padded) {
    AcceptRank(call, "tokens", tokens, 2);
    AcceptRoutingMap(call, map, tokens.size(0), probs);
    const int64_t asked = num_out_tokens.value_or(tokens.size(0));
    AcceptRange(call, "num_out_tokens", asked, 0, INT32_MAX);
    const int64_t owners = map.size(is_padded ? 1 : 0);
    const int64_t each = owners == 0 ? 0 : asked / owners;
    const RoutedCells cells = {
        FlaggedColumns(call, is_padded ? map.Arrange({1, 0}) : map, each,
                       is_padded),
        is_padded};
    const Tensor out =
        call.Result(0, tokens.dtype(), {owners * each, tokens.size(1)});
    const Tensor weights =
        probs ? call.Flatten(cells.Read(call, probs)) : probs;
    if (is_padded) {
      return {TakeRows(call, out, tokens, cells.columns), weights,
              Int32Result(call, 2, call.Flatten(cells.columns))};
    }
    const Tensor pairs = SortPairs(call, cells.columns)[1];
    return {
        TakeRows(call, out, RowsOfPairs(tokens, each), pairs),
        probs ? call.Flatten(RowsAt(call, weights.Unsqueeze(1), pairs)) : probs,
        Int32Result(call, 2, Invert(call, pairs, pairs.numel()))};
  }
};

struct PermuteByMapGrad {
  static constexpr auto kOp =
      "npu::npu_moe_token_permute_with_routing_map_grad";
  static constexpr auto kSignature =
      "(Tensor permuted_token_out_grad, Tensor? probs_grad, "
      "Tensor sorted_indices, Tensor routing_map, SymInt experts_num, "
      "SymInt tokens_num, bool drop_and_pad) -> (Tensor, Tensor)";
  static constexpr auto kSizes =
      "[tokens_num, permuted_token_out_grad.size(1)], [tokens_num, "
      "experts_num]";

  static std::array<Tensor, 2> Plan(Call call, Tensor grad, Tensor grad_weights,
                                    Tensor indices, Tensor map, int64_t experts,
                                    int64_t tokens, bool is_padded) {
    if (grad)
      AcceptPermutedRows(call, "permuted_token_out_grad", grad, indices);
    AcceptDtypes(call, "probs_grad", grad_weights, kFloats);
    AcceptShape(call, "probs_grad", grad_weights, {indices.numel()});
    AcceptShape(call, "routing_map", map, {tokens, experts});
    AcceptRoutingMap(call, map, tokens, {});
    const Tensor grad_tokens =
        grad ? SumByToken(call, grad, indices, tokens, {}, is_padded) : grad;
    if (!grad_weights) return {grad_tokens, {}};
    if (!is_padded)
      grad_weights =
          Invoke(call, "aten::index_select", grad_weights, 0, indices);
    return {grad_tokens,
            RoutedCells::Of(call, indices, map, map.sizes(), is_padded)
                .Write(call, call.Result(1, grad_weights.dtype(), map.sizes()),
                       grad_weights)};
  }
};

// This operator is cardless's own, since a backward rule cannot name a size.
// Each gradient has a rule of its own, because the second result may be None.
struct PermuteByMapBackward {
  static constexpr auto kOp =
      "npu::_npu_moe_token_permute_with_routing_map_backward";
  static constexpr auto kSignature =
      "(Tensor? grad, Tensor? probs_grad, Tensor sorted_indices, "
      "Tensor routing_map, bool drop_and_pad) -> (Tensor, Tensor)";
  static constexpr auto kSizes =
      "[routing_map.size(0), 0 if grad is None else grad.size(1)], routing_map";

  static std::array<Tensor, 2> Plan(Call call, Tensor grad, Tensor grad_weights,
                                    Tensor indices, Tensor map,
                                    bool is_padded) {
    AcceptRank(call, "routing_map", map, 2);
    return PermuteByMapGrad::Plan(call, grad, grad_weights, indices, map,
                                  map.size(1), map.size(0), is_padded);
  }
};

struct UnpermuteByMap {
  static constexpr auto kOp = "npu::npu_moe_token_unpermute_with_routing_map";
  static constexpr auto kSignature =
      "(Tensor permuted_tokens, Tensor sorted_indices, int[] restore_shape, *, "
      "Tensor? probs=None, Tensor? routing_map=None, bool drop_and_pad=False) "
      "-> Tensor";
  static constexpr auto kBackward =
      "permuted_tokens, probs: "
      "_npu_moe_token_unpermute_with_routing_map_backward(grad, "
      "sorted_indices, routing_map, permuted_tokens, probs, drop_and_pad)";
  static constexpr auto kSizes = "[restore_shape[0], restore_shape[1]]";

  static Tensor Plan(Call call, Tensor rows, Tensor indices, const Shape& sizes,
                     Tensor probs, Tensor map, bool is_padded) {
    return SumsAndWeights(call, rows, indices, sizes, probs, map, is_padded)[0];
  }

  static std::array<Tensor, 2> SumsAndWeights(Call call, Tensor rows,
                                              Tensor indices,
                                              const Shape& sizes, Tensor probs,
                                              Tensor map, bool is_padded) {
    AcceptPermutedRows(call, "permuted_tokens", rows, indices);
    AcceptSizes(call, "restore_shape", sizes);
    call.Check(sizes.size() == 2 && sizes[1] == rows.size(1),
               "`restore_shape` is ", sizes, ", but has to be [tokens, ",
               rows.size(1), "]");
    AcceptRoutingMap(call, map, sizes[0], probs);
    const Tensor weights =
        probs ? RoutedCells::Of(call, indices, map, probs.sizes(), is_padded)
                    .Read(call, probs)
              : probs;
    return {SumByToken(call, rows, indices, sizes[0], weights, is_padded),
            weights};
  }
};

// Also returns the rows in token order, their tokens, and the weights.
struct UnpermuteByMapInFull {
  static constexpr auto kOp = "npu::_npu_moe_token_unpermute_with_routing_map";
  static constexpr auto kSignature =
      "(Tensor permuted_tokens, Tensor sorted_indices, int[] restore_shape, *, "
      "Tensor? probs=None, Tensor? routing_map=None, bool drop_and_pad=False) "
      "-> (Tensor, Tensor, Tensor, Tensor)";
  static constexpr auto kBackward =
      "permuted_tokens, probs: npu_moe_token_unpermute_with_routing_map_grad("
      "grad0, result1, result2, routing_map, permuted_tokens, probs, "
      "drop_and_pad, restore_shape)";
  static constexpr auto kSizes =
      "[restore_shape[0], restore_shape[1]], sorted_indices, sorted_indices, "
      "sorted_indices";

  static std::array<Tensor, 4> Plan(Call call, Tensor rows, Tensor indices,
                                    const Shape& sizes, Tensor probs,
                                    Tensor map, bool is_padded) {
    const auto [sums, weights] = UnpermuteByMap::SumsAndWeights(
        call, rows, indices, sizes, probs, map, is_padded);
    Tensor token_of_row = indices;
    if (!is_padded && sizes[0] > 0) {
      token_of_row =
          Invoke(call, "aten::div.Scalar_mode",
                 Invert(call, indices, indices.numel(), "sorted_indices"),
                 indices.numel() / sizes[0], "trunc");
    }
    const auto [tokens, order] = SortPairs(call, token_of_row);
    return {sums, call.Cast(order, indices.dtype()),
            call.Cast(tokens, indices.dtype()),
            weights ? call.Flatten(weights) : weights};
  }
};

// This operator is cardless's own. It needs none of the forward's results.
struct UnpermuteByMapBackward {
  static constexpr auto kOp =
      "npu::_npu_moe_token_unpermute_with_routing_map_backward";
  static constexpr auto kSignature =
      "(Tensor grad, Tensor sorted_indices, Tensor? routing_map, "
      "Tensor? permuted_tokens, Tensor? probs, bool drop_and_pad) -> "
      "(Tensor, Tensor)";
  static constexpr auto kSizes =
      "[sorted_indices.size(0), grad.size(1)], probs";

  static std::array<Tensor, 2> Plan(Call call, Tensor grad, Tensor indices,
                                    Tensor map, Tensor rows, Tensor probs,
                                    bool is_padded) {
    AcceptRank(call, "unpermuted_tokens_grad", grad, 2);
    AcceptDtypes(call, "unpermuted_tokens_grad", grad, kFloats);
    AcceptRoutingMap(call, map, grad.size(0), probs);
    const int64_t count = indices.numel();
    const Tensor out = call.Result(0, grad.dtype(), {count, grad.size(1)});
    if (is_padded) {
      TakeRows(call, out, grad, indices, "sorted_indices");
    } else {
      const int64_t k = IndicesByOwner(call, indices, grad.size(0)).size(1);
      TakeRows(call, out, RowsOfPairs(grad, k),
               Invert(call, indices, count, "sorted_indices"));
    }
    if (!probs) return {out, {}};

    Require(call, "permuted_tokens", rows, "with `probs`");
    AcceptLike(call, "permuted_tokens", rows, "unpermuted_tokens_grad", out);
    const RoutedCells cells =
        RoutedCells::Of(call, indices, map, probs.sizes(), is_padded);
    Tensor weights = call.Flatten(cells.Read(call, probs)).Unsqueeze(1);
    const Dtype type = LaneType(grad.dtype());
    Tensor dots = Reduce<InnerProduct<kFloats>>(
        call, call.Temporary(type, {count, 1}), type, {out, rows});
    if (!is_padded) {
      weights = RowsAt(call, weights, Invert(call, indices, count));
      dots = RowsAt(call, dots, indices);
    }
    return {
        Map<WeighRow>(call, {out, weights}, out),
        cells.Write(call, call.Result(1, grad.dtype(), probs.sizes()), dots)};
  }
};

struct UnpermuteByMapGrad {
  static constexpr auto kOp =
      "npu::npu_moe_token_unpermute_with_routing_map_grad";
  static constexpr auto kSignature =
      "(Tensor unpermuted_tokens_grad, Tensor out_index, "
      "Tensor permuted_token_id, Tensor? routing_map, Tensor? permuted_tokens, "
      "Tensor? probs, bool drop_and_pad, int[] restore_shape) -> "
      "(Tensor, Tensor)";
  static constexpr auto kSizes =
      "[out_index.size(0), unpermuted_tokens_grad.size(1)], probs";

  // Without padding the tokens follow from the positions in `out_index`, and
  // callers pass `sorted_indices` for both index tensors.
  static std::array<Tensor, 2> Plan(Call call, Tensor grad, Tensor order,
                                    Tensor tokens, Tensor map, Tensor rows,
                                    Tensor probs, bool is_padded,
                                    const Shape& sizes) {
    AcceptShape(call, "unpermuted_tokens_grad", grad, sizes);
    AcceptRank(call, "out_index", order, 1);
    AcceptDtypes(call, "out_index", order, kAnyIndex);
    AcceptLike(call, "permuted_token_id", tokens, "out_index", order);
    const Tensor indices =
        is_padded ? call.Flatten(
                        RowsAt(call, tokens.Unsqueeze(1),
                               Invert(call, order, order.numel(), "out_index")))
                  : order;
    return UnpermuteByMapBackward::Plan(call, grad, indices, map, rows, probs,
                                        is_padded);
  }
};

}  // namespace

CARDLESS_EXPORT(PermuteByMap, PermuteByMapGrad, PermuteByMapBackward,
                UnpermuteByMap, UnpermuteByMapInFull, UnpermuteByMapGrad,
                UnpermuteByMapBackward);

}  // namespace cardless
