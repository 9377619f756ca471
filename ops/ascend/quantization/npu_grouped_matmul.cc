// Grouped matmul, as mixture-of-experts layers use it. One overload takes
// `group_list` as a tensor on the device, and the other as a list of integers.

#include <cstdint>
#include <optional>

#include "ops/ascend/quantization/linear.h"
#include "ops/ascend/quantization/scaled_product.h"

namespace cardless {
namespace {

using Tensors = List<Tensor>;
using Option = std::optional<int64_t>;

// These are the values of the vendor's `group_type`, which names the GEMM
// dimension that the groups split.
enum GroupedAxis : int8_t { kNoAxis = -1, kMAxis = 0, kKAxis = 2 };

// The arguments that both overloads have.
struct GroupedArguments : NamedArguments {
  CARDLESS_ARGUMENT(Tensors, x);
  CARDLESS_ARGUMENT(Tensors, weight);
  CARDLESS_ARGUMENT(Tensors, bias);
  CARDLESS_ARGUMENT(Tensors, scale);
  CARDLESS_ARGUMENT(Tensors, offset);
  CARDLESS_ARGUMENT(Tensors, antiquant_scale);
  CARDLESS_ARGUMENT(Tensors, antiquant_offset);
  CARDLESS_ARGUMENT(Tensors, per_token_scale);
  CARDLESS_ARGUMENT(Tensors, activation_input);
  CARDLESS_ARGUMENT(Tensors, activation_quant_scale);
  CARDLESS_ARGUMENT(Tensors, activation_quant_offset);
  CARDLESS_ARGUMENT(Option, split_item);
  CARDLESS_ARGUMENT(Option, group_type);
  CARDLESS_ARGUMENT(Option, group_list_type);
  CARDLESS_ARGUMENT(Option, act_type);
};

// The card also takes a list of one empty vector for None.
bool IsAbsent(const Tensors& list) {
  return list.size() == 0 || (list.size() == 1 && list[0].sizes() == Shape{0});
}

Tensor At(const Tensors& list, int i) {
  return IsAbsent(list) ? Tensor() : list[i];
}

TensorList ListOf(Call call, Tensor y) {
  const TensorList list(call, 1);
  list.Set(0, y);
  return list;
}

// Checks what does not depend on the dtypes.
void AcceptLists(Call call, const GroupedArguments& in, bool is_by_list) {
  call.Check(in.x.size() > 0 && in.weight.size() > 0,
             "neither `x` nor `weight` may be an empty list");
  AcceptRange(call, "split_item", in.split_item.value_or(0), 0, 3);
  const auto accept = [&](const char* name, const Tensors& list, int length) {
    call.Check(IsAbsent(list) || list.size() == length, "`", name, "` has ",
               list.size(), " tensors, but needs ", length);
  };
  accept("bias", in.bias, in.weight.size());
  accept("scale", in.scale, in.weight.size());
  accept("offset", in.offset, in.weight.size());
  accept("antiquant_scale", in.antiquant_scale, in.weight.size());
  accept("antiquant_offset", in.antiquant_offset, in.weight.size());
  if (is_by_list) return;
  accept("per_token_scale", in.per_token_scale, in.x.size());
  AcceptValues(call, "act_type", in.act_type.value_or(0), {0, 1, 2, 4, 5});
  NotImplementedIf(call,
                   !IsAbsent(in.activation_input) ||
                       !IsAbsent(in.activation_quant_scale) ||
                       !IsAbsent(in.activation_quant_offset),
                   "`activation_input`, `activation_quant_scale` or "
                   "`activation_quant_offset`");
}

Tensor Activated(Call call, Tensor x, int64_t act_type) {
  if (act_type == 2) return Invoke(call, "aten::gelu", x, "tanh");
  return Invoke(call,
                act_type == 1   ? "aten::relu"
                : act_type == 4 ? "npu::npu_fast_gelu"
                                : "aten::silu",
                x);
}

// Checks and multiplies the tensors of either overload. A group's weight, bias
// and scales are either items of the lists, or slices of single tensors whose
// first dimension is the group.
class GroupedOperands {
 public:
  // The overload for a list of ints has no activation and no scales per token,
  // and ignores the arguments for them.
  enum Overload : uint8_t { kByTensor, kByList };

