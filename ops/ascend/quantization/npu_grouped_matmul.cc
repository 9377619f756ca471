#include <cstdint>
#include <optional>

#include "ops/ascend/quantization/linear.h"

namespace cardless {
namespace {

using Tensors = List<Tensor>;
using Option = std::optional<int64_t>;

// The vendor's `group_type`.
enum GroupedAxis : int8_t { kNoAxis = -1, kRowAxis = 0, kDepthAxis = 2 };

// The checked tensors of both overloads. The groups' layers are the items of
// the lists, or the slices of a single weight of three dimensions.
class GroupedOperands {
 public:
  struct Lists {
    Tensors x, weight, bias, scale, antiquant_scale, antiquant_offset;
    Tensors per_token_scale;
  };

  GroupedOperands(Call call, const Lists& lists, Option split_item,
                  std::optional<Dtype> dtype, Option act_type)
      : call_(call),
        lists_(lists),
        joins_(split_item.value_or(0) >= 2),
        activation_(act_type.value_or(0)) {
    call.Check(lists.x.size() > 0 && lists.weight.size() > 0,
               "neither `x` nor `weight` may be an empty list");
    AcceptRange(call, "split_item", split_item.value_or(0), 0, 3);
    AcceptValues(call, "act_type", activation_, {0, 1, 2, 4, 5});
    const Tensor first = lists.x[0];
    AcceptDtypes(call, "x", first, kFloats | kLevels);
    for (int i = 0; i < lists.x.size(); ++i) {
      AcceptDtypeOf(call, "x", lists.x[i], "x[0]", first);
      AcceptRanks(call, "x", lists.x[i], 2, joins_ ? 2 : 6);
    }
    const int count = lists.weight.size();
    for (int i = 0; i < count; ++i)
      AcceptRanks(call, "weight", lists.weight[i], 2, count == 1 ? 3 : 2);
    if (is_stacked())
      AcceptRange(call, "weight.size(0)", lists.weight[0].size(0), 0,
                  INT32_MAX);
    AcceptLength("bias", lists.bias, count);
    AcceptLength("scale", lists.scale, count);
    AcceptLength("antiquant_scale", lists.antiquant_scale, count);
    AcceptLength("antiquant_offset", lists.antiquant_offset, count);
    AcceptLength("per_token_scale", lists.per_token_scale, lists.x.size());

    dtype_ = dtype.value_or(first.dtype());
    if (IsFloat(first.dtype())) {
      call.Check(dtype_ == first.dtype(), "`output_dtype` is ", dtype_,
                 ", but needs the dtype of `x`, ", first.dtype());
      AcceptOnlyNone(call, "per_token_scale", At(lists.per_token_scale, 0),
                     "for an input of floats");
    }
    call.Check(activation_ == 0 || (!IsFloat(first.dtype()) && IsFloat(dtype_)),
               "`act_type` needs an input of integers and a result of floats");
  }

  bool joins() const { return joins_; }
  bool is_stacked() const { return lists_.weight[0].rank() == 3; }
  int count() const {
    return is_stacked() ? static_cast<int>(lists_.weight[0].size(0))
                        : lists_.weight.size();
  }

  // Each group has its own item of `x`.
  TensorList MultiplyItems() const {
    call_.Check(lists_.x.size() == count(), "`x` has ", lists_.x.size(),
                " tensors, but there are ", count(), " weights");
    int64_t rows = 0;
    for (int i = 0; i < count(); ++i) rows += lists_.x[i].size(0);
    return MultiplyParts(rows, [&](int i) { return Item(i); });
  }

  // Group i takes the rows of the one `x` up to `end_of(i)`.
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

  // The same into one result, without knowing the groups.
  TensorList MultiplyRows(const Groups& groups) const {
    const Input whole = Only();
    const Linear linear = is_stacked() ? Layer(0, whole) : Stacked(whole);
    const Tensor y = Allocate({whole.x.size(0), linear.columns()});
    Apply(y, whole, linear, groups);
    return ListOf(y);
  }

  // Each group has its own weight, and as many columns of the one `x`.
  TensorList MultiplyColumns() const {
    const Tensor x = OnlyFloats();
    int64_t end = 0;
    return MultiplyParts(0, [&](int i) {
      const int64_t begin = end;
      end += DepthOf(i);
      call_.Check(end <= x.size(1), "the weights have more rows than the ",
                  x.size(1), " columns of `x`");
      return Input{x.Narrow(1, begin, end - begin), {}};
    });
  }

