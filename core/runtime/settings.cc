#include "core/runtime/settings.h"

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <functional>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "absl/status/status.h"
#include "absl/status/status_macros.h"
#include "absl/strings/ascii.h"
#include "absl/strings/escaping.h"
#include "absl/strings/match.h"
#include "absl/strings/numbers.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "absl/strings/str_split.h"
#include "core/launch/isa.h"
#include "sim/bytes.h"
#include "sim/machine.h"

namespace cardless::runtime {
namespace {

using Names = std::vector<std::string_view>;

constexpr int kDefaultDevices = 2;
constexpr int kMaxDevices = sim::Machine::kMaxDevices;

class Variable {
 public:
  Variable(Environment environment, std::string name) : name_(std::move(name)) {
    const char* value = environment(name_.c_str());
    if (value != nullptr) text_ = absl::StripAsciiWhitespace(value);
  }

  // Gives the index of the variable's value among `choices`.
  absl::StatusOr<size_t> Choice(const Names& choices,
                                size_t if_unset = 0) const {
    if (text_.empty()) return if_unset;
    for (size_t i = 0; i < choices.size(); ++i) {
      if (absl::EqualsIgnoreCase(text_, choices[i])) return i;
    }
    return Refuse(absl::StrCat("one of ", absl::StrJoin(choices, ", ")));
  }

  absl::StatusOr<int> Count(int most, int if_unset) const {
    int count = if_unset;
    if (text_.empty() ||
        (absl::SimpleAtoi(text_, &count) && count >= 0 && count <= most)) {
      return count;
    }
    return Refuse(absl::StrCat("a whole number from 0 to ", most));
  }

  absl::StatusOr<int64_t> Bytes(int64_t least_mib, int64_t if_unset) const {
    if (text_.empty()) return if_unset;
    const size_t digits =
        std::min(text_.size(), text_.find_first_not_of("0123456789."));
    const std::string unit =
        absl::AsciiStrToLower(absl::StripAsciiWhitespace(text_.substr(digits)));
    double bytes = 0;
    if (absl::SimpleAtod(text_.substr(0, digits), &bytes)) {
      for (const std::string prefix : {"", "k", "m", "g", "t"}) {
        // A data sheet's "64 GB" are GiB too.
        if ((unit == prefix || unit == prefix + "b" || unit == prefix + "ib") &&
            bytes >= static_cast<double>(least_mib * sim::kMiB) &&
            bytes <= 16384 * sim::kGiB) {
          return static_cast<int64_t>(bytes);
        }
        bytes *= 1024;
      }
    }
    return Refuse(absl::StrCat("a size from ", least_mib,
                               "MiB to 16TiB, such as 256MiB or 32GiB"));
  }

  bool is_set() const { return !text_.empty(); }

  absl::StatusOr<sim::AllocatorOptions> Allocator(
      const sim::Vendor& vendor) const {
    auto options = sim::AllocatorOptions::Parse(text_, {.vendor = &vendor});
    if (options.ok()) return options;
    return absl::InvalidArgumentError(
        absl::StrCat(name_, " is not valid: ", options.status().message()));
  }

 private:
  absl::Status Refuse(std::string_view accepted) const {
    return absl::InvalidArgumentError(
        absl::StrCat(name_, "=\"", absl::CHexEscape(text_),
                     "\" is not valid. It accepts ", accepted, "."));
  }