  GroupedOperands(Call call, const GroupedArguments& in,
                  std::optional<Dtype> dtype, Overload overload)
      : call_(call),
        in_(in),
        joins_(in.split_item.value_or(0) >= 2),
        is_by_list_(overload == kByList),
        activation_(is_by_list_ ? 0 : in.act_type.value_or(0)) {
    const Tensor first = in.x[0];
    AcceptDtypes(call, "x", first, kFloats | kQuantizedDtypes);
    for (int i = 0; i < in.x.size(); ++i) {
      AcceptDtypeOf(call, "x", in.x[i], "x[0]", first);
      AcceptRanks(call, "x", in.x[i], 2, joins_ ? 2 : kCardlessMaxRank);
    }
    const int count = in.weight.size();
    for (int i = 0; i < count; ++i)
      AcceptRanks(call, "weight", in.weight[i], 2, count == 1 ? 3 : 2);
    if (is_stacked())
      AcceptRange(call, "weight.size(0)", in.weight[0].size(0), 0, INT32_MAX);

    dtype_ = dtype.value_or(first.dtype());
    if (IsFloat(first.dtype())) {
      call.Check(IsFloat(dtype_), "`output_dtype` is ", dtype_,
                 ", but an input of floats needs a float dtype");
      AcceptOnlyNone(call, "per_token_scale", TokenScale(0),
                     "for an input of floats");
    }
    call.Check(activation_ == 0 || IsFloat(dtype_),
               "`act_type` needs a result of floats");
  }

  bool joins() const { return joins_; }
  bool is_stacked() const { return in_.weight[0].rank() == 3; }
  int count() const {
    return is_stacked() ? static_cast<int>(in_.weight[0].size(0))
                        : in_.weight.size();
  }

  // Multiplies each item of `x` by the weight of its group.
  TensorList MultiplyItems() const {
    call_.Check(in_.x.size() == count(), "`x` has ", in_.x.size(),
                " tensors, but there are ", count(), " weights");
    int64_t rows = 0;
    for (int i = 0; i < count(); ++i) rows += in_.x[i].size(0);
    return MultiplyParts(rows, [&](int i) { return Item(i); });
  }

  // Splits the rows of a single `x` on the host. Group i ends at row
  // `end_of(i)`.
  TensorList MultiplyRows(auto end_of) const {
    const Input whole = Only();
    int64_t end = 0;
    return MultiplyParts(whole.x.size(0), [&](int i) {
      const int64_t begin = end;
      end = end_of(i);
      AcceptRange(call_, "group_list", end, begin, whole.x.size(0));
      const auto cut = [&](Tensor t) {
        return t ? t.Narrow(0, begin, end - begin) : t;
      };
      return Input{cut(whole.x), cut(whole.token_scale)};
    });
  }

  // Splits the rows of a single `x` on the device. There is one result, so the
  // host need not know the sizes of the groups.
  TensorList MultiplyRows(const RowGroups& groups) const {
    const Input whole = Only();
    const Linear linear = is_stacked() ? Layer(0, whole) : Stacked(whole);
    const Tensor y = Allocate({whole.x.size(0), linear.columns()});
    Apply(y, whole, linear, groups);
    return ListOf(call_, y);
  }

  // Splits K, the columns of a single `x`. Each group takes as many columns as
  // its weight has rows.
  TensorList MultiplyColumns() const {
    const Tensor x = OnlyFloats();
    int64_t end = 0;
    return MultiplyParts(0, [&](int i) {
      const int64_t begin = end;
      end += KOf(i);
      call_.Check(end <= x.size(1), "the weights have more rows than the ",
                  x.size(1), " columns of `x`");
      return Input{x.Narrow(1, begin, end - begin), {}};
    });
  }

