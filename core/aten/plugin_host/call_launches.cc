// The methods of CardlessCall that queue a launch. Map() is in call_map.cc.

#include <ATen/ExpandUtils.h>
#include <ATen/MemoryOverlap.h>

#include <cstdint>
#include <span>
#include <utility>
#include <variant>
#include <vector>

#include "core/aten/device/capture.h"
#include "core/aten/device/device.h"
#include "core/aten/device/errors.h"
#include "core/aten/device/generator.h"
#include "core/aten/device/operand.h"
#include "core/aten/device/queue.h"
#include "core/aten/device/transfer.h"
#include "core/aten/plugin_host/call.h"
#include "core/aten/plugin_host/rehearsal.h"
#include "core/launch/kernels.h"
#include "core/registry/growth.h"

namespace aten = cardless::aten;
namespace launch = cardless::launch;
namespace registry = cardless::registry;
namespace sim = cardless::sim;

void CardlessCall::NoteWrite(const CardlessTensor* handle) {
  if (handle != nullptr && IsArgument(handle)) NoteWrite(Unwrap(handle));
}

void CardlessCall::NoteWrite(const at::Tensor& argument) {
  if (device_.is_meta()) return aten::RehearseWrite(argument);
  writes_argument_ = !was_rehearsed_;
}

void CardlessCall::Commit() {
  for (auto& held : held_) {
    if (auto* launch = std::get_if<sim::Launch>(&held)) {
      aten::Submit(*stream_, std::move(*launch));
    } else {
      const HeldCopy& copy = std::get<HeldCopy>(held);
      aten::Copy(copy.to, copy.from, copy.non_blocking, name());
    }
  }
  held_.clear();
}

void CardlessCall::CommitEarly() {
  PreventReplay();
  if (!std::exchange(writes_argument_, false)) return;
  was_rehearsed_ = true;
  aten::Rehearse(schema_, arguments_);
  Commit();
}

void CardlessCall::CheckComputable(const CardlessTensor* tensor) const {
  TORCH_CHECK_NOT_IMPLEMENTED(
      tensor == nullptr || tensor->dtype < cardless::kDtypeCount, name(),
      ": no formula or GEMM takes ", aten::ToScalarType(tensor->dtype),
      ". Cast it first, or use Launch");
}

void CardlessCall::Queue(sim::Launch&& launch) {
  if (log) log->launches.push_back(launch);
  if (writes_argument_) {
    held_.emplace_back(std::move(launch));
  } else {
    aten::Submit(*stream_, std::move(launch));
  }
}

void CardlessCall::Submit(sim::Launch&& launch) {
  if (form_.traits.Has(kCardlessOpTestsEquality))
    launch.kind = sim::OpKind::kEqualityTest;
  if (form_.traits.Has(kCardlessOpIsLogicalOr))
    launch.kind = sim::OpKind::kLogicalOr;
  ran_generated_code |= launch.kernel->generated();
  Queue(std::move(launch));
  if (const absl::Status why = launch::TakeJitRefusal(*compiler_); !why.ok()) {
    TORCH_WARN(
        "cardless runs precompiled kernels in place of the JIT's, since ",
        why.message(), ".");
  }
}

CardlessDtype CardlessCall::CheckAccepted(const CardlessFormula& formula,
                                          at::ScalarType type) const {
  const auto dtype = aten::ToDtype(type);
  if (dtype && cardless::Contains(formula.dtypes, *dtype)) return *dtype;
  C10_THROW_ERROR(NotImplementedError,
                  c10::str('"', name(), "\" not implemented for '", type, "'"));
}

void CardlessCall::CopyTensor(const at::Tensor& to, const at::Tensor& from,
                              bool non_blocking) {
  aten::CheckCopy(to, from);
  if (device_.is_meta()) return;
  if (auto launch = aten::PlanCopyWithinDevice(to, from, name()))
    return Queue(std::move(*launch));
  PreventReplay();
  const at::Tensor source = from.is_cpu() ? aten::ReadHostArgument(from) : from;
  if (writes_argument_) {
    held_.emplace_back(HeldCopy{to, source, non_blocking});
  } else {
    aten::Copy(to, source, non_blocking, name());
  }
}

