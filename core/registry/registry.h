#ifndef CARDLESS_CORE_REGISTRY_REGISTRY_H_
#define CARDLESS_CORE_REGISTRY_REGISTRY_H_

#include <atomic>
#include <cstdint>
#include <deque>
#include <map>
#include <mutex>
#include <span>
#include <string>
#include <vector>

#include "absl/functional/function_ref.h"
#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "core/plugin/abi.h"
#include "core/registry/index.h"

namespace cardless::registry {

// An added plugin replaces a built-in one.
enum class Origin : uint8_t { kBuiltIn, kAdded };

struct Plugin {
  std::string file;
  Origin origin;
  bool generates;
};

// An overload, such as "aten::add.Tensor", and what a plugin gives for it.
struct Offer {
  std::string name;
  const CardlessOp* op;
};

// An overload that some plugin serves. It stays at its address, so the
// dispatcher is told of it once, and a later plugin only swaps `op`.
struct Operator {
  std::string name;
  const Plugin* plugin = nullptr;
  // It is null until the plugin has been opened.
  std::atomic<const CardlessOp*> op = nullptr;
};

// Plugins are never unloaded: a queued launch may point into one. Thread-safe.
class Registry {
 public:
  using Acceptor = absl::FunctionRef<absl::Status(std::span<const Offer>)>;

  explicit Registry(const CardlessHost& host) : host_(host) {}

  // Adds the plugin at the canonical path `file`, if `accept` agrees to what
  // it offers, and returns the operators that it then serves. A file that was
  // loaded before is loaded anew if another has taken its path.
  absl::StatusOr<std::vector<const Operator*>> Load(const std::string& file,
                                                    Acceptor accept);

  // The same for a built-in plugin, whose file is left alone until Open().
  absl::StatusOr<std::vector<const Operator*>> Declare(const std::string& file,
                                                       const Indexed& indexed,
                                                       Acceptor accept);

  // Opens the plugin that serves an operator, and gives `served.op`.
  absl::StatusOr<const CardlessOp*> Open(const Operator& served);

  // Has every open plugin choose its code anew. A plugin may be opened before
  // the setting that caps the ISA is fixed.
  void SetIsa(CardlessFeatures features, CardlessIsa level);

 private:
  std::vector<Offer> OffersOf(const CardlessPlugin& table);
  absl::Status CheckUnclaimed(std::span<const Offer> offers,
                              const Plugin& plugin) const;
  absl::StatusOr<std::vector<const Operator*>> Claim(
      const Plugin& plugin, std::span<const Offer> offers, Acceptor accept);
  absl::Status Install(const Plugin& plugin, CardlessEntry entry);
  void TakeCode(const Plugin& plugin, CardlessEntry entry);

  // It guards all the other members, and is held while `accept` runs.
  std::mutex mutex_;
  CardlessHost host_;
  std::deque<Plugin> plugins_;
  std::map<const Plugin*, CardlessEntry> opened_;
  // What the index says that each built-in plugin declares.
  std::map<const Plugin*, std::string> declarations_;
  std::map<std::string, Operator> operators_;
  // A copy of each plugin's CardlessOp, in which the fields that were appended
  // after the plugin was built are null.
  std::map<const CardlessOp*, CardlessOp> full_size_ops_;
  std::map<std::string, int> times_opened_;
};

}  // namespace cardless::registry

#endif  // CARDLESS_CORE_REGISTRY_REGISTRY_H_
