// CardlessCall: the services that queue a launch.

#include <ATen/ExpandUtils.h>
#include <ATen/ScalarOps.h>
#include <ATen/TensorIterator.h>
#include <ATen/native/Resize.h>
#include <ATen/ops/_local_scalar_dense_native.h>

#include <algorithm>
#include <cstdint>
#include <utility>

#include "absl/container/inlined_vector.h"
#include "core/aten/call.h"
#include "core/aten/device.h"
#include "core/aten/errors.h"
#include "core/aten/generator.h"
#include "core/aten/operand.h"
#include "core/aten/tensor_ops.h"
#include "core/aten/transfer.h"
#include "core/launch/kernels.h"

namespace aten = cardless::aten;
namespace launch = cardless::launch;
namespace sim = cardless::sim;
using cardless::Dtype;

namespace {

// Allocates its outputs directly, which saves a trip through the dispatcher.
class Iterator final : public at::TensorIteratorBase {
 public:
  const at::Tensor& maybe_get_output(int64_t index) override {
    return output(index);
  }

  void set_output_raw_strided(int64_t index, at::IntArrayRef sizes,
                              at::IntArrayRef strides,
                              at::TensorOptions options) override {
    at::OperandInfo& operand = operands_[index];
    if (!operand.tensor_base().defined()) {
      operand.tensor(c10::MaybeOwned<at::TensorBase>::owned(
          aten::NewTensor(sizes, strides, options.dtype().toScalarType())));
      operand.current_dtype = operand.target_dtype;
    } else if (operand.will_resize) {
      at::native::resize_output(operand.tensor(), sizes);
      if (!strides.empty()) operand.tensor().as_strided_(sizes, strides);
    }
  }

  // Its dimensions are coalesced, and the innermost comes first.
  void AppendOperand(sim::Operands& operands, int index, sim::Access access) const {
    sim::Operand& operand = operands.emplace_back();
    aten::SetMemory(operand, tensor_base(index), access);
    operand.sizes.assign(shape().begin(), shape().end());
    for (const int64_t bytes : strides(index)) {
      operand.strides.push_back(bytes >> std::countr_zero(operand.element_bytes));
    }
  }
};

}  // namespace

void CardlessCall::Submit(sim::Launch&& launch) {
  launch.op = name();
  ran_generated_code |= launch.kernel->generated();
  aten::Submit(stream_, std::move(launch));
}

void CardlessCall::CheckAccepted(const CardlessFormula& formula,
                                 at::ScalarType type) const {
  const auto dtype = aten::ToDtype(type);
  TORCH_CHECK_NOT_IMPLEMENTED(dtype && cardless::Contains(formula.dtypes, *dtype),
                              '"', name(), "\" not implemented for '", type, "'");
}

void CardlessCall::Copy(const CardlessTensor* to, const CardlessTensor* from) {
  aten::Copy(OnDevice(to), Unwrap(from), /*non_blocking=*/true, name());
}

