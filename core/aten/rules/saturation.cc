#include "core/aten/rules/saturation.h"

#include <ATen/core/Tensor.h>

#include <array>
#include <atomic>
#include <cstdint>
#include <memory>
#include <span>

#include "core/aten/device/arguments.h"
#include "core/aten/device/device.h"
#include "core/aten/device/operand.h"
#include "core/aten/device/queue.h"
#include "core/launch/views.h"
#include "core/tools/hazards.h"

namespace cardless::aten {
namespace {

std::array<std::atomic<bool>, sim::Machine::kMaxDevices> overflow_flags;

// Returns whether it changed any element.
template <typename Bits>
bool SaturateBits(const sim::Operand& view, Bits infinity) {
  bool changed = false;
  launch::ForEachRun(view, [&](int64_t offset, int64_t bytes) {
    for (Bits& bits : std::span(reinterpret_cast<Bits*>(view.data + offset),
                                bytes / sizeof(Bits))) {
      if ((bits & infinity) != infinity) continue;
      const bool is_nan = static_cast<Bits>(bits << 1) != Bits(infinity << 1);
      bits = is_nan ? 0 : bits - 1;
      changed = true;
    }
  });
  return changed;
}

struct Saturation final : sim::Kernel {
  absl::Status Run(const sim::Launch& launch, sim::ThreadPool&) const override {
    const sim::Operand& view = launch.operands[0];
    if (view.dtype == kCardlessF32
            ? SaturateBits<uint32_t>(view, 0x7F800000)
            : SaturateBits<uint16_t>(
                  view, view.dtype == kCardlessF16 ? 0x7C00 : 0x7F80)) {
      overflow_flags[launch.device] = true;
      tools::Report({.kind = tools::Hazard::kSaturation,
                     .later = tools::Use::By(launch, /*writes=*/true)});
    }
    return absl::OkStatus();
  }

  bool is_repeatable() const override { return false; }
};

}  // namespace

void Saturate(const c10::FunctionSchema& schema,
              c10::ArrayRef<c10::IValue> results) {
  for (const c10::IValue& result : results) {
    MapTensors(result, [&](const at::Tensor& tensor) {
      const at::ScalarType dtype = tensor.scalar_type();
      if (IsOurs(tensor.device()) && tensor.has_storage() &&
          (dtype == at::kFloat || dtype == at::kHalf ||
           dtype == at::kBFloat16)) {
        Submit(CurrentStream(tensor.device().index()),
               {.op = c10::Symbol::fromQualString(schema.name()).toQualString(),
                .kernel = std::make_shared<Saturation>(),
                .operands = {ToOperand(tensor, sim::Access::kReadWrite)},
                .site = tools::CurrentSite()});
      }
      return tensor;
    });
  }
}

bool ReadOverflowFlag(c10::DeviceIndex device, bool clears) {
  std::atomic<bool>& flag = overflow_flags[ResolveDevice(device)];
  return clears ? flag.exchange(false) : flag.load();
}

}  // namespace cardless::aten