  // Splits K in both a single `x` and a single weight. The result has one
  // matrix per group.
  TensorList MultiplyColumns(const RowGroups& groups) const {
    const Tensor x = OnlyFloats();
    call_.Check(count() == 1 && !is_stacked(),
                "`weight` has to be one matrix for `group_type` 2 with "
                "`split_item` 2 or 3");
    NotImplementedIf(call_, activation_ != 0,
                     "`act_type` for `group_type` 2 with one result");
    const Linear linear = Layer(0, {x, {}});
    const Tensor y = Allocate(groups.sizes() + MatmulSizes(x, linear));
    MultiplyGroupsOfK(call_, groups, Writes(y), x, linear.weight);
    return ListOf(call_, y);
  }

  int64_t KOf(int group) const {
    return in_.weight[is_stacked() ? 0 : group].size(-2);
  }

 private:
  struct Input {
    Tensor x;
    Tensor token_scale;
  };

  Tensor TokenScale(int i) const {
    return is_by_list_ ? Tensor() : At(in_.per_token_scale, i);
  }

  Input Item(int i) const {
    const Tensor scale = TokenScale(i);
    AcceptDtypes(call_, "per_token_scale", scale, kFloats);
    return {in_.x[i],
            AsFloat32(call_, AcceptPerRow(call_, "per_token_scale", scale,
                                          RowSizesOf(in_.x[i])))};
  }

  Input Only() const {
    call_.Check(in_.x.size() == 1, "`x` has ", in_.x.size(),
                " tensors, but `group_list` cuts only one");
    AcceptRank(call_, "x", in_.x[0], 2);
    return Item(0);
  }

  Tensor OnlyFloats() const {
    const Tensor x = Only().x;
    AcceptDtypes(call_, "x", x, kFloats);
    const char* const when = "for `group_type` 2";
    AcceptOnlyNone(call_, "bias", At(in_.bias, 0), when);
    AcceptOnlyNone(call_, "antiquant_scale", At(in_.antiquant_scale, 0), when);
    return x;
  }

  Linear Layer(int i, const Input& input) const {
    const Linear linear =
        Linear{in_.weight[i],
               At(in_.bias, i),
               At(in_.scale, i),
               At(in_.antiquant_scale, i),
               At(in_.antiquant_offset, i),
               At(in_.offset, i)}
            .Accepted(call_, input.x.dtype(), UnpackedSizes(input.x)[-1],
                      is_stacked() ? Shape{count()} : Shape());
    if (!IsFloat(input.x.dtype()))
      AcceptIntegerOutput(call_, dtype_, input.x, linear, input.token_scale);
    return linear;
  }

  Linear Stacked(const Input& input) const {
    const Linear first = Layer(0, input);
    return first.Transformed([&](auto member) {
      return Stack(call_, count(),
                   [&](int i) { return Layer(i, input).*member; });
    });
  }

  Tensor Allocate(const Shape& sizes) const {
    return call_.Temporary(dtype_, sizes);
  }

  // Runs one GEMM per group, on `input_of(i)`. If the results are joined into
  // one tensor, that has `rows` rows.
  TensorList MultiplyParts(int64_t rows, auto input_of) const {
    const TensorList parts(call_, count());
    const int64_t columns = WeightSizes(in_.weight[0])[-1];
    const Tensor joint = joins_ ? Allocate({rows, columns}) : Tensor();
    int64_t begin = 0;
    for (int i = 0; i < count(); ++i) {
      const Input input = input_of(i);
      const Linear linear =
          is_stacked() ? Layer(0, input).Select(i) : Layer(i, input);
      const Shape sizes = RowSizesOf(input.x) + Shape{linear.columns()};
      call_.Check(!joins_ || linear.columns() == columns,
                  "for one result all weights need ", columns,
                  " columns, but one has ", linear.columns());
      const Tensor y =
          joins_ ? joint.Narrow(0, begin, sizes[0]) : Allocate(sizes);
      Apply(y, input, linear, RowGroups(call_));
      parts.Set(i, y);
      begin += sizes[0];
    }
    if (!joins_) return parts;
    call_.Check(begin == rows, "`group_list` covers ", begin,
                " rows, but there are ", rows);
    return ListOf(call_, joint);
  }

