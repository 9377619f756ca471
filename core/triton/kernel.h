// A Triton kernel, for one specialisation of its arguments. This is all that
// the rest of the core sees of this folder.

#ifndef CARDLESS_CORE_TRITON_KERNEL_H_
#define CARDLESS_CORE_TRITON_KERNEL_H_

#include <memory>
#include <string>
#include <string_view>
#include <vector>

#include "absl/base/thread_annotations.h"
#include "absl/container/flat_hash_map.h"
#include "absl/functional/function_ref.h"
#include "absl/status/statusor.h"
#include "core/launch/compile_mode.h"
#include "core/plugin/abi.h"
#include "core/triton/call.h"
#include "core/triton/description.h"
#include "sim/launch.h"
#include "sim/mutex.h"

namespace cardless::triton {

struct Executable;

// The class is thread-safe.
class Kernel {
 public:
  // `text` is TTIR in MLIR's generic form. `op` names the launches, and has to
  // last as long as the process. `number_site` gives a line of the kernel's
  // source its number for findings. `host` provides the maths library.
  static absl::StatusOr<std::shared_ptr<Kernel>> Load(
      std::string text, std::string_view op,
      std::vector<std::string> parameter_names,
      absl::FunctionRef<sim::Site(const std::string& file, int line)>
          number_site,
      const CardlessHost& host);

  const Description& description() const { return *description_; }

  // Returns the code for one launch. The first call for each compiler lowers
  // the kernel, and fails if it has anything that the executor lacks.
  absl::StatusOr<std::shared_ptr<const sim::Kernel>> Bind(
      launch::Compiler& compiler, Call call);

 private:
  Kernel(std::string text, std::shared_ptr<const Description> description,
         const CardlessHost& host);

  const std::string text_;
  const std::shared_ptr<const Description> description_;
  const CardlessHost& host_;
  // It guards `executables_`, and is taken before the compiler's own locks.
  sim::Mutex mutex_;
  absl::flat_hash_map<const launch::Compiler*,
                      std::shared_ptr<const Executable>>
      executables_ ABSL_GUARDED_BY(mutex_);
};

}  // namespace cardless::triton

#endif  // CARDLESS_CORE_TRITON_KERNEL_H_
