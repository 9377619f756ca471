#include "jit/code_cache.h"

#include <chrono>
#include <memory>
#include <mutex>

#include "absl/status/status_macros.h"

namespace cardless::jit {

CodeOrError CodeCache::Get(const Source& source) {
  const std::scoped_lock lock(mutex_);
  if (const auto found = entries_.find(source); found != entries_.end()) {
    entries_.splice(entries_.end(), entries_, found);
    return found->second;
  }

  const auto start = std::chrono::steady_clock::now();
  ABSL_ASSIGN_OR_RETURN(std::shared_ptr<const Code> code,
                        backend_->Compile(source));
  ++compiles_;
  nanoseconds_ +=
      std::chrono::nanoseconds(std::chrono::steady_clock::now() - start)
          .count();
  entries_.emplace(source, code);
  bytes_ += code->mapped_bytes();
  while (bytes_ > capacity_bytes_) {
    bytes_ -= entries_.front().second->mapped_bytes();
    entries_.pop_front();
  }
  return code;
}

}  // namespace cardless::jit