void CardlessCall::Copy(const CardlessTensor* to, const CardlessTensor* from) {
  NoteWrite(to);
  CopyTensor(OnDevice(to), Unwrap(from));
}

void CardlessCall::ReserveRandom(int64_t* seed, int64_t* offset) {
  aten::RehearseDraw();
  PreventReplay();
  if (!device_.is_meta()) {
    aten::RefuseToCapture(
        *stream_, name() + ", whose dropout gives its seed to the host,");
  }
  const sim::Philox reserved =
      device_.is_meta() ? sim::Philox()
                        : aten::ReserveRandom(generator_, device_.index());
  *seed = static_cast<int64_t>(reserved.seed);
  *offset = static_cast<int64_t>(reserved.offset);
}

void CardlessCall::Reduce(const CardlessReduce* given) {
  CardlessReduce reduce = registry::AtFullSize(given);
  for (const CardlessFormula** formula :
       {&reduce.init, &reduce.step, &reduce.merge, &reduce.finish}) {
    *formula = registry::LastingAtFullSize(*formula);
    TORCH_CHECK(*formula != nullptr && reduce.inputs != nullptr, name(),
                ": the plugin's reduction is incomplete");
  }
  CheckComputable(reduce.output);
  CheckAccepted(*reduce.step, aten::ToScalarType(reduce.dtype));
  const at::Tensor& output = OnDevice(reduce.output);
  const std::span inputs(reduce.inputs, reduce.step->input_count - 1);
  at::DimVector shape(output.sizes());
  for (const CardlessTensor* input : inputs) {
    CheckComputable(input);
    shape = at::infer_size_dimvector(shape, OnDevice(input).sizes());
  }
  TORCH_CHECK(std::ssize(shape) == output.dim(), name(),
              ": a reduction's output needs the rank of its inputs");
  NoteWrite(reduce.output);
  if (output.numel() == 0 || device_.is_meta()) return;

  sim::Launch launch = {.op = name()};
  for (const CardlessTensor* input : inputs) {
    launch.operands.push_back(
        aten::ToOperand(Unwrap(input), sim::Access::kRead, shape));
  }
  for (int i = 0; i < reduce.finish->input_count - 1; ++i) {
    aten::CaptureNumber(launch.operands.emplace_back(),
                        Unbox(reduce.parameters[i]).toScalar(),
                        cardless::LaneType(reduce.dtype));
  }
  launch.operands.push_back(aten::ToOperand(output, sim::Access::kWrite));
  aten::Check(launch::PlanReduction(*compiler_, reduce, launch));
  Submit(std::move(launch));
}

