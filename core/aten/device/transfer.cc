#include "core/aten/device/transfer.h"

#include <ATen/EmptyTensor.h>
#include <ATen/ExpandUtils.h>
#include <ATen/MemoryOverlap.h>
#include <ATen/ops/_local_scalar_dense_native.h>
#include <torch/library.h>

#include <cstddef>
#include <cstdint>
#include <memory>
#include <optional>
#include <string_view>
#include <type_traits>
#include <utility>

#include "absl/base/no_destructor.h"
#include "absl/container/flat_hash_map.h"
#include "core/aten/device/capture.h"
#include "core/aten/device/device.h"
#include "core/aten/device/dry_run.h"
#include "core/aten/device/library.h"
#include "core/aten/device/operand.h"
#include "core/aten/device/pinned_memory.h"
#include "core/aten/device/queue.h"
#include "core/aten/device/waits.h"
#include "core/launch/kernels.h"
#include "core/tools/observer.h"
#include "core/tools/trace/tally.h"
#include "sim/mutex.h"

namespace cardless::aten {
namespace {

bool HaveSameBits(const at::Tensor& a, const at::Tensor& b) {
  return a.scalar_type() == b.scalar_type() && a.is_conj() == b.is_conj() &&
         a.is_neg() == b.is_neg();
}

bool CanCast(const at::Tensor& tensor) {
  return ToDtype(tensor.scalar_type()).has_value() && !tensor.is_neg();
}

bool NeedsHostToCast(const at::Tensor& to, const at::Tensor& from) {
  return !HaveSameBits(to, from) && !(CanCast(to) && CanCast(from));
}

// Lets the copy kernel move elements of any dtype, by treating them as integers
// of the same size.
void ViewAsIntegers(sim::Operand& operand) {
  if (operand.element_bytes > sizeof(int64_t)) {
    const int64_t words = operand.element_bytes / SizeOf(kCardlessI64);
    for (int64_t& stride : operand.strides) stride *= words;
    operand.sizes.push_back(words);
    operand.strides.push_back(1);
    operand.element_bytes = sizeof(int64_t);
  }
  for (const Dtype dtype :
       {kCardlessU8, kCardlessI16, kCardlessI32, kCardlessI64}) {
    if (SizeOf(dtype) == operand.element_bytes) operand.dtype = dtype;
  }
}

sim::Launch CopyLaunch(const at::Tensor& to, const at::Tensor& from,
                       std::string_view op) {
  sim::Launch launch = {
      .op = op,
      .operands = {ToOperand(to, sim::Access::kWrite),
                   ToOperand(from, sim::Access::kRead, to.sizes())}};
  if (!ToDtype(to.scalar_type())) {
    for (sim::Operand& operand : launch.operands) ViewAsIntegers(operand);
  }
  launch::PlanCopy(Runtime().compiler(launch::CompileMode::kPrecompiled),
                   launch);
  return launch;
}

void CopyOnDevices(const at::Tensor& to, const at::Tensor& from,
                   std::string_view op) {
  sim::Stream& source = CurrentStream(from.device().index());
  sim::Stream& target = CurrentStream(to.device().index());
  sim::Launch launch = CopyLaunch(to, from, op);
  if (&source != &target) WaitForStream(source, target);
  Submit(source, std::move(launch));
  if (&source != &target) WaitForStream(target, source);
}

// Makes a host tensor that can be copied to or from `tensor` without a cast.
at::Tensor HostTwin(const at::Tensor& tensor, bool pinned = false) {
  at::Tensor twin =
      at::detail::empty_cpu(tensor.sizes(), tensor.scalar_type(), pinned);
  twin._set_conj(tensor.is_conj());
  twin._set_neg(tensor.is_neg());
  return twin;
}

// For each pinned block, this keeps the signal that fires when the last
// download into it has run.
class Downloads {
 public:
  static Downloads& Get() {
    static absl::NoDestructor<Downloads> downloads;
    return *downloads;
  }

  void Note(const void* block, std::shared_ptr<sim::Signal> end) {
    const sim::MutexLock lock(mutex_);
    ends_[block] = std::move(end);
  }

  std::shared_ptr<sim::Signal> Take(const void* block) {
    const sim::MutexLock lock(mutex_);
    auto node = ends_.extract(block);
    return node ? std::move(node.mapped()) : nullptr;
  }

