// Pointwise operators. The plugin gives the formula; the host broadcasts,
// promotes, casts, and runs it on threads, generated or precompiled.
//
//   struct Silu : Pointwise<1, Promote::kCommon, kFloats> {
//     static constexpr auto kOp = "aten::silu";
//     static auto Apply(auto x) { return x / (1 + Exp(-x)); }
//   };

#ifndef CARDLESS_CORE_PLUGIN_POINTWISE_H_
#define CARDLESS_CORE_PLUGIN_POINTWISE_H_

#include <array>
#include <cstddef>
#include <cstdint>

#include "core/plugin/abi.h"
#include "core/plugin/call.h"  // IWYU pragma: export
#include "core/plugin/dtype.h"
#include "core/plugin/export.h"  // IWYU pragma: export
#include "core/plugin/internal/formula.h"
#include "core/plugin/library.h"  // IWYU pragma: export
#include "core/plugin/math.h"     // IWYU pragma: export
#include "core/plugin/target.h"

namespace cardless {
inline namespace CARDLESS_ISA {

enum class Promote : uint8_t {
  kCommon = kCardlessPromoteCommon,
  kFloat = kCardlessPromoteFloat,
  kCompare = kCardlessPromoteCompare,  // Apply returns a mask.
  kExact = kCardlessPromoteExact,
};

template <typename Op>
struct PointwiseFormula {
  struct Probe {
    auto operator()(auto... x) const -> decltype(void(Op::Apply(x...)));
  };

  template <typename V>
  static auto Evaluate(auto... x) {
    if constexpr (Op::kPromote == Promote::kCompare) {
      return Select(Op::Apply(x...), V(1), 0);
    } else {
      return Op::Apply(x...);
    }
  }
};

template <typename Op>
inline constexpr const CardlessFormula& kFormulaOf =
    Formula<PointwiseFormula<Op>,
            Arity<typename PointwiseFormula<Op>::Probe, Op::kDtypes>(),
            Op::kDtypes>::kAbi;

template <typename Op>
using MapInputs = std::array<Value, kFormulaOf<Op>.input_count>;
template <typename Op>
using MapOutputs = std::array<Tensor, kFormulaOf<Op>.output_count>;

template <typename Op>
auto MapBoxed(Call call, const CardlessValue* inputs, MapOutputs<Op> outputs) {
  const CardlessTensor* handles[outputs.size()];
  for (size_t i = 0; i < outputs.size(); ++i) handles[i] = outputs[i].abi();
  const CardlessMap map = {
      .struct_size = sizeof map,
      .formula = &kFormulaOf<Op>,
      .promotion = static_cast<CardlessPromotion>(Op::kPromote),
      .inputs = inputs,
      .operand_count = Op::kOperands,
      .outputs = handles,
  };
  MayGenerate();
  Checked(host->map(call.abi(), &map));
  for (size_t i = 0; i < outputs.size(); ++i) {
    outputs[i] = {call.abi(), handles[i]};
  }
  if constexpr (outputs.size() == 1) {
    return outputs[0];
  } else {
    return outputs;
  }
}

// Queues Op::Apply on the inputs, and allocates each output that is not given.
// Returns the output, or an array if there are several.
template <typename Op>
auto Map(Call call, const MapInputs<Op>& inputs, auto... outputs) {
  CardlessValue boxed[kFormulaOf<Op>.input_count];
  for (size_t i = 0; i < inputs.size(); ++i) boxed[i] = inputs[i].abi();
  return MapBoxed<Op>(call, boxed, {outputs...});
}

// Fails if every tensor is an integer tensor and a scalar argument has a
// fraction, which the cast to their dtype would silently drop.
inline void CheckNoFractionIsLost(Call call, const CardlessValue* inputs,
                                  int operand_count, int count) {
  for (int i = 0; i < operand_count; ++i) {
    if (IsFloat(Value(inputs[i]).dtype())) return;
  }
  for (int i = operand_count; i < count; ++i) {
    const double number = Value(inputs[i]).number();
    call.Check(number == __builtin_trunc(number),
               "integer tensors need a whole number, but got ", number);
  }
}

// The base of a pointwise operator. The first kOperandCount arguments of Apply
// are broadcast and determine the dtype, which has to be in kAccepted. The
// other arguments are numbers.
template <int kOperandCount, Promote kPromotion = Promote::kCommon,
          DtypeSet kAccepted =
              kPromotion == Promote::kFloat ? kFloats : kAnyDtype>
struct Pointwise {
  static constexpr int kOperands = kOperandCount;
  static constexpr Promote kPromote = kPromotion;
  static constexpr DtypeSet kDtypes = kAccepted;

  // If the operator has no Plan, Apply takes the schema's arguments in order.
  static constexpr auto kDefaultSizes = "broadcast(*arguments)";
  template <typename Op>
  static constexpr int kDefaultArguments = kFormulaOf<Op>.input_count;
  template <typename Op>
  static auto DefaultPlan(Call call, const CardlessValue* arguments) {
    // Only new operators are checked, because some of PyTorch's own do
    // truncate.
    if constexpr (requires { Op::kSignature; } &&
                  kPromotion != Promote::kFloat) {
      CheckNoFractionIsLost(call, arguments, kOperands, kDefaultArguments<Op>);
    }
    MapOutputs<Op> outputs;
    for (int i = 0; i < kFormulaOf<Op>.output_count; ++i) {
      outputs[i] = call.Destination(i);
    }
    return MapBoxed<Op>(call, arguments, outputs);
  }
};

// The base of a pointwise operator that accepts only floating-point dtypes.
template <int kOperandCount>
using OnFloats = Pointwise<kOperandCount, Promote::kCommon, kFloats>;

template <DtypeSet kAccepted>
struct Filling : Pointwise<0, Promote::kCommon, kAccepted> {
  static auto Apply(auto value) { return value; }
};

// Queues a fill of `tensor`, and returns it.
template <DtypeSet kAccepted = kAnyDtype>
Tensor Fill(Call call, Tensor tensor, Value number) {
  return Map<Filling<kAccepted>>(call, {number}, tensor);
}

}  // namespace CARDLESS_ISA
}  // namespace cardless

#endif  // CARDLESS_CORE_PLUGIN_POINTWISE_H_
