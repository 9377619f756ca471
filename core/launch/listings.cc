#include "core/launch/listings.h"

#include <algorithm>
#include <atomic>
#include <mutex>
#include <string>
#include <string_view>
#include <variant>
#include <vector>

#include "absl/base/no_destructor.h"
#include "absl/container/linked_hash_map.h"
#include "jit/printer.h"

namespace cardless::launch {
namespace {

std::atomic<bool> keeps = false;
std::mutex mutex;

auto& Kept() {
  static absl::NoDestructor<
      absl::linked_hash_map<jit::CodeCache::Source, Listing>>
      kept;
  return *kept;
}

}  // namespace

void KeepListings() { keeps = true; }

void NoteCode(std::string_view op, const jit::CodeCache::Source& source,
              const jit::Code& code) {
  if (!keeps) return;
  const std::scoped_lock lock(mutex);
  Listing& listing = Kept()[source];
  if (listing.ops.empty()) {
    listing.ir =
        std::visit([](const auto& kind) { return jit::Print(kind); }, source);
    listing.machine_code.assign(code.As<const char>(), code.mapped_bytes());
  }
  if (std::ranges::count(listing.ops, op) == 0) listing.ops.emplace_back(op);
}

std::vector<Listing> Listings() {
  const std::scoped_lock lock(mutex);
  std::vector<Listing> listings;
  for (const auto& [source, listing] : Kept()) listings.push_back(listing);
  return listings;
}

}  // namespace cardless::launch
