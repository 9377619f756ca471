// CardlessCall: the arguments, temporaries and results of a plan.

#include <ATen/MemoryOverlap.h>
#include <ATen/native/Resize.h>
#include <ATen/ops/as_strided_native.h>

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <utility>

#include "core/aten/device/allocator.h"
#include "core/aten/device/arguments.h"
#include "core/aten/device/device.h"
#include "core/aten/device/dry_run.h"
#include "core/aten/device/operand.h"
#include "core/aten/device/transfer.h"
#include "core/aten/device/waits.h"
#include "core/aten/plugin_host/call.h"
#include "core/aten/plugin_host/rehearsal.h"
#include "core/tools/hazards.h"

namespace aten = cardless::aten;

namespace {

at::IntArrayRef Dimensions(const int64_t* values, int32_t rank) {
  TORCH_CHECK(rank >= 0 && rank <= kCardlessMaxRank, "a tensor of ", rank,
              " dimensions is more than the ", +kCardlessMaxRank, " allowed");
  return {values, values == nullptr ? 0 : static_cast<size_t>(rank)};
}

}  // namespace

CardlessCall::CardlessCall(const c10::FunctionSchema& schema, const Form& form,
                           c10::ArrayRef<c10::IValue> arguments,
                           c10::Device device)
    : schema_(schema), form_(form), arguments_(arguments), device_(device) {
  if (device.is_meta()) return;
  stream_ = &aten::CurrentStream(device.index());
  compiler_ = &aten::Runtime().compiler(aten::Runtime().compile_mode());
}

CardlessDtype CardlessCall::DtypeOrDecline(at::ScalarType type) const {
  if (const auto dtype = aten::ToDtype(type)) return *dtype;
  if (const auto dtype =
          aten::ToStorageDtype(type, form_.traits.storage_dtypes))
    return *dtype;
  throw aten::Declined{c10::str("its plugin does not take ", type)};
}

const CardlessTensor* CardlessCall::Wrap(c10::MaybeOwned<at::Tensor> tensor,
                                         bool is_argument,
                                         std::optional<CardlessDtype> shown) {
  Handle& handle = handle_count_ < handles_.size()
                       ? handles_[handle_count_++]
                       : more_handles_.emplace_front();
  const at::IntArrayRef sizes =
      Dimensions(tensor->sizes().data(), static_cast<int32_t>(tensor->dim()));
  handle.struct_size = sizeof(CardlessTensor);
  handle.dtype = shown ? *shown : DtypeOrDecline(tensor->scalar_type());
  handle.rank = static_cast<int32_t>(sizes.size());
  handle.sizes = sizes.data();
  handle.strides = tensor->strides().data();
  handle.data =
      tensor->is_cpu() && sizes.empty() && handle.dtype < cardless::kDtypeCount
          ? const_cast<void*>(tensor->const_data_ptr())
          : nullptr;
  const auto is_its_storage = [&](const c10::Storage& storage) {
    return storage.is_alias_of(tensor->storage());
  };
  if (log && !is_argument &&
      std::ranges::none_of(log->allocations, is_its_storage))
    log->allocations.push_back(tensor->storage());
  handle.tensor = std::move(tensor);
  handle.is_argument = is_argument;
  return &handle;
}

const CardlessTensor* CardlessCall::Adopt(at::TensorBase tensor) {
  return Wrap(c10::MaybeOwned<at::Tensor>::owned(at::Tensor(std::move(tensor))),
              /*is_argument=*/false);
}

bool CardlessCall::IsArgument(const CardlessTensor* handle) {
  return static_cast<const Handle*>(handle)->is_argument;
}

const at::Tensor& CardlessCall::Unwrap(const CardlessTensor* handle) {
  TORCH_CHECK(handle != nullptr, "a tensor that the operator needs is None");
  return *static_cast<const Handle*>(handle)->tensor;
}

const at::Tensor& CardlessCall::OnDevice(const CardlessTensor* handle) const {
  const at::Tensor& tensor = Unwrap(handle);
  if (tensor.is_cpu()) aten::ThrowDeviceMismatch(device_, tensor.device());
  return tensor;
}