 private:
  sim::Mutex mutex_;
  absl::flat_hash_map<const void*, std::shared_ptr<sim::Signal>> ends_
      ABSL_GUARDED_BY(mutex_);
};

void CopyWithHost(const at::Tensor& to, const at::Tensor& from,
                  bool non_blocking, std::string_view op) {
  const bool is_upload = from.is_cpu();
  sim::Stream& stream = CurrentStream((is_upload ? to : from).device().index());
  std::shared_ptr<const void> pinned;
  if (non_blocking)
    pinned = PinnedBlockAt((is_upload ? from : to).const_data_ptr());

  if (non_blocking && is_upload && pinned == nullptr) {
    // The program may overwrite pageable memory once the call returns, so it is
    // copied now.
    const at::Tensor staged = HostTwin(from, /*pinned=*/true);
    return CopyWithHost(to, staged.copy_(from), non_blocking, op);
  }
  sim::Launch launch = CopyLaunch(to, from, op);
  launch.keepalive = pinned;
  if (pinned == nullptr) return RunNow(stream, std::move(launch));
  Submit(stream, std::move(launch));
  if (!is_upload && GraphCapture::Of(stream) == nullptr)
    Downloads::Get().Note(pinned.get(), Record(stream));
}

// Makes the casts that only PyTorch's CPU kernels know, such as to complex or
// float8.
void CastOnHost(const at::Tensor& to, const at::Tensor& from,
                std::string_view op) {
  if (!to.is_cpu()) {
    if (IsUncomputed(from) ||
        (IsUncomputed(to) &&
         std::cmp_greater(to.nbytes(), Runtime().settings().small_bytes)))
      return LeaveUncomputed(to, op);
    if (!from.is_cpu())
      RefuseToCapture(CurrentStream(to.device().index()),
                      "a cast that it makes on the CPU");
  }
  const at::Tensor source = from.is_cpu() ? from : HostTwin(from);
  const at::Tensor target = to.is_cpu() ? to : HostTwin(to);
  std::optional<Staging> staging;
  if (!to.is_cpu()) staging.emplace();
  std::optional<UnseenWaits> unseen;
  if (!to.is_cpu() && !from.is_cpu()) unseen.emplace();
  if (!from.is_cpu()) Copy(source, from, /*non_blocking=*/false, op);
  target.copy_(source);
  if (!to.is_cpu()) Copy(to, target, /*non_blocking=*/false, op);
}

// Waits, and reads the first element with no launch. Returns nullopt if a tool
// has to see the copy, or if the value may come from a launch that has failed.
std::optional<at::Scalar> ReadInPlace(const at::Tensor& tensor) {
  if (tools::Observers::any() || !CanCast(tensor)) return std::nullopt;
  sim::Operand operand;
  SetMemory(operand, tensor, sim::Access::kRead);
  SynchronizeStream(CurrentStream(tensor.device().index()));
  if (Runtime().scheduler().errors().any_spoiled()) return std::nullopt;
  ++tools::trace::CurrentTally().transfers;
  at::Scalar value;
  VisitDtype(static_cast<Dtype>(operand.dtype), [&]<typename T>() {
    if constexpr (std::is_same_v<T, bool>) {
      value = *operand.data != std::byte{0};
    } else {
      value = CastElement<LaneOf<T>>(*reinterpret_cast<const T*>(operand.data));
    }
  });
  return value;
}

at::Tensor CopyFrom(const at::Tensor& from, const at::Tensor& to,
                    bool non_blocking) {
  Copy(to, from, non_blocking);
  return to;
}

}  // namespace

void CheckCopy(const at::Tensor& to, const at::Tensor& from) {
  at::assert_no_internal_overlap(to);
  at::assert_no_partial_overlap(to, from);
  if (from.sizes() != to.sizes())
    at::inferExpandGeometry_dimvector(from.sizes(), from.strides(), to.sizes());
}

std::optional<sim::Launch> PlanCopyWithinDevice(const at::Tensor& to,
                                                const at::Tensor& from,
                                                std::string_view op) {
  if (!IsOurs(to.device()) || to.device() != from.device() || to.numel() == 0 ||
      NeedsHostToCast(to, from))
    return std::nullopt;
  return CopyLaunch(to, from, op);
}

at::Tensor ReadHostArgument(const at::Tensor& tensor) {
  const std::shared_ptr<const void> pinned =
      PinnedBlockAt(tensor.const_data_ptr());
  if (pinned == nullptr) return tensor;
  // On the card, the argument's upload would wait for an earlier download into
  // the same memory.
  const auto download = Downloads::Get().Take(pinned.get());
  if (download != nullptr && !Query(*download)) SynchronizeSignal(*download);
  return HostTwin(tensor).copy_(tensor);
}

void Copy(const at::Tensor& to, const at::Tensor& from, bool non_blocking,
          std::string_view op) {
  for (const at::Device device : {to.device(), from.device()}) {
    TORCH_CHECK(device.is_cpu() || IsOurs(device), "cannot copy from ",
                from.device(), " to ", to.device(), "; go through the CPU");
  }
  CheckCopy(to, from);
  if (to.numel() == 0) return;
  if (NeedsHostToCast(to, from)) {
    CastOnHost(to, from, op);
  } else if (to.is_cpu() || from.is_cpu()) {
    CopyWithHost(to, from, non_blocking, op);
  } else {
    CopyOnDevices(to, from, op);
  }
}

at::Scalar ReadScalar(const at::Tensor& tensor) {
  TORCH_CHECK(tensor.numel() > 0, "cannot read a value from an empty tensor");
  if (const std::optional<at::Scalar> value = ReadInPlace(tensor))
    return *value;
  const at::Tensor host = at::detail::empty_cpu({}, tensor.scalar_type());
  Copy(host, tensor.dim() == 0 ? tensor : tensor.as_strided({}, {}),
       /*non_blocking=*/false, "aten::_local_scalar_dense");
  return at::native::_local_scalar_dense_cpu(host);
}

void RegisterTransfers(torch::Library& aten) {
  aten.impl("_copy_from", TORCH_FN(CopyFrom));
  aten.impl("_local_scalar_dense", TORCH_FN(ReadScalar));
  // Otherwise PyTorch would resolve the conjugate and negative bits first, with
  // another copy.
  for (const auto key :
       {c10::DispatchKey::Conjugate, c10::DispatchKey::Negative}) {
    NewLibrary("aten", key)
        .impl("_copy_from", torch::CppFunction::makeFallthrough());
  }
}

}  // namespace cardless::aten
