#include "core/registry/registry.h"

#include <dlfcn.h>

#include <algorithm>
#include <cstddef>
#include <mutex>
#include <span>
#include <string>
#include <vector>

#include "absl/status/status.h"
#include "absl/status/status_macros.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_split.h"
#include "core/registry/growth.h"
#include "core/registry/shared_object.h"

namespace cardless::registry {
namespace {

absl::Status CheckTable(const CardlessPlugin* given) {
  if (given == nullptr) {
    return absl::InvalidArgumentError("its entry point gave no table");
  }
  const CardlessPlugin table = AtFullSize(given);
  if (given->abi_version != kCardlessAbiVersion) {
    return absl::InvalidArgumentError(absl::StrCat(
        "it was built for version ", given->abi_version,
        " of the plugin ABI, and this cardless has version ",
        kCardlessAbiVersion, ". Build it again with `cardless build-op`"));
  }
  // The fields after `result_count` are optional.
  const auto is_whole = [](const CardlessOp* op) {
    return op != nullptr &&
           op->struct_size >= offsetof(CardlessOp, signature) &&
           op->names != nullptr && op->plan != nullptr;
  };
  if (table.op_count <= 0 || table.ops == nullptr ||
      !std::all_of(table.ops, table.ops + table.op_count, is_whole)) {
    return absl::InvalidArgumentError("its table of operators is incomplete");
  }
  if (table.host_size > sizeof(CardlessHost) ||
      table.function_count > kCardlessFunctionCount) {
    return absl::InvalidArgumentError(
        "it was built for the plugin ABI of a newer cardless. Upgrade, or "
        "build it again with `cardless build-op`");
  }
  return absl::OkStatus();
}

}  // namespace

std::vector<Offer> Registry::OffersOf(const CardlessPlugin& table) {
  std::vector<Offer> offers;
  for (const CardlessOp* given : std::span(table.ops, table.op_count)) {
    const CardlessOp& op =
        full_size_ops_.try_emplace(given, AtFullSize(given)).first->second;
    for (const auto name : absl::StrSplit(op.names, ' ', absl::SkipEmpty())) {
      offers.push_back({std::string(name), &op});
    }
  }
  return offers;
}

absl::StatusOr<std::vector<const Operator*>> Registry::Load(
    const std::string& file, Origin origin,
    absl::FunctionRef<absl::Status(std::span<const Offer>)> accept) {
  const std::scoped_lock lock(mutex_);
  ABSL_ASSIGN_OR_RETURN(const CardlessEntry entry, Open(file));
  const CardlessPlugin* given = entry(&host_);
  ABSL_RETURN_IF_ERROR(CheckTable(given));
  const CardlessPlugin table = AtFullSize(given);
  const Plugin plugin = {file, origin, entry, table.generates};
  const std::vector<Offer> offers = OffersOf(table);
  ABSL_RETURN_IF_ERROR(CheckUnclaimed(offers, plugin));
  ABSL_RETURN_IF_ERROR(accept(offers));
  return Install(plugins_.emplace_back(plugin));
}

void Registry::SetIsa(CardlessFeatures features, CardlessIsa level) {
  const std::scoped_lock lock(mutex_);
  host_.features = features;
  host_.isa = level;
  for (const Plugin& plugin : plugins_) Install(plugin);
}

absl::StatusOr<CardlessEntry> Registry::Open(const std::string& file) {
  ABSL_RETURN_IF_ERROR(CheckSharedObject(file, CARDLESS_ENTRY_SYMBOL));
  // For a path that it has seen, dlopen() gives the old library without looking
  // at the file. For a new spelling of the path, it compares inodes.
  const std::string spelling = std::string(times_opened_[file]++, '/') + file;
  void* library = dlopen(spelling.c_str(), RTLD_NOW | RTLD_LOCAL);
  void* entry =
      library == nullptr ? nullptr : dlsym(library, CARDLESS_ENTRY_SYMBOL);
  if (entry == nullptr) return absl::InvalidArgumentError(dlerror());
  return reinterpret_cast<CardlessEntry>(entry);
}

absl::Status Registry::CheckUnclaimed(std::span<const Offer> offers,
                                      const Plugin& plugin) const {
  if (offers.empty()) return absl::InvalidArgumentError("it names no operator");
  for (const Offer& offer : offers) {
    if (std::ranges::count(offers, offer.name, &Offer::name) > 1) {
      return absl::AlreadyExistsError(
          absl::StrCat("it names ", offer.name, " twice"));
    }
    const auto served = operators_.find(offer.name);
    if (served == operators_.end()) continue;
    const Plugin& rival = *served->second.plugin;
    if (rival.origin == plugin.origin && rival.file != plugin.file) {
      return absl::AlreadyExistsError(absl::StrCat(
          "two files give ", offer.name, ", and ", rival.file, " came first"));
    }
  }
  return absl::OkStatus();
}

std::vector<const Operator*> Registry::Install(const Plugin& plugin) {
  std::vector<const Operator*> installed;
  for (const auto& [name, op] : OffersOf(AtFullSize(plugin.entry(&host_)))) {
    Operator& served = operators_[name];
    if (served.plugin == nullptr) served.name = name;
    served.plugin = &plugin;
    served.op = op;
    installed.push_back(&served);
  }
  return installed;
}

}  // namespace cardless::registry
