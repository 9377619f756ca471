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
#include "core/registry/index.h"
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

// For a path that it has seen, dlopen() gives the old library without looking
// at the file. For a new spelling of the path, it compares inodes.
absl::StatusOr<CardlessEntry> OpenFile(const std::string& file, int spelling) {
  ABSL_RETURN_IF_ERROR(CheckSharedObject(file, CARDLESS_ENTRY_SYMBOL));
  void* library = dlopen((std::string(spelling, '/') + file).c_str(),
                         RTLD_NOW | RTLD_LOCAL);
  void* entry =
      library == nullptr ? nullptr : dlsym(library, CARDLESS_ENTRY_SYMBOL);
  if (entry == nullptr) return absl::InvalidArgumentError(dlerror());
  return reinterpret_cast<CardlessEntry>(entry);
}

void AddOffers(const CardlessOp& op, std::vector<Offer>& offers) {
  for (const auto name : absl::StrSplit(op.names, ' ', absl::SkipEmpty())) {
    offers.push_back({std::string(name), &op});
  }
}

}  // namespace

std::vector<Offer> Registry::OffersOf(const CardlessPlugin& table) {
  std::vector<Offer> offers;
  for (const CardlessOp* given : std::span(table.ops, table.op_count)) {
    AddOffers(
        full_size_ops_.try_emplace(given, AtFullSize(given)).first->second,
        offers);
  }
  return offers;
}

absl::StatusOr<std::vector<const Operator*>> Registry::Load(
    const std::string& file, Acceptor accept) {
  const std::scoped_lock lock(mutex_);
  ABSL_ASSIGN_OR_RETURN(const CardlessEntry entry,
                        OpenFile(file, times_opened_[file]++));
  const CardlessPlugin* given = entry(&host_);
  ABSL_RETURN_IF_ERROR(CheckTable(given));
  const CardlessPlugin table = AtFullSize(given);
  ABSL_ASSIGN_OR_RETURN(
      auto served,
      Claim({file, Origin::kAdded, table.generates}, OffersOf(table), accept));
  TakeCode(plugins_.back(), entry);
  return served;
}

absl::StatusOr<std::vector<const Operator*>> Registry::Declare(
    const std::string& file, const Indexed& indexed, Acceptor accept) {
  std::vector<Offer> offers;
  for (const CardlessOp& op : indexed.ops) AddOffers(op, offers);
  const std::scoped_lock lock(mutex_);
  ABSL_ASSIGN_OR_RETURN(
      auto served,
      Claim({file, Origin::kBuiltIn, indexed.generates}, offers, accept));
  declarations_[&plugins_.back()] = indexed.declarations;
  return served;
}

absl::StatusOr<const CardlessOp*> Registry::Open(const Operator& served) {
  std::unique_lock lock(mutex_);
  if (const CardlessOp* op = served.op) return op;
  const Plugin& plugin = *served.plugin;
  const int spelling = times_opened_[plugin.file]++;
  // Another thread may call an operator from a library's initializer, while it
  // holds the lock that dlopen() waits for.
  lock.unlock();
  const absl::StatusOr<CardlessEntry> entry = OpenFile(plugin.file, spelling);
  lock.lock();
  const absl::Status status =
      entry.ok() ? Install(plugin, *entry) : entry.status();
  if (status.ok()) return served.op.load();
  return absl::FailedPreconditionError(
      absl::StrCat(served.name, ": cannot load the built-in plugin ",
                   plugin.file, ": ", status.message()));
}

void Registry::SetIsa(CardlessFeatures features, CardlessIsa level) {
  const std::scoped_lock lock(mutex_);
  host_.features = features;
  host_.isa = level;
  for (const auto& [plugin, entry] : opened_) TakeCode(*plugin, entry);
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

absl::StatusOr<std::vector<const Operator*>> Registry::Claim(
    const Plugin& plugin, std::span<const Offer> offers, Acceptor accept) {
  ABSL_RETURN_IF_ERROR(CheckUnclaimed(offers, plugin));
  ABSL_RETURN_IF_ERROR(accept(offers));
  const Plugin& kept = plugins_.emplace_back(plugin);
  std::vector<const Operator*> claimed;
  for (const Offer& offer : offers) {
    Operator& served = operators_[offer.name];
    if (served.plugin == nullptr) served.name = offer.name;
    served.plugin = &kept;
    claimed.push_back(&served);
  }
  return claimed;
}

absl::Status Registry::Install(const Plugin& plugin, CardlessEntry entry) {
  if (opened_.contains(&plugin)) return absl::OkStatus();
  const CardlessPlugin* given = entry(&host_);
  ABSL_RETURN_IF_ERROR(CheckTable(given));
  // The host passes the arguments that the index describes.
  if (Declarations(AtFullSize(given)) != declarations_[&plugin]) {
    return absl::FailedPreconditionError(
        "it is not the file that the index describes. Start the program again "
        "if cardless was upgraded meanwhile, or else reinstall cardless");
  }
  TakeCode(plugin, entry);
  return absl::OkStatus();
}

void Registry::TakeCode(const Plugin& plugin, CardlessEntry entry) {
  opened_[&plugin] = entry;
  for (const auto& [name, op] : OffersOf(AtFullSize(entry(&host_)))) {
    Operator& served = operators_[name];
    if (served.plugin == &plugin) served.op = op;
  }
}

}  // namespace cardless::registry
