#include "sim/late_errors.h"

#include <algorithm>
#include <cstddef>
#include <mutex>
#include <string>
#include <string_view>
#include <utility>

#include "absl/status/status.h"
#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"

namespace cardless::sim {
namespace {

// A loop may fail at every step, so a message stops growing at this length.
constexpr size_t kLongMessage = 1000;

}  // namespace

void LateErrors::Add(LateError error) {
  const std::scoped_lock lock(mutex_);
  const auto first = std::ranges::find_if(errors_, [&](const LateError& each) {
    return each.owner == error.owner && each.device == error.device;
  });
  if (first == errors_.end()) {
    errors_.push_back(std::move(error));
  } else {
    const std::string_view known = first->status.message();
    const std::string_view added = error.status.message();
    if (known.size() >= kLongMessage || absl::StrContains(known, added)) return;
    first->status = {first->status.code(),
                     absl::StrCat(known, "\nAfter that, ", added)};
  }
  on_change_(DescribeLocked());
}

absl::Status LateErrors::Take(
    absl::FunctionRef<bool(const LateError&)> is_wanted) {
  const std::scoped_lock lock(mutex_);
  const auto found = std::ranges::find_if(errors_, is_wanted);
  if (found == errors_.end()) return absl::OkStatus();
  absl::Status status = std::move(found->status);
  errors_.erase(found);
  on_change_(DescribeLocked());
  return status;
}

std::string LateErrors::Describe() {
  const std::scoped_lock lock(mutex_);
  return DescribeLocked();
}

std::string LateErrors::DescribeLocked() const {
  return absl::StrJoin(errors_, "\n",
                       [](std::string* text, const LateError& error) {
                         absl::StrAppend(text, error.status.message());
                       });
}

}  // namespace cardless::sim
