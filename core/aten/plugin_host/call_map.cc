// CardlessCall::Map(): broadcasting, type promotion and overlap checks, which
// are PyTorch's own.

#include <ATen/ScalarOps.h>
#include <ATen/TensorIterator.h>
#include <ATen/native/Resize.h>
#include <ATen/ops/_local_scalar_dense_native.h>

#include <algorithm>
#include <bit>
#include <cstdint>
#include <span>
#include <utility>
#include <vector>

#include "core/aten/compat.h"
#include "core/aten/device/allocator.h"
#include "core/aten/device/device.h"
#include "core/aten/device/errors.h"
#include "core/aten/device/operand.h"
#include "core/aten/device/raw_pointers.h"
#include "core/aten/plugin_host/call.h"
#include "core/aten/plugin_host/large_zeros.h"
#include "core/launch/kernels.h"
#include "core/registry/growth.h"

namespace aten = cardless::aten;
namespace sim = cardless::sim;
using cardless::Dtype;

namespace {

// Python's numbers reach most ops as scalar tensors on the host.
bool IsNumber(const CardlessValue& value) {
  return value.tag == kCardlessTensor
             ? value.tensor->data != nullptr
             : value.tag == kCardlessReal || value.tag == kCardlessInteger;
}

// Gives the precision of a scalar operand. As in the CPU's mul and div, fp16
// and bf16 arithmetic sees the scalar in fp32.
Dtype ScalarPrecision(const CardlessMap& map, Dtype common) {
  return cardless::IsFloat(common) && map.promotion != kCardlessPromoteCompare
             ? cardless::LaneType(common)
             : common;
}

// A TensorIterator that allocates its outputs directly, which saves a trip
// through the dispatcher.
class Iterator final : public aten::compat::TensorIterator {
 public:
  explicit Iterator(at::TensorIteratorConfig& config) {
    const aten::OwnPointerRequests own;
    build(config);
    for (int i = 0; i < noutputs(); ++i)
      aten::WatchForRawPointer(output_base(i).storage());
  }

  const at::Tensor& maybe_get_output(int64_t index) override {
    return output(index);
  }

  void set_output_raw_strided(int64_t index, at::IntArrayRef sizes,
                              at::IntArrayRef strides,
                              at::TensorOptions options) override {
    at::OperandInfo& operand = operands_[index];
    // For channels-last operands, the layout comes as a format with no strides.
    std::vector<int64_t> channels_last;
    if (strides.empty() &&
        options.memory_format_opt() == at::MemoryFormat::ChannelsLast) {
      channels_last = c10::get_channels_last_strides_2d(sizes);
      strides = channels_last;
    }
    if (!operand.tensor_base().defined()) {
      operand.tensor(c10::MaybeOwned<at::TensorBase>::owned(aten::NewTensor(
          sizes, strides, options.dtype().toScalarType(), options.device())));
      operand.current_dtype = operand.target_dtype;
    } else if (operand.will_resize) {
      at::native::resize_output(operand.tensor(), sizes);
      if (!strides.empty())
        at::native::setStrided(operand.tensor(), sizes, strides,
                               operand.tensor().storage_offset());
    }
  }

  // The operand's dimensions are coalesced, and the innermost comes first.
  void AppendOperand(sim::Operands& operands, int index,
                     sim::Access access) const {
    sim::Operand& operand = operands.emplace_back();
    aten::SetMemory(operand, tensor_base(index), access);
    operand.sizes.assign(shape().begin(), shape().end());
    for (const int64_t bytes : strides(index)) {
      operand.strides.push_back(bytes >>
                                std::countr_zero(operand.element_bytes));
    }
  }
};

}  // namespace

