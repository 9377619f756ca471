#include "sim/late_errors.h"

#include <algorithm>
#include <cstddef>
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
// An error that nobody takes must not make memory grow for ever.
constexpr size_t kMostSpoiled = 1 << 16;

void SpoilOutputs(const Launch& launch, LateError& error) {
  for (const Operand& operand : launch.operands) {
    if (!IsWritten(operand) || error.owner == kNoOwner) continue;
    if (operand.allocation != kHostMemory) {
      if (error.spoiled.size() < kMostSpoiled)
        error.spoiled.insert(operand.allocation);
    } else if (launch.owner != error.owner &&
               std::ranges::count(error.readers, launch.owner) == 0) {
      error.readers.push_back(launch.owner);
    }
  }
}

}  // namespace

void LateErrors::Add(LateError error, const Launch& failed) {
  const MutexLock lock(mutex_);
  const auto first = std::ranges::find_if(errors_, [&](const LateError& each) {
    return each.owner == error.owner && each.device == error.device;
  });
  if (first == errors_.end()) {
    SpoilOutputs(failed, errors_.emplace_back(std::move(error)));
  } else {
    SpoilOutputs(failed, *first);
    const std::string_view known = first->status.message();
    const std::string_view added = error.status.message();
    if (known.size() < kLongMessage && !absl::StrContains(known, added)) {
      first->status = {first->status.code(),
                       absl::StrCat(known, "\nAfter that, ", added)};
    }
  }
  NoteChange();
}

void LateErrors::Spread(const Launch& launch) {
  const MutexLock lock(mutex_);
  for (LateError& error : errors_) {
    const auto is_spoiled = [&](const Operand& operand) {
      return operand.access != Access::kWrite &&
             error.spoiled.contains(operand.allocation);
    };
    if (std::ranges::any_of(launch.operands, is_spoiled))
      SpoilOutputs(launch, error);
  }
}

absl::Status LateErrors::TakeAsReader(
    absl::FunctionRef<bool(Owner)> is_wanted) {
  if (!any_spoiled()) return absl::OkStatus();
  const MutexLock lock(mutex_);
  for (LateError& error : errors_) {
    if (std::erase_if(error.readers, is_wanted) > 0) return error.status;
  }
  return absl::OkStatus();
}

void LateErrors::NoteChange() {
  any_spoiled_ = std::ranges::any_of(
      errors_, [](const LateError& error) { return !error.spoiled.empty(); });
  on_change_(DescribeLocked());
}

absl::Status LateErrors::Take(
    absl::FunctionRef<bool(const LateError&)> is_wanted) {
  const MutexLock lock(mutex_);
  const auto found = std::ranges::find_if(errors_, is_wanted);
  if (found == errors_.end()) return absl::OkStatus();
  absl::Status status = std::move(found->status);
  errors_.erase(found);
  NoteChange();
  return status;
}

std::string LateErrors::Describe() {
  const MutexLock lock(mutex_);
  return DescribeLocked();
}

std::string LateErrors::DescribeLocked() const {
  return absl::StrJoin(errors_, "\n",
                       [](std::string* text, const LateError& error) {
                         absl::StrAppend(text, error.status.message());
                       });
}

}  // namespace cardless::sim