CardlessValue CardlessCall::Box(const c10::IValue& value, bool is_dtype) {
  if (value.isTensor()) {
    const at::Tensor& tensor = value.toTensor();
    if (!tensor.defined()) return {};
    // The dispatcher resolves these bits for all but a few ops.
    if (tensor.is_neg() || tensor.is_conj())
      throw aten::Declined{"a tensor has the negative or the conjugate bit"};
    return {.tag = kCardlessTensor,
            .tensor = Wrap(c10::MaybeOwned<at::Tensor>::borrowed(tensor),
                           /*is_argument=*/true)};
  }
  if (value.isInt()) {
    if (!is_dtype) return {.tag = kCardlessInteger, .integer = value.toInt()};
    return {.tag = kCardlessDtype,
            .integer = DtypeOrDecline(value.toScalarType())};
  }
  if (value.isDouble()) return {.tag = kCardlessReal, .real = value.toDouble()};
  if (value.isBool())
    return {.tag = kCardlessBoolean, .integer = value.toBool()};
  if (value.isNone() || value.isDevice()) return {};
  if (value.isString()) {
    const std::string& text = value.toStringRef();
    return {.tag = kCardlessString,
            .count = static_cast<int32_t>(text.size()),
            .string = text.data()};
  }
  if (value.isList()) {
    std::vector<CardlessValue>& items = lists_.emplace_front();
    for (const c10::IValue& item : value.toListRef())
      items.push_back(Box(item));
    return {.tag = kCardlessList,
            .count = static_cast<int32_t>(items.size()),
            .items = items.data()};
  }
  if (value.isGenerator()) {
    generator_ = value.toGenerator();
    return {};
  }
  throw aten::Declined{
      c10::str("plugins take no ", value.tagKind(), " argument")};
}

c10::IValue CardlessCall::Unbox(const CardlessValue& value) {
  switch (value.tag) {
    case kCardlessNone:
      return at::Tensor();
    case kCardlessTensor:
      return Unwrap(value.tensor);
    case kCardlessBoolean:
      return value.integer != 0;
    case kCardlessInteger:
      return value.integer;
    case kCardlessReal:
      return value.real;
    default:
      TORCH_CHECK(false, "expected a tensor or a number");
  }
}

c10::IValue CardlessCall::UnboxResult(const CardlessValue& value) {
  if (value.tag == kCardlessList) {
    c10::List<at::Tensor> tensors;
    for (const CardlessValue& item : std::span(value.items, value.count)) {
      tensors.push_back(UnboxResult(item).toTensor());
    }
    return tensors;
  }
  if (value.tag != kCardlessTensor || !IsArgument(value.tensor))
    return Unbox(value);
  const at::Tensor& argument = Unwrap(value.tensor);
  const at::Tensor& copy = Unwrap(Adopt(
      aten::NewTensor(argument.sizes(), {}, argument.scalar_type(), device_)));
  CopyTensor(copy, argument);
  return copy;
}

const at::Tensor* CardlessCall::DestinationTensor(size_t result) const {
  if (result >= form_.destinations.size()) return nullptr;
  const auto& destination = form_.destinations[result];
  if (!destination) return nullptr;
  const c10::IValue* given = &arguments_[destination->argument];
  if (const auto item = destination->item) {
    if (*item >= given->toListRef().size()) return nullptr;
    given = &given->toListRef()[*item];
  }
  return given->isTensor() ? &given->toTensor() : nullptr;
}

bool CardlessCall::IsOut(const at::Tensor& tensor) const {
  return std::ranges::any_of(form_.destinations, [&](const auto& destination) {
    return destination && destination->is_out &&
           arguments_[destination->argument].toTensor().is_same(tensor);
  });
}

bool CardlessCall::OverlapsAnotherArgument(const at::Tensor& argument) const {
  const auto overlaps = [&](const c10::IValue& other) {
    return other.isTensor() && &other.toTensor() != &argument &&
           other.toTensor().defined() && other.toTensor().is_alias_of(argument);
  };
  return std::ranges::any_of(arguments_, [&](const c10::IValue& other) {
    return other.isList() ? std::ranges::any_of(other.toListRef(), overlaps)
                          : overlaps(other);
  });
}

void CardlessCall::CheckApart(int32_t first) {
  for (size_t result = 0; result < form_.destinations.size(); ++result) {
    const at::Tensor* written = DestinationTensor(result);
    if (written == nullptr) continue;
    at::assert_no_internal_overlap(*written);
    for (const c10::IValue& argument :
         arguments_.slice(std::min<size_t>(first, arguments_.size()))) {
      aten::MapTensors(argument, [&](const at::Tensor& other) {
        if (&other != written) at::assert_no_overlap(*written, other);
        return other;
      });
    }
  }
}

