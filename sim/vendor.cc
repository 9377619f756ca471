#include "sim/vendor.h"

#include <algorithm>
#include <span>
#include <string_view>
#include <vector>

#include "absl/base/no_destructor.h"

namespace cardless::sim {
namespace {

// Only static initializers change the list, so it needs no lock.
std::vector<const Vendor*>& Registered() {
  static absl::NoDestructor<std::vector<const Vendor*>> vendors;
  return *vendors;
}

}  // namespace

VendorRegistration::VendorRegistration(const Vendor& vendor) noexcept {
  Registered().push_back(&vendor);
  std::ranges::sort(Registered(), {}, &Vendor::name);
}

std::span<const Vendor* const> Vendors() { return Registered(); }

const Vendor& DefaultVendor() {
  return **std::ranges::find(Registered(), true, &Vendor::is_default);
}

const Vendor* FindVendor(std::string_view name) {
  const auto found = std::ranges::find(Registered(), name, &Vendor::name);
  return found == Registered().end() ? nullptr : *found;
}

}  // namespace cardless::sim
