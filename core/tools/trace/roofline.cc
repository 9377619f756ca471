#include "core/tools/trace/roofline.h"

#include <algorithm>
#include <cstddef>
#include <optional>

#include "core/launch/footprint.h"
#include "core/plugin/abi.h"

namespace cardless::tools::trace {
namespace {

double Elements(const sim::Operand& operand, bool counts_repeats) {
  double elements = 1;
  for (size_t dim = 0; dim < operand.sizes.size(); ++dim) {
    if (counts_repeats || operand.strides[dim] != 0)
      elements *= static_cast<double>(operand.sizes[dim]);
  }
  return elements;
}

// Counts each byte once, however often the view repeats it.
double Bytes(const sim::Operand& operand) {
  return std::min(
      Elements(operand, /*counts_repeats=*/false) * operand.element_bytes,
      static_cast<double>(launch::Footprint(operand).bytes()));
}

double MatrixRate(const sim::Rates& rates, const sim::Launch& launch) {
  const auto* const factor = std::ranges::find(
      launch.operands, sim::Access::kRead, &sim::Operand::access);
  switch ((factor == launch.operands.end() ? launch.operands.front() : *factor)
              .dtype) {
    case kCardlessF16:
      return rates.float16;
    case kCardlessBF16:
      return rates.bfloat16;
    case kCardlessI8:
      return rates.int8;
    default:
      return rates.float32;
  }
}

}  // namespace

bool IsTransfer(const sim::Launch& launch) {
  return launch.operands.size() == 2 &&
         std::ranges::count_if(launch.operands, [](const sim::Operand& each) {
           return !launch::IsCaptured(each) &&
                  each.allocation == sim::kHostMemory;
         }) == 1;
}

std::optional<double> Estimate(const sim::Chip& chip,
                               const sim::Launch& launch) {
  if (chip.rates == nullptr || IsTransfer(launch)) return std::nullopt;
  const sim::Rates& rates = *chip.rates;
  const sim::Efficiency& efficiency = rates.efficiency;
  double bytes = 0;
  double widest_bytes = 0;
  for (const sim::Operand& operand : launch.operands) {
    bytes += Bytes(operand);
    widest_bytes =
        std::max(widest_bytes, Elements(operand, /*counts_repeats=*/true) *
                                   std::max<int>(operand.element_bytes, 2));
  }
  if (launch.op.starts_with("c10d::"))
    return efficiency.collective_seconds +
           bytes / (rates.link_bytes * efficiency.link);

  const double moving = bytes / (rates.memory_bytes * efficiency.memory);
  const bool multiplies = launch.matrix_flops > 0;
  // The vector rate is of one operation on two bytes.
  const double computing = multiplies
                               ? launch.matrix_flops / MatrixRate(rates, launch)
                               : widest_bytes / 2 / rates.vector_float16;
  return (multiplies ? efficiency.matrix_seconds : efficiency.vector_seconds) +
         std::max(moving, computing / efficiency.compute);
}

}  // namespace cardless::tools::trace