void CardlessCall::Rows(const CardlessRows* given) {
  CardlessRows rows = registry::AtFullSize(given);
  TORCH_CHECK(rows.value_count > 0 && rows.values[0].tag == kCardlessTensor &&
                  cardless::Contains(cardless::kWideFloats, rows.dtype),
              name(), ": the plugin's passes over rows are incomplete");
  std::vector<sim::Access> accesses(rows.value_count, sim::Access::kRead);
  std::vector<CardlessPass> passes(rows.pass_count);
  std::vector<const CardlessPass*> pointers;
  for (CardlessPass& pass : passes) {
    pass = registry::AtFullSize(rows.passes[pointers.size()]);
    pass.formula = registry::LastingAtFullSize(pass.formula);
    TORCH_CHECK(pass.formula != nullptr && pass.formula->stored_dtypes != 0,
                name(), ": the plugin's pass is incomplete");
    const int32_t* outputs =
        pass.operands + pass.formula->input_count - pass.total_count;
    for (const int32_t index : std::span(outputs, pass.formula->output_count))
      accesses.at(index) = sim::Access::kWrite;
    pointers.push_back(&pass);
  }
  rows.passes = pointers.data();

  const at::IntArrayRef shape = OnDevice(rows.values[0].tensor).sizes();
  sim::Launch launch = {.op = name()};
  bool writes = false;
  for (int i = 0; i < rows.value_count; ++i) {
    const CardlessValue& value = rows.values[i];
    if (value.tag != kCardlessTensor) {
      if (value.tag != kCardlessNone)
        aten::CaptureNumber(launch.operands.emplace_back(),
                            Unbox(value).toScalar(), rows.dtype);
      continue;
    }
    CheckComputable(value.tensor);
    const at::Tensor& tensor = OnDevice(value.tensor);
    TORCH_CHECK(at::is_expandable_to(tensor.sizes(), shape), name(),
                ": a tensor of shape ", tensor.sizes(),
                " cannot be broadcast to ", shape);
    if (accesses[i] == sim::Access::kWrite) {
      at::assert_no_internal_overlap(tensor);
      NoteWrite(value.tensor);
      writes |= tensor.numel() > 0;
    }
    if (!device_.is_meta())
      launch.operands.push_back(aten::ToOperand(tensor, accesses[i]));
  }
  if (device_.is_meta() || !writes) return;
  aten::Check(launch::PlanRows(*compiler_, rows, launch));
  Submit(std::move(launch));
}

void CardlessCall::Contract(const CardlessContract* given) {
  const CardlessContract contract = registry::AtFullSize(given);
  for (const CardlessTensor* tensor :
       {contract.a, contract.b, contract.addend, contract.c})
    CheckComputable(tensor);
  NoteWrite(contract.c);
  if (device_.is_meta()) return;
  sim::Launch launch = {
      .op = name(),
      .operands = {aten::ToOperand(OnDevice(contract.a), sim::Access::kRead),
                   aten::ToOperand(OnDevice(contract.b), sim::Access::kRead),
                   aten::ToOperand(OnDevice(contract.c), sim::Access::kWrite)}};
  if (contract.addend != nullptr) {
    launch.operands.push_back(
        aten::ToOperand(OnDevice(contract.addend), sim::Access::kRead));
  }
  if (Unwrap(contract.c).numel() == 0) return;
  launch.matrix_flops = 2 * static_cast<double>(Unwrap(contract.c).numel());
  for (const int64_t size : Unwrap(contract.a)
                                .sizes()
                                .slice(contract.batch_rank + contract.row_rank))
    launch.matrix_flops *= static_cast<double>(size);
  aten::Check(launch::PlanContraction(
      *compiler_, {contract.batch_rank, contract.row_rank, contract.depth_rank},
      launch));
  Submit(std::move(launch));
}

void CardlessCall::Launch(const CardlessLaunch* given) {
  const CardlessLaunch request = registry::AtFullSize(given);
  TORCH_CHECK(request.kernel != nullptr &&
                  (request.tensor_count == 0 || request.accesses != nullptr),
              name(), ": the plugin's launch is incomplete");
  for (int i = 0; i < request.tensor_count; ++i) {
    if (request.accesses[i] != kCardlessRead) NoteWrite(request.tensors[i]);
  }
  if (request.is_random) aten::RehearseDraw();
  if (device_.is_meta()) return;
  sim::Launch launch = {.op = name()};
  for (int i = 0; i < request.tensor_count; ++i) {
    if (request.tensors[i] == nullptr) continue;
    const CardlessAccess access = request.accesses[i];
    launch.operands.push_back(
        aten::ToOperand(OnDevice(request.tensors[i]),
                        access == kCardlessRead    ? sim::Access::kRead
                        : access == kCardlessWrite ? sim::Access::kWrite
                                                   : sim::Access::kReadWrite));
    // ToOperand() calls every storage dtype U8.
    launch.operands.back().dtype = request.tensors[i]->dtype;
  }
  if (request.is_random) {
    launch.philox = aten::ReserveRandom(generator_, device_.index());
  }
  launch::PlanCustom(*compiler_, request, launch);
  Submit(std::move(launch));
}