void CardlessCall::Map(const CardlessMap* given) {
  CardlessMap map = cardless::registry::AtFullSize(given);
  map.formula = cardless::registry::LastingAtFullSize(map.formula);
  TORCH_CHECK(map.formula != nullptr && map.outputs != nullptr, name(),
              ": the plugin's map is incomplete");
  if (form_.traits.storage_dtypes != 0) {
    for (const CardlessValue& input : std::span(map.inputs, map.operand_count))
      CheckComputable(input.tag == kCardlessTensor ? input.tensor : nullptr);
    for (int i = 0; i < map.formula->output_count; ++i)
      CheckComputable(map.outputs[i]);
  }
  for (int i = 0; i < map.formula->output_count; ++i) NoteWrite(map.outputs[i]);
  sim::Launch launch = {.op = name()};
  const Dtype common = !device_.is_meta() && IsPlain(map)
                           ? SetPlainOperands(map, launch.operands)
                           : SetOperands(map, launch.operands);
  if (device_.is_meta() ||
      std::ranges::count(launch.operands.back().sizes, 0) > 0)
    return;
  if (map.operand_count != 0 || !aten::PlanLargeZeros(launch)) {
    aten::Check(cardless::launch::PlanPointwise(*compiler_, *map.formula,
                                                common, launch));
  }
  Submit(std::move(launch));
}

// Whether there is nothing to broadcast, promote or check. Setting up an
// iterator is a fifth of the time of a small op.
bool CardlessCall::IsPlain(const CardlessMap& map) {
  const std::span inputs(map.inputs, map.operand_count);
  const auto is_like_first = [&](const CardlessValue& input) {
    if (IsNumber(input)) {
      // A number does not affect the dtype of float tensors that have a
      // dimension.
      return &input != inputs.data() && inputs[0].tensor->rank > 0 &&
             cardless::IsFloat(inputs[0].tensor->dtype);
    }
    if (input.tag != kCardlessTensor) return false;
    const at::Tensor& tensor = Unwrap(input.tensor);
    return !tensor.is_cpu() && tensor.is_contiguous() &&
           input.tensor->dtype == inputs[0].tensor->dtype &&
           tensor.sizes() == Unwrap(inputs[0].tensor).sizes();
  };
  const auto is_new_or_first = [&](const CardlessTensor* output) {
    if (output == nullptr) return true;
    const auto overlaps = [&](const CardlessValue& input) {
      return !IsNumber(input) &&
             Unwrap(input.tensor).is_alias_of(Unwrap(output));
    };
    return map.formula->output_count == 1 &&
           Unwrap(output).is_same(Unwrap(inputs[0].tensor)) &&
           std::ranges::none_of(inputs.subspan(1), overlaps);
  };
  return !inputs.empty() && std::ranges::all_of(inputs, is_like_first) &&
         (map.promotion != kCardlessPromoteFloat ||
          cardless::IsFloat(inputs[0].tensor->dtype)) &&
         std::ranges::all_of(std::span(map.outputs, map.formula->output_count),
                             is_new_or_first);
}

Dtype CardlessCall::SetPlainOperands(const CardlessMap& map,
                                     sim::Operands& operands) {
  const at::Tensor& first = Unwrap(map.inputs[0].tensor);
  const Dtype common = map.inputs[0].tensor->dtype;
  CheckAccepted(*map.formula, first.scalar_type());
  const auto append = [&](const CardlessTensor* tensor, sim::Access access) {
    sim::Operand& operand = operands.emplace_back();
    aten::SetMemory(operand, Unwrap(tensor), access);
    operand.sizes.push_back(first.numel());
    operand.strides.push_back(1);
  };
  for (const CardlessValue& input : std::span(map.inputs, map.operand_count)) {
    if (!IsNumber(input)) {
      append(input.tensor, sim::Access::kRead);
      continue;
    }
    aten::CaptureNumber(
        operands.emplace_back(),
        input.tag == kCardlessTensor
            ? at::native::_local_scalar_dense_cpu(Unwrap(input.tensor))
            : Unbox(input).toScalar(),
        ScalarPrecision(map, common));
  }
  AppendParameters(map, common, operands);
  const at::ScalarType type = map.promotion == kCardlessPromoteCompare
                                  ? at::kBool
                                  : first.scalar_type();
  for (int i = 0; i < map.formula->output_count; ++i) {
    if (map.outputs[i] == nullptr)
      map.outputs[i] = Adopt(aten::NewTensor(first.sizes(), {}, type, device_));
    append(map.outputs[i], sim::Access::kWrite);
  }
  return common;
}

