#ifndef CARDLESS_CORE_TOOLS_SANITIZER_SHADOW_H_
#define CARDLESS_CORE_TOOLS_SANITIZER_SHADOW_H_

#include <atomic>
#include <cstddef>
#include <cstdint>
#include <memory>
#include <string_view>

#include "sim/launch.h"

namespace cardless::tools::sanitizer {

// The `empty` that some unwritten values come from.
struct Origin {
  sim::Site site;
  // Once the origin is reported, or has cost too much to track, its values
  // count as written.
  bool is_closed = false;
  int64_t bytes_tried = 0;
};

// Which bytes of an allocation are known: they were written, from known values.
// It changes as launches run, in their order.
class Shadow {
 public:
  // With no origin, every byte is known.
  Shadow(const std::byte* data, int64_t size, std::shared_ptr<Origin> origin);

  // The host may call only this method while launches run.
  bool all_known() const { return unknown_ == 0; }
  bool none_known() const { return unknown_ == size_; }
  const std::shared_ptr<Origin>& origin() const { return origin_; }
  // The op that last computed unknown values here, if any did.
  std::string_view computed_by() const { return computed_by_; }

  bool IsKnown(const std::byte* address, int64_t bytes) const;
  bool IsKnown(const sim::Operand& view) const;

  void SetAllKnown();
  void SetKnown(const sim::Operand& view);
  void SetKnown(const std::byte* address, int64_t bytes, bool is_known);
  void Blame(std::shared_ptr<Origin> origin, std::string_view op);

 private:
  const std::byte* const data_;
  const int64_t size_;
  std::atomic<int64_t> unknown_;
  // A flag for each byte, allocated once the bytes differ. Zero means unknown,
  // so that only the pages of written bytes are touched.
  std::shared_ptr<uint8_t> known_;
  std::shared_ptr<Origin> origin_;
  std::string_view computed_by_;
};

}  // namespace cardless::tools::sanitizer

#endif  // CARDLESS_CORE_TOOLS_SANITIZER_SHADOW_H_