  // The groups cut the one weight too, and the result has a matrix for each.
  TensorList MultiplyColumns(const Groups& groups) const {
    const Tensor x = OnlyFloats();
    call_.Check(count() == 1 && !is_stacked(),
                "`weight` has to be one matrix for `group_type` 2 with "
                "`split_item` 2 or 3");
    const Linear linear = Layer(0, {x, {}});
    const Tensor y = Allocate(groups.sizes() + ProductSizes(x, linear));
    LaunchProducts(
        call_, ProductFlops(x, linear.weight),
        [](Run run, View<char> y, View<const char> x, View<const char> weight,
           GroupSpans spans) {
          for (const GroupSpan& span : spans) {
            run.Multiply(MatrixAt(y, span.group * y.stride(0)),
                         ColumnsOf(MatrixAt(x, 0), span.begin, span.size()),
                         RowsOf(MatrixAt(weight, 0), span.begin, span.size()),
                         /*accumulate=*/false);
          }
        },
        Writes(y), Reads(x), Reads(linear.weight), Reads(groups.spans()));
    return ListOf(y);
  }

  int64_t DepthOf(int group) const {
    return lists_.weight[is_stacked() ? 0 : group].size(-2);
  }

 private:
  struct Input {
    Tensor x;
    Tensor token_scale;
  };

  static Tensor At(const Tensors& list, int i) {
    return list.size() == 0 ? Tensor() : list[i];
  }

  void AcceptLength(const char* name, const Tensors& list, int length) const {
    call_.Check(list.size() == 0 || list.size() == length, "`", name, "` has ",
                list.size(), " tensors, but needs ", length);
  }

  Input Item(int i) const {
    const Tensor scale = At(lists_.per_token_scale, i);
    AcceptDtypes(call_, "per_token_scale", scale, kWideFloats);
    return {lists_.x[i],
            AsFloat32(call_, AcceptPerRow(call_, "per_token_scale", scale,
                                          RowSizesOf(lists_.x[i])))};
  }

  Input Only() const {
    call_.Check(lists_.x.size() == 1, "`x` has ", lists_.x.size(),
                " tensors, but `group_list` cuts only one");
    AcceptRank(call_, "x", lists_.x[0], 2);
    return Item(0);
  }

  Tensor OnlyFloats() const {
    const Tensor x = Only().x;
    AcceptDtypes(call_, "x", x, kFloats);
    const char* const when = "for `group_type` 2";
    AcceptOnlyNone(call_, "bias", At(lists_.bias, 0), when);
    AcceptOnlyNone(call_, "antiquant_scale", At(lists_.antiquant_scale, 0),
                   when);
    return x;
  }

  Linear Layer(int i, const Input& input) const {
    const Linear linear =
        Linear{lists_.weight[i], At(lists_.bias, i), At(lists_.scale, i),
               At(lists_.antiquant_scale, i), At(lists_.antiquant_offset, i)}
            .Accepted(call_, input.x.dtype(), UnpackedSizes(input.x)[-1],
                      is_stacked() ? Shape{count()} : Shape());
    if (!IsFloat(input.x.dtype()))
      AcceptIntegerOutput(call_, dtype_, input.x, linear, input.token_scale);
    if (dtype_ == kCardlessI8)
      AcceptDtypes(call_, "scale", linear.scale, kInt64s);
    return linear;
  }

  Linear Stacked(const Input& input) const {
    const Linear first = Layer(0, input);
    return first.Transformed([&](auto member) {
      const Tensor like = first.*member;
      const bool swaps = like.rank() == 2 && IsTransposed(like);
      const Tensor stack = call_.Temporary(
          like.dtype(), Shape{count()} + like.sizes(),
          swaps ? Shape{like.numel()} + like.strides() : Shape());
      for (int i = 0; i < count(); ++i) {
        const Tensor item = Layer(i, input).*member;
        call_.Check(
            item.sizes() == like.sizes() && item.dtype() == like.dtype(),
            "for one result the tensors of a list have to be alike, "
            "but one is ",
            like.dtype(), like.sizes(), " and another ", item.dtype(),
            item.sizes());
        call_.Copy(Linear::Select(stack, i), item);
      }
      return stack;
    });
  }