  void Apply(Tensor y, const Input& input, const Linear& linear,
             const RowGroups& groups) const {
    const Tensor sums =
        activation_ == 0 ? y : call_.Temporary(LaneType(dtype_), y.sizes());
    linear.Apply(call_, sums, input.x, input.token_scale, groups);
    if (activation_ != 0) call_.Copy(y, Activated(call_, sums, activation_));
  }

  Call call_;
  const GroupedArguments& in_;
  bool joins_;
  bool is_by_list_;
  int64_t activation_;
  Dtype dtype_;
};

void AcceptGroupCount(Call call, int64_t entries, int weights) {
  call.Check(entries == weights, "`group_list` has ", entries,
             " entries, but there are ", weights, " weights");
}

// Queues a check that `group_list` agrees with a size that the tensors' shapes
// already fix.
void ExpectGroupSize(Call call, const RowGroups& groups, int group,
                     int64_t size) {
  Launch(
      call,
      [=](Run run, GroupSpans spans) {
        const GroupSpan& span = spans.begin()[group];
        if (span.size() == size && span.group == group) return;
        run.Fail(kCardlessRuntimeError, "`group_list` does not give group ",
                 group, " the size of its tensor, ", size);
      },
      Reads(groups.spans()));
}

// This is the size rule of both overloads. When `group_list` splits one `x`
// into several results, their row counts depend on its values.
constexpr char kGroupedSizes[] = R"(
cuts_columns = group_type == 2 and torch.is_tensor(group_list)
columns = fixed(*(each.size(-1) for each in weight))
if (split_item or 0) < 2:
    parts = [resized(each, -1, columns) for each in x]
    if cuts_columns:
        parts *= len(weight) if weight[0].dim() == 2 else weight[0].size(0)
    elif isinstance(group_list, list) and group_list:
        parts = fixed(*weight)
elif cuts_columns:
    rows = fixed(x[0].size(0)) if x_dtype else x[0].size(0)
    parts = [[group_list.size(0), rows, columns if weight_dtype else weight[0].size(1)]]
else:
    parts = [[sum(each.size(0) for each in x), columns]]
parts
)";

struct GroupedMatmul {
  static constexpr auto kOp = "npu::npu_grouped_matmul";
  static constexpr auto kSignature =
      "(Tensor[] x, Tensor[] weight, *, Tensor[]? bias=None, "
      "Tensor[]? scale=None, Tensor[]? offset=None, "
      "Tensor[]? antiquant_scale=None, Tensor[]? antiquant_offset=None, "
      "Tensor[]? per_token_scale=None, Tensor? group_list=None, "
      "Tensor[]? activation_input=None, Tensor[]? activation_quant_scale=None, "
      "Tensor[]? activation_quant_offset=None, int? split_item=0, "
      "int? group_type=None, int? group_list_type=0, int? act_type=0, "
      "int[]? tuning_config=None, int? output_dtype=None, int? x_dtype=None, "
      "int? weight_dtype=None, int? scale_dtype=None, "
      "int? per_token_scale_dtype=None) -> Tensor[]";
  static constexpr auto kSizes = kGroupedSizes;
  static constexpr DtypeSet kStorageDtypes = kFloat8s;

  struct Arguments : GroupedArguments {
    CARDLESS_ARGUMENT(Tensor, group_list);
    CARDLESS_ARGUMENT(Shape, tuning_config);
    CARDLESS_ARGUMENT(Option, output_dtype);
    CARDLESS_ARGUMENT(Option, x_dtype);
    CARDLESS_ARGUMENT(Option, weight_dtype);
    CARDLESS_ARGUMENT(Option, scale_dtype);
    CARDLESS_ARGUMENT(Option, per_token_scale_dtype);
  };

