#include "sim/allocator_options.h"

#include <algorithm>
#include <bit>
#include <cstdint>
#include <span>
#include <string>
#include <string_view>
#include <utility>

#include "absl/status/status.h"
#include "absl/status/status_macros.h"
#include "absl/strings/ascii.h"
#include "absl/strings/escaping.h"
#include "absl/strings/match.h"
#include "absl/strings/numbers.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_split.h"
#include "absl/strings/strip.h"
#include "sim/vendor.h"

namespace cardless::sim {
namespace {

using enum AllocatorKey::Kind;

constexpr AllocatorKey kCommonKeys[] = {
    {.name = "expandable_segments",
     .kind = kFlag,
     .flag = &AllocatorOptions::expandable},
    {.name = "max_split_size_mb",
     .kind = kMebibytes,
     .least = 21,
     .bytes = &AllocatorOptions::max_split},
    {.name = "garbage_collection_threshold",
     .kind = kShare,
     .share = &AllocatorOptions::collection_threshold},
    {"roundup_power2_divisions", kSteps},
};

struct Option {
  absl::Status Refuse(std::string_view accepted) const {
    return absl::InvalidArgumentError(absl::StrCat(
        key, " accepts ", accepted, ", not \"", absl::CHexEscape(value), "\""));
  }

  absl::Status Flag(bool& flag) const {
    flag = value == "true";
    return flag || value == "false" ? absl::OkStatus()
                                    : Refuse("True or False");
  }

  absl::Status Size(int64_t least, int64_t most, int64_t& bytes) const {
    if (!absl::SimpleAtoi(value, &bytes) || bytes < least || bytes > most) {
      return Refuse(absl::StrCat("a whole number from ", least, " to ", most));
    }
    bytes *= kMiB;
    return absl::OkStatus();
  }

  absl::Status Share(double& share) const {
    const bool valid =
        absl::SimpleAtod(value, &share) && share > 0 && share <= 1;
    return valid ? absl::OkStatus() : Refuse("a number above 0, up to 1");
  }

  absl::Status Word(std::string_view only) const {
    return value == only ? absl::OkStatus() : Refuse(only);
  }

  absl::Status Unknown() const {
    return absl::InvalidArgumentError(
        absl::StrCat("Unrecognized CachingAllocator option: \"",
                     absl::CHexEscape(key), "\""));
  }

  // The value is such as "4", or "[256:1,1024:4,>:8]" with sizes in MiB. As in
  // PyTorch, a count holds from its size to twice that, and the first count
  // also holds below.
  absl::Status Steps(std::map<int64_t, int64_t>& steps) const {
    steps.clear();
    const std::string list =
        value.starts_with('[') && value.ends_with(']')
            ? std::string(value.substr(1, value.size() - 2))
            : absl::StrCat(">:", value);
    for (const std::string_view item : absl::StrSplit(list, ',')) {
      const std::pair<std::string_view, std::string_view> parts =
          absl::StrSplit(item, absl::MaxSplits(':', 1));
      uint32_t bound = 0;
      uint32_t count = 0;
      if ((parts.first != ">" && !absl::SimpleAtoi(parts.first, &bound)) ||
          !absl::SimpleAtoi(parts.second, &count) || std::popcount(count) > 1) {
        return Refuse("a power of two, or a list such as [256:1,>:4]");
      }
      if (bound > 0 && !steps.empty()) steps.try_emplace(kMiB * bound, 0);
      steps[parts.first == ">" ? AllocatorOptions::kUnlimited
                               : 2 * kMiB * bound] = count;
    }
    return absl::OkStatus();
  }

  std::string_view key;
  std::string_view value;
};

absl::Status Apply(const Option& option, const AllocatorKey& key,
                   AllocatorOptions& options) {
  // It takes the values of keys that have no effect.
  AllocatorOptions ignored;
  switch (key.kind) {
    case kFlag:
      return option.Flag(key.flag ? options.*key.flag : ignored.expandable);
    case kCount:
    case kMebibytes:
      return option.Size(key.least, key.most,
                         key.bytes ? options.*key.bytes : ignored.segment);
    case kShare:
      return option.Share(key.share ? options.*key.share : ignored.fraction);
    case kWord:
      return option.Word(key.word);
    case kSteps:
      return option.Steps(options.rounding_steps);
  }
  return option.Unknown();
}

absl::Status Apply(const Option& option, AllocatorOptions& options) {
  for (const std::span<const AllocatorKey> keys :
       {std::span<const AllocatorKey>(kCommonKeys),
        options.vendor->allocator_keys}) {
    const auto key = std::ranges::find(keys, option.key, &AllocatorKey::name);
    if (key != keys.end()) return Apply(option, *key, options);
  }
  return option.Unknown();
}

}  // namespace

absl::StatusOr<AllocatorOptions> AllocatorOptions::Parse(
    std::string_view text, AllocatorOptions base) {
  std::string plain = absl::AsciiStrToLower(text);
  std::erase_if(plain, absl::ascii_isspace);
  for (std::string_view rest = plain; !rest.empty();) {
    // A comma within brackets does not end the option.
    const size_t first = rest.find_first_of(",[");
    const bool has_list = first != std::string_view::npos && rest[first] == '[';
    const std::string_view item =
        rest.substr(0, has_list ? rest.find(',', rest.find(']')) : first);
    rest.remove_prefix(std::min(rest.size(), item.size() + 1));
    if (item.empty()) continue;
    const std::pair<std::string_view, std::string_view> parts =
        absl::StrSplit(item, absl::MaxSplits(':', 1));
    ABSL_RETURN_IF_ERROR(Apply({parts.first, parts.second}, base));
  }
  if (base.max_split < base.large_segment) {
    return absl::InvalidArgumentError(
        absl::StrCat("max_split_size_mb must be >= large_segment_size_mb, ",
                     base.large_segment / kMiB));
  }
  return base;
}

}  // namespace cardless::sim