  Tensor Allocate(const Shape& sizes) const {
    return call_.Temporary(dtype_, sizes);
  }

  TensorList ListOf(Tensor y) const {
    const TensorList list(call_, 1);
    list.Set(0, y);
    return list;
  }

  // Calls `input_of(i)` for each group in turn. A joint result has `rows`.
  TensorList MultiplyParts(int64_t rows, auto input_of) const {
    const TensorList parts(call_, count());
    const int64_t columns = WeightSizes(lists_.weight[0])[-1];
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
      Apply(y, input, linear, Groups(call_));
      parts.Set(i, y);
      begin += sizes[0];
    }
    if (!joins_) return parts;
    call_.Check(begin == rows, "`group_list` covers ", begin,
                " rows, but there are ", rows);
    return ListOf(joint);
  }

  void Apply(Tensor y, const Input& input, const Linear& linear,
             const Groups& groups) const {
    const Tensor sums =
        activation_ == 0 ? y : call_.Temporary(kCardlessF32, y.sizes());
    linear.Apply(call_, sums, input.x, input.token_scale, groups);
    if (activation_ == 0) return;
    call_.Copy(y, activation_ == 2
                      ? Invoke(call_, "aten::gelu", sums, "tanh")
                      : Invoke(call_,
                               activation_ == 1   ? "aten::relu"
                               : activation_ == 4 ? "npu::npu_fast_gelu"
                                                  : "aten::silu",
                               sums));
  }

