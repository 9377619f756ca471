#include "core/registry/registry.h"

#include <dlfcn.h>

#include <map>
#include <mutex>
#include <span>
#include <string>
#include <utility>
#include <vector>

#include "absl/status/status.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_split.h"

namespace cardless::registry {
namespace {

std::vector<std::pair<std::string, const CardlessOp*>> OpsByName(
    const CardlessPlugin& plugin) {
  std::vector<std::pair<std::string, const CardlessOp*>> ops;
  for (const CardlessOp* op : std::span(plugin.ops, plugin.op_count)) {
    for (const auto name : absl::StrSplit(op->names, ' ', absl::SkipEmpty())) {
      ops.emplace_back(name, op);
    }
  }
  return ops;
}

}  // namespace

absl::StatusOr<std::vector<const Operator*>> Registry::Load(
    const std::string& file,
    absl::FunctionRef<absl::Status(const std::string& name,
                                   const CardlessOp& op)>
        accept) {
  const auto refuse = [&](const auto&... reason) {
    return absl::InvalidArgumentError(
        absl::StrCat("cannot load the plugin ", file, ": ", reason...));
  };
  const std::scoped_lock lock(mutex_);
  void* library = dlopen(file.c_str(), RTLD_NOW | RTLD_LOCAL);
  if (library == nullptr) return refuse(dlerror());
  const auto entry =
      reinterpret_cast<CardlessEntry>(dlsym(library, CARDLESS_ENTRY_SYMBOL));
  if (entry == nullptr)
    return refuse("it has no symbol " CARDLESS_ENTRY_SYMBOL);

  const CardlessPlugin& table = *entry(&host_);
  if (table.abi_version != kCardlessAbiVersion) {
    return refuse("it was built for version ", table.abi_version,
                  " of the ABI, and this is version ", kCardlessAbiVersion);
  }
  for (const auto& [name, op] : OpsByName(table)) {
    const absl::Status status = accept(name, *op);
    if (!status.ok()) return refuse(status.message());
  }
  std::vector<const Operator*> added;
  Install(plugins_.emplace_back(file, entry), added);
  return added;
}

void Registry::SetIsa(CardlessIsa isa) {
  const std::scoped_lock lock(mutex_);
  host_.isa = isa;
  std::vector<const Operator*> added;
  for (const Plugin& plugin : plugins_) Install(plugin, added);
}

std::map<std::string, std::string> Registry::Files() {
  const std::scoped_lock lock(mutex_);
  std::map<std::string, std::string> files;
  for (const auto& [name, served] : operators_) files[name] = served.file;
  return files;
}

void Registry::Install(const Plugin& plugin,
                       std::vector<const Operator*>& added) {
  for (const auto& [name, op] : OpsByName(*plugin.entry(&host_))) {
    const auto [entry, is_new] = operators_.try_emplace(name);
    Operator& served = entry->second;
    if (is_new) {
      served.name = name;
      added.push_back(&served);
    }
    served.file = plugin.file;
    served.op = op;
  }
}

}  // namespace cardless::registry