  static TensorList Plan(Call call, const Arguments& in) {
    call.Check(in.group_type.has_value(),
               "Requires manual passing group_type: -1 for no groups, 0 to cut "
               "the rows, or 2 to cut the columns of `x`");
    const int64_t axis = in.group_type.value_or(kNoAxis);
    call.Check(axis == kNoAxis || axis == kMAxis || axis == kKAxis,
               "The group type must be -1, 0 or 2, but `group_type` is ", axis);
    AcceptRange(call, "group_list_type", in.group_list_type.value_or(0), 0,
                axis == kKAxis ? 1 : 2);
    for (const int64_t hint : in.tuning_config)
      AcceptRange(call, "tuning_config", hint, -1);
    AcceptLists(call, in, /*is_by_list=*/false);
    if (axis == kNoAxis)
      AcceptOnlyNone(call, "group_list", in.group_list, "for `group_type` -1");
    const auto type = static_cast<GroupList>(in.group_list_type.value_or(0));
    const ScaledOperands first =
        OperandsOf(in, 0, [](const Tensors& list) { return At(list, 0); });
    if (AnyNeedsDecoding(
            {first.x, first.weight, first.x_scale, first.weight_scale}))
      return Scaled(call, in, axis, type);

    std::optional<Dtype> dtype;
    if (in.output_dtype) {
      dtype = AcceptElementType(
                  call, "output_dtype", in.output_dtype,
                  {elements::kFloat16, elements::kBFloat16, elements::kFloat32,
                   elements::kInt8, elements::kInt32})
                  .storage;
    }
    const GroupedOperands operands(call, in, dtype, GroupedOperands::kByTensor);

    if (axis == kKAxis || (axis == kMAxis && in.x.size() < operands.count()))
      Require(call, "group_list", in.group_list, "to cut `x`");
    if (!in.group_list) return operands.MultiplyItems();

    AcceptRanks(call, "group_list", in.group_list, 1, 2);
    const bool cuts_weight = axis == kKAxis && operands.joins();
    if (!cuts_weight)
      AcceptGroupCount(call, in.group_list.size(0), operands.count());
    int64_t length = 0;
    for (int i = 0; i < in.x.size(); ++i)
      length += in.x[i].size(axis == kMAxis ? 0 : 1);
    const RowGroups groups(call, "group_list", in.group_list, type, length);
    if (cuts_weight) return operands.MultiplyColumns(groups);
    if (axis == kKAxis) {
      for (int i = 0; i < operands.count(); ++i)
        ExpectGroupSize(call, groups, i, operands.KOf(i));
      return operands.MultiplyColumns();
    }
    if (operands.joins() && in.x.size() == 1)
      return operands.MultiplyRows(groups);
    if (operands.joins()) {
      const TensorList y = operands.MultiplyItems();
      for (int i = 0; i < in.x.size(); ++i)
        ExpectGroupSize(call, groups, i, in.x[i].size(0));
      return y;
    }
    // Only in this case do the results' shapes depend on the values in
    // `group_list`, so the host has to wait for them.
    call.Check(type != GroupList::kIndexedCounts,
               "`group_list_type` 2 needs `split_item` 2 or 3");
    return operands.MultiplyRows([&](int i) {
      return call.ReadCount(groups.spans().Narrow(0, i, 1).Narrow(1, 2, 1),
                            length);
    });
  }

  // `pick` takes a weight's tensor from each list that has one for each weight.
  static ScaledOperands OperandsOf(const Arguments& in, int item, auto pick) {
    return {{"x", in.x[item], in.x_dtype},
            {"weight", pick(in.weight), in.weight_dtype},
            {"per_token_scale", At(in.per_token_scale, item),
             in.per_token_scale_dtype},
            IsAbsent(in.antiquant_scale)
                ? Coded{"scale", pick(in.scale), in.scale_dtype}
                : Coded{"antiquant_scale", pick(in.antiquant_scale)},
            pick(in.bias)};
  }

