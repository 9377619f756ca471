#include "core/launch/listings.h"

#include <algorithm>
#include <atomic>
#include <string>
#include <string_view>
#include <variant>
#include <vector>

#include "absl/base/no_destructor.h"
#include "absl/base/thread_annotations.h"
#include "absl/container/linked_hash_map.h"
#include "jit/ir/printer.h"
#include "sim/mutex.h"

namespace cardless::launch {
namespace {

std::atomic<bool> keeps = false;

struct KeptListings {
  // Guards `by_source`. No other lock is taken while it is held.
  sim::Mutex mutex;
  absl::linked_hash_map<jit::Source, Listing> by_source ABSL_GUARDED_BY(mutex);
};

KeptListings& Kept() {
  static absl::NoDestructor<KeptListings> kept;
  return *kept;
}

}  // namespace

void KeepListings() { keeps = true; }

void NoteCode(std::string_view op, const jit::Source& source,
              const jit::Code& code) {
  if (!keeps) return;
  KeptListings& kept = Kept();
  const sim::MutexLock lock(kept.mutex);
  Listing& listing = kept.by_source[source];
  if (listing.ops.empty()) {
    listing.ir =
        std::visit([](const auto& kind) { return jit::Print(kind); }, source);
    listing.machine_code.assign(code.As<const char>(), code.mapped_bytes());
  }
  if (std::ranges::count(listing.ops, op) == 0) listing.ops.emplace_back(op);
}

std::vector<Listing> Listings() {
  KeptListings& kept = Kept();
  const sim::MutexLock lock(kept.mutex);
  std::vector<Listing> listings;
  for (const auto& [source, listing] : kept.by_source)
    listings.push_back(listing);
  return listings;
}

}  // namespace cardless::launch
