#include "core/aten/plugin_host/large_zeros.h"

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <memory>

#include "absl/status/status.h"
#include "sim/bytes.h"
#include "sim/pages.h"
#include "sim/thread_pool.h"

namespace cardless::aten {
namespace {

// A smaller fill may fuse with the launches that follow it.
constexpr int64_t kLeastZeroBytes = 16 * sim::kHugePage;

class ZerosKernel : public sim::Kernel {
 public:
  absl::Status Run(const sim::Launch& launch,
                   sim::ThreadPool& pool) const override {
    const sim::Operand& tensor = launch.operands[0];
    const int64_t bytes = tensor.sizes[0] * tensor.element_bytes;
    // The tasks meet at the boundaries of huge pages.
    const auto skew = static_cast<int64_t>(
        reinterpret_cast<uintptr_t>(tensor.data) % sim::kHugePage);
    pool.ParallelFor(launch.threads, sim::CeilDiv(skew + bytes, sim::kHugePage),
                     [&](int64_t page) {
                       const int64_t start = page * sim::kHugePage - skew;
                       const int64_t begin = std::max<int64_t>(start, 0);
                       sim::ZeroPages(
                           tensor.data + begin,
                           std::min(start + sim::kHugePage, bytes) - begin);
                     });
    return absl::OkStatus();
  }
};

}  // namespace

bool PlanLargeZeros(sim::Launch& launch) {
  const sim::Operand& value = launch.operands.front();
  const sim::Operand& tensor = launch.operands.back();
  if (launch.operands.size() != 2 || value.access != sim::Access::kCaptured ||
      tensor.sizes.size() != 1 || tensor.strides[0] != 1 ||
      tensor.sizes[0] * tensor.element_bytes < kLeastZeroBytes ||
      (launch.op != "aten::zero_" && launch.op != "aten::fill_.Scalar") ||
      std::count(value.value, value.value + value.element_bytes,
                 std::byte{0}) != value.element_bytes ||
      sim::PagesAt(tensor.data) == nullptr) {
    return false;
  }
  launch.operands.erase(launch.operands.begin());
  launch.kernel = std::make_shared<ZerosKernel>();
  launch.takes_no_pages = true;
  return true;
}

}  // namespace cardless::aten