  // Serves float8 and float4.
  static TensorList Scaled(Call call, const Arguments& in, int64_t axis,
                           GroupList type) {
    const char* const when = "for float8 or float4";
    AcceptOnlyNone(call, "offset", At(in.offset, 0), when);
    AcceptOnlyNone(call, "antiquant_offset", At(in.antiquant_offset, 0), when);
    if (!IsAbsent(in.antiquant_scale))
      AcceptOnlyNone(call, "scale", At(in.scale, 0), "with `antiquant_scale`");
    const ElementType element = AcceptElementType(
        call, "output_dtype",
        in.output_dtype.value_or(ElementOf(in.x[0].dtype()).code),
        {elements::kFloat16, elements::kBFloat16, elements::kFloat32,
         elements::kHiFloat8, elements::kE4M3, elements::kE5M2});
    const auto finish = [&](const ScaledProduct& product) {
      const int64_t activation = in.act_type.value_or(0);
      if (activation == 0) return product.Result(element);
      return Converted(
          call, element,
          Activated(call, product.Result(elements::kFloat32), activation));
    };
    const bool joins = in.split_item.value_or(0) >= 2;
    if (!in.group_list && !joins) {
      call.Check(in.x.size() == in.weight.size(), "`x` has ", in.x.size(),
                 " tensors, but there are ", in.weight.size(), " weights");
      const TensorList parts(call, in.x.size());
      for (int i = 0; i < in.x.size(); ++i) {
        AcceptRank(call, "weight", in.weight[i], 2);
        const auto pick = [i](const Tensors& list) { return At(list, i); };
        parts.Set(i, finish({call, OperandsOf(in, i, pick)}));
      }
      return parts;
    }
    NotImplementedIf(
        call, !joins || in.x.size() > 1,
        "groups of float8 or float4, except with one `x` and one result");
    Require(call, "group_list", in.group_list, "to cut `x`");
    if (axis == kKAxis)
      AcceptValues(call, "len(weight)", in.weight.size(), {1});
    const bool stacks = axis == kMAxis && in.weight[0].rank() == 2;
    const auto pick = [&](const Tensors& list) {
      return stacks && !IsAbsent(list)
                 ? Stack(call, list.size(), [&](int i) { return list[i]; })
                 : At(list, 0);
    };
    return ListOf(call,
                  finish({call, OperandsOf(in, 0, pick), in.group_list, type,
                          axis == kKAxis ? ScaledProduct::kCutsK
                                         : ScaledProduct::kCutsM}));
  }
};

struct GroupedMatmulByList {
  static constexpr auto kOp = "npu::npu_grouped_matmul.List";
  static constexpr auto kSignature =
      "(Tensor[] x, Tensor[] weight, *, Tensor[]? bias=None, "
      "Tensor[]? scale=None, Tensor[]? offset=None, "
      "Tensor[]? antiquant_scale=None, Tensor[]? antiquant_offset=None, "
      "Tensor[]? per_token_scale=None, int[]? group_list=None, "
      "Tensor[]? activation_input=None, Tensor[]? activation_quant_scale=None, "
      "Tensor[]? activation_quant_offset=None, int? split_item=0, "
      "int? group_type=None, int? group_list_type=0, int? act_type=0, "
      "ScalarType? output_dtype=None) -> Tensor[]";
  static constexpr auto kSizes = kGroupedSizes;

  struct Arguments : GroupedArguments {
    CARDLESS_ARGUMENT(List<int64_t>, group_list);
    CARDLESS_ARGUMENT(std::optional<Dtype>, output_dtype);
  };

  static TensorList Plan(Call call, const Arguments& in) {
    // The list always holds running totals of rows, whatever `group_type` and
    // `group_list_type` say.
    AcceptLists(call, in, /*is_by_list=*/true);
    const GroupedOperands operands(call, in, in.output_dtype,
                                   GroupedOperands::kByList);
    if (in.group_list.size() == 0) return operands.MultiplyItems();
    AcceptGroupCount(call, in.group_list.size(), operands.count());
    if (in.x.size() == 1 || !operands.joins())
      return operands.MultiplyRows([&](int i) { return in.group_list[i]; });
    const TensorList y = operands.MultiplyItems();
    int64_t end = 0;
    for (int i = 0; i < in.x.size(); ++i)
      AcceptValues(call, "group_list", in.group_list[i],
                   {end += in.x[i].size(0)});
    return y;
  }
};

}  // namespace

CARDLESS_EXPORT(GroupedMatmul, GroupedMatmulByList);

}  // namespace cardless
