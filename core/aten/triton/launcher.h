// Turns a call of a Triton kernel into a launch on a stream.

#ifndef CARDLESS_CORE_ATEN_TRITON_LAUNCHER_H_
#define CARDLESS_CORE_ATEN_TRITON_LAUNCHER_H_

#include <ATen/core/TensorBase.h>

#include <array>
#include <cstdint>
#include <memory>
#include <span>
#include <string>
#include <string_view>
#include <variant>
#include <vector>

#include "absl/functional/function_ref.h"
#include "core/runtime/counters.h"
#include "core/triton/kernel.h"
#include "sim/stream.h"

namespace cardless::aten {

// A pointer is given as a tensor, or as an address.
using TritonArgument = std::variant<uint64_t, double, at::TensorBase>;

class TritonLauncher {
 public:
  // See triton::Kernel::Load(). The launches are named "triton::" + `name`.
  TritonLauncher(std::string text, std::string_view name,
                 std::vector<std::string> parameter_names,
                 absl::FunctionRef<sim::Site(const std::string& file, int line)>
                     number_site);

  const std::vector<triton::Parameter>& parameters() const {
    return kernel_->description().parameters;
  }

  // Queues the launch and returns null. If the kernel would touch a tensor that
  // the card cannot reach, it returns that parameter instead.
  const triton::Parameter* Launch(
      std::array<int32_t, 3> grid, sim::Stream& stream,
      std::span<const TritonArgument> arguments) const;

 private:
  const std::string& op_;
  runtime::OpCounters& counters_;
  std::shared_ptr<triton::Kernel> kernel_;
};

}  // namespace cardless::aten

#endif  // CARDLESS_CORE_ATEN_TRITON_LAUNCHER_H_
