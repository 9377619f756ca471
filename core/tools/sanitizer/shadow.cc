#include "core/tools/sanitizer/shadow.h"

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <cstdlib>
#include <cstring>
#include <utility>

#include "core/launch/views.h"

namespace cardless::tools::sanitizer {

Shadow::Shadow(const std::byte* data, int64_t size,
               std::shared_ptr<Origin> origin)
    : data_(data),
      size_(size),
      unknown_(origin != nullptr ? size : 0),
      origin_(std::move(origin)) {}

bool Shadow::IsKnown(const std::byte* address, int64_t bytes) const {
  return known_ == nullptr ? all_known()
                           : std::memchr(known_.get() + (address - data_), 0,
                                         bytes) == nullptr;
}

bool Shadow::IsKnown(const sim::Operand& view) const {
  if (known_ == nullptr) return all_known();
  bool is_known = true;
  launch::ForEachRun(view, [&](int64_t offset, int64_t bytes) {
    is_known = is_known && IsKnown(view.data + offset, bytes);
  });
  return is_known;
}

void Shadow::SetAllKnown() {
  known_ = nullptr;
  unknown_ = 0;
}

void Shadow::SetKnown(const sim::Operand& view) {
  if (all_known()) return;
  launch::ForEachRun(view, [&](int64_t offset, int64_t bytes) {
    SetKnown(view.data + offset, bytes, true);
  });
}

void Shadow::SetKnown(const std::byte* address, int64_t bytes, bool is_known) {
  const int64_t uniform = is_known ? 0 : size_;
  if (unknown_ == uniform) return;
  if (bytes == size_) {
    known_ = nullptr;
    unknown_ = uniform;
    return;
  }
  if (known_ == nullptr) {
    known_.reset(static_cast<uint8_t*>(std::calloc(size_, 1)), std::free);
    if (known_ == nullptr) return SetAllKnown();
    if (all_known()) std::memset(known_.get(), 1, size_);
  }
  uint8_t* flags = known_.get() + (address - data_);
  const int64_t changed = std::count(flags, flags + bytes, uint8_t{!is_known});
  std::memset(flags, is_known, bytes);
  unknown_.store(unknown_ + (is_known ? -changed : changed),
                 std::memory_order_release);
  if (unknown_ == uniform) known_ = nullptr;
}

void Shadow::Blame(std::shared_ptr<Origin> origin, std::string_view op) {
  origin_ = std::move(origin);
  computed_by_ = op;
}

}  // namespace cardless::tools::sanitizer
