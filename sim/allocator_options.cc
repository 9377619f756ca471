#include "sim/allocator_options.h"

#include <algorithm>
#include <bit>
#include <cstdint>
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

namespace cardless::sim {
namespace {

constexpr int64_t kMostMiB = int64_t{1} << 30;

// These tune the card's driver, which a simulator lacks.
constexpr std::string_view kAscendsIdleFlags[] = {
    "multi_stream_lazy_reclaim", "pin_memory_expandable_segments",
    "pinned_mem_register",       "pinned_use_background_threads",
    "release_lock_on_npumalloc", "throw_on_npumalloc_oom"};
constexpr std::string_view kMusasIdleFlags[] = {
    "pinned_use_background_threads", "pinned_use_cuda_host_register",
    "pinned_use_musa_host_register", "release_lock_on_cudamalloc",
    "release_lock_on_musamalloc"};
constexpr std::string_view kAscendsIdleSizes[] = {
    "pinned_max_cached_size_mb", "pinned_max_round_threshold_mb",
    "pinned_reserve_segment_size_mb"};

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

  // Such as "4", or "[256:1,1024:4,>:8]" with sizes in MiB. As in PyTorch, a
  // count holds from its size to twice that, and the first also below.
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

absl::Status ApplyAscends(const Option& option, AllocatorOptions& options) {
  const std::string_view key = option.key;
  if (key == "segment_size_mb") return option.Size(20, 512, options.segment);
  if (key == "large_segment_size_mb")
    return option.Size(11, kMostMiB, options.large_segment);
  if (key == "max_non_split_rounding_mb")
    return option.Size(20, kMostMiB, options.max_unsplit_waste);
  if (key == "per_process_memory_fraction")
    return option.Share(options.fraction);

  bool flag = false;
  int64_t size = 0;
  if (std::ranges::count(kAscendsIdleFlags, key) > 0) return option.Flag(flag);
  if (std::ranges::count(kAscendsIdleSizes, key) > 0)
    return option.Size(0, kMostMiB, size);
  if (key == "base_addr_aligned_kb") return option.Size(0, 16, size);
  return key == "page_size" ? option.Word("1g") : option.Unknown();
}

absl::Status CheckMusas(const Option& option) {
  const std::string_view key = option.key;
  bool flag = false;
  int64_t count = 0;
  if (std::ranges::count(kMusasIdleFlags, key) > 0) return option.Flag(flag);
  if (key == "pinned_num_register_threads") return option.Size(1, 128, count);
  if (key == "backend") return option.Word("native");
  return key == "cpu" ? option.Word("unified") : option.Unknown();
}

absl::Status Apply(const Option& option, AllocatorOptions& options) {
  const std::string_view key = option.key;
  if (key == "expandable_segments") return option.Flag(options.expandable);
  if (key == "max_split_size_mb")
    return option.Size(21, kMostMiB, options.max_split);
  if (key == "garbage_collection_threshold")
    return option.Share(options.collection_threshold);
  if (key == "roundup_power2_divisions")
    return option.Steps(options.rounding_steps);
  return options.vendor == &kMusa ? CheckMusas(option)
                                  : ApplyAscends(option, options);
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