void CardlessCall::PrepareDestination(size_t result, at::IntArrayRef sizes,
                                      at::ScalarType dtype) const {
  const at::Tensor& destination = *DestinationTensor(result);
  TORCH_CHECK(destination.scalar_type() == dtype,
              "Expected out tensor to have dtype ", dtype, ", but got ",
              destination.scalar_type(), " instead");
  if (IsOut(destination)) at::native::resize_output(destination, sizes);
  TORCH_CHECK(destination.sizes() == sizes, "output with shape ",
              destination.sizes(), " doesn't match the result's shape ", sizes);
}

const CardlessTensor* CardlessCall::Destination(int32_t result) {
  const at::Tensor* tensor = DestinationTensor(result);
  if (tensor == nullptr) return nullptr;
  return Wrap(c10::MaybeOwned<at::Tensor>::borrowed(*tensor),
              /*is_argument=*/true);
}

const CardlessTensor* CardlessCall::Allocate(int32_t result,
                                             CardlessDtype dtype, int32_t rank,
                                             const int64_t* sizes,
                                             const int64_t* strides) {
  const at::ScalarType type = aten::ToScalarType(dtype);
  const at::IntArrayRef shape = Dimensions(sizes, rank);
  const at::IntArrayRef layout = Dimensions(strides, rank);
  // If the caller's tensor will not do, SetResults() copies to it.
  const at::Tensor* destination = DestinationTensor(result);
  if (destination != nullptr && IsOut(*destination) &&
      !OverlapsAnotherArgument(*destination)) {
    PrepareDestination(result, shape, type);
    if (layout.empty() ? destination->is_contiguous()
                       : destination->strides() == layout) {
      return Destination(result);
    }
  }
  return Adopt(aten::NewTensor(shape, layout, type, device_));
}

const CardlessTensor* CardlessCall::View(const CardlessTensor* base,
                                         int32_t rank, const int64_t* sizes,
                                         const int64_t* strides,
                                         int64_t offset) {
  const at::Tensor& tensor = Unwrap(base);
  return Wrap(
      c10::MaybeOwned<at::Tensor>::owned(at::native::as_strided_tensorimpl(
          tensor, Dimensions(sizes, rank), Dimensions(strides, rank),
          tensor.storage_offset() + offset)),
      IsArgument(base));
}

CardlessValue* CardlessCall::NewList(int32_t count) {
  TORCH_CHECK(count >= 0, name(), ": a list cannot have ", count, " items");
  // The list has a spare item, since an empty one's null pointer would mean
  // failure.
  return lists_.emplace_front(size_t{1} + count).data();
}

void CardlessCall::SetResults(const CardlessValue* values, int32_t count) {
  TORCH_CHECK(count == std::ssize(form_.destinations), name(),
              ": the plugin gave ", count, " results, but the schema has ",
              form_.destinations.size());
  for (int32_t i = 0; i < count; ++i) {
    const at::Tensor* destination = DestinationTensor(i);
    c10::IValue& result = results.emplace_back(
        destination == nullptr ? UnboxResult(values[i]) : Unbox(values[i]));
    if (destination == nullptr || result.toTensor().is_same(*destination))
      continue;
    if (const at::Tensor& made = result.toTensor(); made.defined()) {
      PrepareDestination(i, made.sizes(), made.scalar_type());
      NoteWrite(*destination);
      CopyTensor(*destination, made, /*non_blocking=*/false);
    }
    result = *destination;
  }
}

void CardlessCall::ReadCount(const CardlessTensor* count, int64_t upper_bound,
                             int64_t* value) {
  if (aten::IsRehearsing()) throw aten::Declined{"a size depends on values"};
  TORCH_CHECK_NOT_IMPLEMENTED(!device_.is_meta(), name(),
                              ": the result's shape depends on values, which "
                              "meta and fake tensors lack");
  CommitEarly();
  if (aten::IsUncomputed(OnDevice(count))) {
    aten::SynchronizeStream(*stream_);
    *value = upper_bound == INT64_MAX ? 0 : upper_bound;
    using cardless::tools::Hazard;
    return cardless::tools::Report(
        {.kind = form_.gives_only_a_bool ? Hazard::kPlaceholder
                                         : Hazard::kUpperBound,
         .later = {name(), cardless::tools::CurrentSite()}});
  }
  *value = aten::ReadScalar(OnDevice(count)).toLong();
  TORCH_CHECK(*value >= 0 && *value <= upper_bound, name(), " counted ", *value,
              " elements, of at most ", upper_bound);
}