  Call call_;
  Lists lists_;
  bool joins_;
  int64_t activation_;
  Dtype dtype_;
};

void RefuseUnused(Call call, const Tensors& offset, const Tensors& input,
                  const Tensors& quant_scale, const Tensors& quant_offset) {
  NotImplementedIf(call, offset.size() > 0, "`offset`");
  call.Check(input.size() + quant_scale.size() + quant_offset.size() == 0,
             "`activation_input`, `activation_quant_scale` and "
             "`activation_quant_offset` are reserved, and have to be None");
}

void AcceptGroupCount(Call call, int64_t entries, int weights) {
  call.Check(entries == weights, "`group_list` has ", entries,
             " entries, but there are ", weights, " weights");
}

// For a `group_list` that only repeats what the shapes say.
void ExpectGroupSize(Call call, const Groups& groups, int group, int64_t size) {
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

// The kSizes of both overloads. Where a list cuts the rows of one `x` into
// several results, the list alone decides their rows.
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
    parts = [[group_list.size(0), x[0].size(0), weight[0].size(1)]]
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

  static TensorList Plan(Call call, Tensors x, Tensors weight, Tensors bias,
                         Tensors scale, Tensors offset, Tensors antiquant_scale,
                         Tensors antiquant_offset, Tensors per_token_scale,
                         Tensor group_list, Tensors activation_input,
                         Tensors activation_quant_scale,
                         Tensors activation_quant_offset, Option split_item,
                         Option group_type, Option group_list_type,
                         Option act_type, const Shape& tuning_config,
                         Option output_dtype, Option x_dtype,
                         Option weight_dtype, Option scale_dtype,
                         Option per_token_scale_dtype) {
    call.Check(group_type.has_value(),
               "Requires manual passing group_type: -1 for no groups, 0 to cut "
               "the rows, or 2 to cut the columns of `x`");
    const int64_t axis = group_type.value_or(kNoAxis);
    call.Check(axis == kNoAxis || axis == kRowAxis || axis == kDepthAxis,
               "The group type must be -1, 0 or 2, but `group_type` is ", axis);
    AcceptRange(call, "group_list_type", group_list_type.value_or(0), 0,
                axis == kDepthAxis ? 1 : 2);
    for (const int64_t hint : tuning_config)
      AcceptRange(call, "tuning_config", hint, -1);
    RefuseUnused(call, offset, activation_input, activation_quant_scale,
                 activation_quant_offset);
    RefuseReinterpretation(call, "x_dtype", x_dtype);
    RefuseReinterpretation(call, "weight_dtype", weight_dtype);
    RefuseReinterpretation(call, "scale_dtype", scale_dtype);
    RefuseReinterpretation(call, "per_token_scale_dtype",
                           per_token_scale_dtype);
    std::optional<Dtype> dtype;
    if (output_dtype) {
      dtype =
          AcceptElement(call, "output_dtype", output_dtype,
                        {elements::kFloat16, elements::kBFloat16,
                         elements::kFloat32, elements::kInt8, elements::kInt32})
              .storage;
    }
    const GroupedOperands operands(call,
                                   {x, weight, bias, scale, antiquant_scale,
                                    antiquant_offset, per_token_scale},
                                   split_item, dtype, act_type);

    if (axis == kNoAxis)
      AcceptOnlyNone(call, "group_list", group_list, "for `group_type` -1");
    if (axis == kDepthAxis || (axis == kRowAxis && x.size() < operands.count()))
      Require(call, "group_list", group_list, "to cut `x`");
    if (!group_list) return operands.MultiplyItems();

    AcceptDtypes(call, "group_list", group_list, kInt64s);
    AcceptRanks(call, "group_list", group_list, 1, 2);
    const bool cuts_weight = axis == kDepthAxis && operands.joins();
    if (!cuts_weight)
      AcceptGroupCount(call, group_list.size(0), operands.count());
    const auto type = static_cast<GroupList>(group_list_type.value_or(0));
    int64_t length = 0;
    for (int i = 0; i < x.size(); ++i)
      length += x[i].size(axis == kRowAxis ? 0 : 1);
    const Groups groups(call, "group_list", group_list, type, length);
    if (cuts_weight) return operands.MultiplyColumns(groups);
    if (axis == kDepthAxis) {
      for (int i = 0; i < operands.count(); ++i)
        ExpectGroupSize(call, groups, i, operands.DepthOf(i));
      return operands.MultiplyColumns();
    }
    if (operands.joins() && x.size() == 1) return operands.MultiplyRows(groups);
    if (operands.joins()) {
      const TensorList y = operands.MultiplyItems();
      for (int i = 0; i < x.size(); ++i)
        ExpectGroupSize(call, groups, i, x[i].size(0));
      return y;
    }
    // Only here do shapes depend on the list.
    call.Check(type != GroupList::kIndexedCounts,
               "`group_list_type` 2 needs `split_item` 2 or 3");
    return operands.MultiplyRows([&](int i) {
      return call.ReadCount(groups.spans().Narrow(0, i, 1).Narrow(1, 2, 1),
                            length);
    });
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

  static TensorList Plan(Call call, Tensors x, Tensors weight, Tensors bias,
                         Tensors scale, Tensors offset, Tensors antiquant_scale,
                         Tensors antiquant_offset, Tensors per_token_scale,
                         List<int64_t> group_list, Tensors activation_input,
                         Tensors activation_quant_scale,
                         Tensors activation_quant_offset, Option split_item,
                         Option group_type, Option group_list_type,
                         Option act_type, std::optional<Dtype> dtype) {
    call.Check(group_type.value_or(kNoAxis) <= kRowAxis &&
                   group_type.value_or(kNoAxis) >= kNoAxis &&
                   group_list_type.value_or(0) == 0 &&
                   act_type.value_or(0) == 0 && per_token_scale.size() == 0,
               "a `group_list` of ints holds running totals of rows. Pass a "
               "tensor for another `group_type` or `group_list_type`, for "
               "`act_type` or for `per_token_scale`");
    RefuseUnused(call, offset, activation_input, activation_quant_scale,
                 activation_quant_offset);
    const GroupedOperands operands(call,
                                   {x, weight, bias, scale, antiquant_scale,
                                    antiquant_offset, per_token_scale},
                                   split_item, dtype, act_type);
    AcceptRank(call, "weight", weight[0], 2);
    if (group_list.size() == 0) return operands.MultiplyItems();
    AcceptGroupCount(call, group_list.size(), operands.count());
    if (x.size() == 1 || !operands.joins())
      return operands.MultiplyRows([&](int i) { return group_list[i]; });
    const TensorList y = operands.MultiplyItems();
    int64_t end = 0;
    for (int i = 0; i < x.size(); ++i)
      AcceptValues(call, "group_list", group_list[i], {end += x[i].size(0)});
    return y;
  }
};

}  // namespace

CARDLESS_EXPORT(GroupedMatmul, GroupedMatmulByList);

}  // namespace cardless