void CardlessCall::Map(const CardlessMap* map) {
  const CardlessFormula& formula = *map->formula;
  const int outputs = formula.output_count;
  const bool compares = map->promotion == kCardlessPromoteCompare;
  const bool fills = map->operand_count == 0;

  at::TensorIteratorConfig config;
  config.check_all_same_dtype(false);
  bool resizes = true;
  for (int i = 0; i < outputs; ++i) {
    if (map->outputs[i] == nullptr) {
      config.add_owned_output(at::TensorBase());
      if (compares) config.declare_static_dtype(at::kBool);
    } else {
      config.add_output(OnDevice(map->outputs[i]));
      resizes &= !fills && IsOut(Unwrap(map->outputs[i]));
    }
  }
  for (const CardlessValue& input : std::span(map->inputs, map->operand_count)) {
    input.tag == kCardlessTensor
        ? config.add_const_input(Unwrap(input.tensor))
        : config.add_owned_const_input(
              at::native::wrapped_scalar_tensor(Unbox(input).toScalar()));
  }
  config.resize_outputs(resizes)
      .set_check_mem_overlap(!fills)
      .allow_cpu_scalars(true)
      .promote_inputs_to_common_dtype(!fills)
      .promote_integer_inputs_to_float(map->promotion == kCardlessPromoteFloat)
      .enforce_safe_casting_to_output(!fills && !compares);
  Iterator iterator;
  iterator.build(config);
  TORCH_CHECK(aten::IsOurs(iterator.device(0)), name(),
              ": a formula needs a tensor on the device");

  const at::ScalarType type = fills ? iterator.dtype(0) : iterator.common_dtype();
  CheckAccepted(formula, type);
  const Dtype common = *aten::ToDtype(type);
  sim::Launch launch;
  for (int i = 0; i < formula.input_count; ++i) {
    if (i >= map->operand_count) {
      launch.operands.push_back(
          aten::CaptureParameter(Unbox(map->inputs[i]).toScalar(), common));
    } else if (iterator.device(outputs + i).is_cpu()) {
      // As on the CPU, arithmetic on halves sees the number unrounded.
      const bool keeps_precision = cardless::IsFloat(common) && !compares;
      launch.operands.push_back(aten::Capture(
          at::native::_local_scalar_dense_cpu(iterator.input(i)),
          keeps_precision ? cardless::LaneType(common) : common));
    } else {
      iterator.AppendOperand(launch.operands, outputs + i, sim::Access::kRead);
    }
  }
  for (int i = 0; i < outputs; ++i) {
    iterator.AppendOperand(launch.operands, i, sim::Access::kWrite);
    map->outputs[i] = Adopt(iterator.output_base(i));
  }
  if (iterator.numel() == 0) return;
  aten::Check(launch::PlanPointwise(compiler_, formula, common, launch));
  Submit(std::move(launch));
}

void CardlessCall::Reduce(const CardlessReduce* reduce) {
  CheckAccepted(*reduce->step, aten::ToScalarType(reduce->dtype));
  const at::Tensor& output = OnDevice(reduce->output);
  const std::span inputs(reduce->inputs, reduce->step->input_count - 1);
  at::DimVector shape(output.sizes());
  for (const CardlessTensor* input : inputs) {
    shape = at::infer_size_dimvector(shape, OnDevice(input).sizes());
  }
  TORCH_CHECK(std::ssize(shape) == output.dim(), name(),
              ": a reduction's output needs the rank of its inputs");
  if (output.numel() == 0) return;

  sim::Launch launch;
  for (const CardlessTensor* input : inputs) {
    launch.operands.push_back(aten::ToOperand(*at::expand_size(Unwrap(input), shape),
                                              sim::Access::kRead));
  }
  for (int i = 0; i < reduce->finish->input_count - 1; ++i) {
    launch.operands.push_back(aten::Capture(Unbox(reduce->parameters[i]).toScalar(),
                                            cardless::LaneType(reduce->dtype)));
  }
  launch.operands.push_back(aten::ToOperand(output, sim::Access::kWrite));
  aten::Check(launch::PlanReduction(compiler_, *reduce, launch));
  Submit(std::move(launch));
}

void CardlessCall::Contract(const CardlessContract* contract) {
  sim::Launch launch = {
      .operands = {aten::ToOperand(OnDevice(contract->a), sim::Access::kRead),
                   aten::ToOperand(OnDevice(contract->b), sim::Access::kRead),
                   aten::ToOperand(OnDevice(contract->c), sim::Access::kWrite)}};
  if (contract->addend != nullptr) {
    launch.operands.push_back(
        aten::ToOperand(OnDevice(contract->addend), sim::Access::kRead));
  }
  if (Unwrap(contract->c).numel() == 0) return;
  aten::Check(launch::PlanContraction(
      compiler_, {contract->batch_rank, contract->row_rank, contract->depth_rank},
      launch));
  Submit(std::move(launch));
}

void CardlessCall::Launch(const CardlessLaunch* request) {
  sim::Launch launch;
  for (int i = 0; i < request->tensor_count; ++i) {
    if (request->tensors[i] == nullptr) continue;
    const CardlessAccess access = request->accesses[i];
    launch.operands.push_back(aten::ToOperand(
        OnDevice(request->tensors[i]),
        access == kCardlessRead    ? sim::Access::kRead
        : access == kCardlessWrite ? sim::Access::kWrite
                                   : sim::Access::kReadWrite));
  }
  if (request->is_random) {
    launch.philox = aten::ReserveRandom(generator_, device_.index());
  }
  launch::PlanCustom(*request, launch);
  Submit(std::move(launch));
}