void CardlessCall::AppendParameters(const CardlessMap& map, Dtype common,
                                    sim::Operands& operands) {
  for (int i = map.operand_count; i < map.formula->input_count; ++i) {
    aten::CaptureParameter(operands.emplace_back(),
                           Unbox(map.inputs[i]).toScalar(), common);
  }
}

Dtype CardlessCall::SetOperands(const CardlessMap& map,
                                sim::Operands& operands) {
  const CardlessFormula& formula = *map.formula;
  const int outputs = formula.output_count;
  const bool compares = map.promotion == kCardlessPromoteCompare;
  const bool fills = map.operand_count == 0;

  at::TensorIteratorConfig config;
  config.check_all_same_dtype(false);
  bool resizes = true;
  for (int i = 0; i < outputs; ++i) {
    if (map.outputs[i] == nullptr) {
      config.add_owned_output(at::TensorBase());
      if (compares) config.declare_static_dtype(at::kBool);
    } else {
      config.add_output(OnDevice(map.outputs[i]));
      resizes &= !fills && IsOut(Unwrap(map.outputs[i]));
    }
  }
  for (const CardlessValue& input : std::span(map.inputs, map.operand_count)) {
    input.tag == kCardlessTensor
        ? config.add_const_input(input.tensor->rank == 0
                                     ? Unwrap(input.tensor)
                                     : OnDevice(input.tensor))
        : config.add_owned_const_input(
              at::native::wrapped_scalar_tensor(Unbox(input).toScalar()));
  }
  config.resize_outputs(resizes)
      .set_check_mem_overlap(!fills)
      // That check would allow only one CPU scalar.
      .check_all_same_device(false)
      .declare_static_device(device_)
      .promote_inputs_to_common_dtype(!fills)
      .promote_integer_inputs_to_float(map.promotion == kCardlessPromoteFloat)
      .enforce_safe_casting_to_output(!fills && !compares);
  const Iterator iterator(config);

  const at::ScalarType type =
      fills ? iterator.dtype(0) : iterator.common_dtype();
  const Dtype common = CheckAccepted(formula, type);
  for (int i = 0; i < outputs && map.promotion == kCardlessPromoteExact; ++i) {
    TORCH_CHECK(iterator.dtype(i) == type, "Found dtype ", iterator.dtype(i),
                " but expected ", type);
  }

  for (int i = 0; i < outputs; ++i) {
    // A given output is wrapped again too, since it may have been resized.
    map.outputs[i] = Wrap(
        c10::MaybeOwned<at::Tensor>::owned(at::Tensor(iterator.output_base(i))),
        map.outputs[i] != nullptr && IsArgument(map.outputs[i]));
  }
  if (device_.is_meta()) return common;

  for (int i = 0; i < map.operand_count; ++i) {
    if (iterator.device(outputs + i).is_cpu()) {
      aten::CaptureNumber(
          operands.emplace_back(),
          at::native::_local_scalar_dense_cpu(iterator.input(i)),
          ScalarPrecision(map, common));
    } else {
      iterator.AppendOperand(operands, outputs + i, sim::Access::kRead);
      operands.back().is_unrounded = iterator.input_base(i).dim() == 0 &&
                                     ScalarPrecision(map, common) != common;
    }
  }
  AppendParameters(map, common, operands);
  for (int i = 0; i < outputs; ++i)
    iterator.AppendOperand(operands, i, sim::Access::kWrite);
  return common;
}
