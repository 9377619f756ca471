#ifndef CARDLESS_CORE_REGISTRY_REGISTRY_H_
#define CARDLESS_CORE_REGISTRY_REGISTRY_H_

#include <atomic>
#include <map>
#include <mutex>
#include <string>
#include <vector>

#include "absl/functional/function_ref.h"
#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "core/plugin/abi.h"

namespace cardless::registry {

// An overload that some plugin serves. It stays at its address, so the
// dispatcher is told of it once, and a later plugin only swaps `op`.
struct Operator {
  std::string name;  // Such as "aten::add.Tensor".
  std::string file;
  std::atomic<const CardlessOp*> op = nullptr;
};

// Plugins are never unloaded: a queued launch may point into one. Thread-safe.
class Registry {
 public:
  explicit Registry(const CardlessHost& host) : host_(host) {}

  // Loads a plugin, if `accept` agrees to each of its names. Returns the
  // operators that no plugin served before.
  absl::StatusOr<std::vector<const Operator*>> Load(
      const std::string& file,
      absl::FunctionRef<absl::Status(const std::string& name,
                                     const CardlessOp& op)>
          accept);

  // Has every plugin choose its code anew. Plugins are loaded at import, before
  // the setting that caps the ISA is fixed.
  void SetIsa(CardlessIsa isa);

  // Each operator's name and file.
  std::map<std::string, std::string> Files();

 private:
  struct Plugin {
    std::string file;
    CardlessEntry entry;
  };

  void Install(const Plugin& plugin, std::vector<const Operator*>& added);

  std::mutex mutex_;
  CardlessHost host_;
  std::vector<Plugin> plugins_;
  std::map<std::string, Operator> operators_;
};

}  // namespace cardless::registry

#endif  // CARDLESS_CORE_REGISTRY_REGISTRY_H_