  std::string name_;
  std::string_view text_;
};

// Reads the list as the vendor does, up to the first character that does not
// belong in it.
std::optional<std::vector<int>> VisibleIds(const sim::Vendor& vendor,
                                           Environment environment) {
  const char* value = environment(vendor.variables.visible_devices);
  if (value == nullptr) return std::nullopt;
  std::string_view text = absl::StripAsciiWhitespace(value);
  text = text.substr(0, text.find_first_not_of(vendor.device_list_characters));
  std::vector<int> ids;
  for (const std::string_view item : absl::StrSplit(text, ',')) {
    int id = 0;
    if (!absl::SimpleAtoi(item, &id) || id >= kMaxDevices) break;
    ids.push_back(id);
  }
  return ids;
}

absl::StatusOr<int> ReadDevices(const sim::Vendor& vendor,
                                Environment environment) {
  std::optional<std::vector<int>> ids = VisibleIds(vendor, environment);
  int enough =
      std::max(kDefaultDevices, Variable(environment, "LOCAL_WORLD_SIZE")
                                    .Count(kMaxDevices, 0)
                                    .value_or(0));
  if (ids && !ids->empty())
    enough = std::max(enough, std::ranges::max(*ids) + 1);
  ABSL_ASSIGN_OR_RETURN(
      const int installed,
      Variable(environment, "CARDLESS_DEVICES").Count(kMaxDevices, enough));
  if (!ids) return installed;

  ids->erase(
      std::ranges::find_if(*ids, [&](int id) { return id >= installed; }),
      ids->end());
  if (!vendor.device_list_must_ascend) std::ranges::sort(*ids);
  const bool is_ascending =
      std::ranges::adjacent_find(*ids, std::greater_equal()) == ids->end();
  return is_ascending ? static_cast<int>(ids->size()) : 0;
}

absl::Status ReadVendorVariables(const sim::VendorVariables& names,
                                 Environment environment, Settings& settings) {
  const auto flag = [&](const char* name,
                        bool if_unset = false) -> absl::StatusOr<size_t> {
    if (name == nullptr) return if_unset;
    return Variable(environment, name).Choice({"0", "1"}, if_unset);
  };
  for (const auto& [name, choices] : names.ignored) {
    ABSL_RETURN_IF_ERROR(Variable(environment, name)
                             .Choice(Names(choices.begin(), choices.end()))
                             .status());
  }
  ABSL_ASSIGN_OR_RETURN(settings.sanitizes, flag(names.sanitizer));
  ABSL_ASSIGN_OR_RETURN(settings.lack_is_error, flag(names.disable_fallback));
  ABSL_ASSIGN_OR_RETURN(settings.has_compact_errors,
                        flag(names.compact_errors));

  const sim::Family& family = settings.chip->family;
  ABSL_ASSIGN_OR_RETURN(const bool enabled, flag(names.enable_infinity, true));
  ABSL_ASSIGN_OR_RETURN(const bool forced, flag(names.force_saturation));
  settings.saturates = family.can_saturate && (forced || !family.has_infinity);
  if (family.can_saturate && !enabled && !settings.saturates) {
    return absl::InvalidArgumentError(absl::StrCat(
        names.enable_infinity, " shouldn't be set to 0 on the current device. ",
        names.force_saturation, "=1 makes it saturate."));
  }
  return absl::OkStatus();
}

absl::StatusOr<CardlessFeatures> ReadIsa(Environment environment) {
  const std::span<const launch::IsaCap> caps = launch::IsaCaps();
  Names names;
  for (const launch::IsaCap& cap : caps) names.push_back(cap.name);
  ABSL_ASSIGN_OR_RETURN(
      const size_t cap,
      Variable(environment, "CARDLESS_ISA").Choice(names, caps.size() - 1));
  return launch::HostFeatures() & caps[cap].allowed;
}

absl::StatusOr<sim::AllocatorOptions> ReadAllocator(const sim::Vendor& vendor,
                                                    Environment environment) {
  const std::string name = absl::StrCat("PYTORCH_", vendor.card, "_ALLOC_CONF");
  const Variable own(environment, name);
  const Variable general(environment, "PYTORCH_ALLOC_CONF");
  if (own.is_set() && general.is_set()) {
    return absl::InvalidArgumentError(absl::StrCat(
        "Both ", name, " and PYTORCH_ALLOC_CONF are set. Set only one."));
  }
  ABSL_ASSIGN_OR_RETURN(sim::AllocatorOptions options,
                        (own.is_set() ? own : general).Allocator(vendor));
  ABSL_ASSIGN_OR_RETURN(
      const bool uncached,
      Variable(environment,
               absl::StrCat("PYTORCH_NO_", vendor.card, "_MEMORY_CACHING"))
          .Choice({"0", "1"}));
  options.caches = !uncached;
  return options;
}

absl::Status ReadTools(Environment environment, Settings& settings) {
  const auto flag = [&](const char* name, bool if_unset) {
    return Variable(environment, name).Choice({"0", "1"}, if_unset);
  };
  ABSL_ASSIGN_OR_RETURN(const size_t rules,
                        Variable(environment, "CARDLESS_RULES")
                            .Choice({"enforce", "report", "off"}));
  settings.rules = static_cast<Rules>(rules);
  ABSL_ASSIGN_OR_RETURN(settings.sanitizes,
                        flag("CARDLESS_SANITIZE", settings.sanitizes));
  ABSL_ASSIGN_OR_RETURN(settings.is_dry_run, flag("CARDLESS_DRY_RUN", false));
  ABSL_ASSIGN_OR_RETURN(
      settings.small_bytes,
      Variable(environment, "CARDLESS_DRY_RUN_SMALL").Bytes(0, sim::kMiB));
  // `cardless run` sets this variable when it has to write its HTML page.
  ABSL_ASSIGN_OR_RETURN(settings.summarizes,
                        flag("_CARDLESS_SUMMARY", settings.is_dry_run));
  return absl::OkStatus();
}

}  // namespace

absl::StatusOr<Settings> ReadSettings(const sim::Vendor& vendor,
                                      Environment environment) {
  const auto variable = [&](std::string name) {
    return Variable(environment, std::move(name));
  };
  // Python has chosen the vendor by now, but leaves the error for a bad value
  // to this check.
  Names vendors;
  for (const sim::Vendor* each : sim::Vendors()) vendors.push_back(each->name);
  vendors.emplace_back("none");
  ABSL_RETURN_IF_ERROR(variable("CARDLESS_VENDOR").Choice(vendors).status());

  Settings settings;
  Names chips;
  for (const sim::Chip& chip : vendor.chips) chips.push_back(chip.name);
  ABSL_ASSIGN_OR_RETURN(const size_t chip,
                        variable("CARDLESS_SOC").Choice(chips));
  settings.chip = &vendor.chips[chip];

  ABSL_RETURN_IF_ERROR(
      ReadVendorVariables(vendor.variables, environment, settings));
  ABSL_RETURN_IF_ERROR(ReadTools(environment, settings));
  ABSL_ASSIGN_OR_RETURN(settings.devices, ReadDevices(vendor, environment));
  ABSL_ASSIGN_OR_RETURN(
      settings.memory_bytes,
      variable("CARDLESS_MEMORY").Bytes(2, settings.chip->memory_bytes));

  ABSL_ASSIGN_OR_RETURN(settings.isa, ReadIsa(environment));
  ABSL_ASSIGN_OR_RETURN(settings.fallback_is_error,
                        variable("CARDLESS_FALLBACK").Choice({"cpu", "error"}));
  ABSL_ASSIGN_OR_RETURN(
      settings.launches_block,
      variable(vendor.variables.launch_blocking).Choice({"0", "1"}));
  ABSL_ASSIGN_OR_RETURN(const size_t handling,
                        variable(absl::StrCat("TORCH_", vendor.collectives,
                                              "_ASYNC_ERROR_HANDLING"))
                            .Choice({"0", "1", "2", "3"}, 1));
  settings.has_watchdog = handling % 2 == 1;
  ABSL_ASSIGN_OR_RETURN(
      settings.waits_block,
      variable(absl::StrCat("TORCH_", vendor.collectives, "_BLOCKING_WAIT"))
          .Choice({"0", "1"}));
  ABSL_ASSIGN_OR_RETURN(settings.allocator, ReadAllocator(vendor, environment));
  return settings;
}

int CountDevices(const sim::Vendor& vendor, Environment environment) {
  return ReadDevices(vendor, environment).value_or(kDefaultDevices);
}

}  // namespace cardless::runtime
