#include "sim/vendor.h"

#include "sim/bytes.h"
#include "sim/chip.h"

namespace cardless::sim {
namespace {

// JIT by default, JIT at all, bfloat16, infinity, saturation, internal formats,
// L2
constexpr Family k910A = {"910A", true, true, false,
                          false,  true, true, 32 * kMiB};
constexpr Family k310P = {"310P", true, true, false,
                          false,  true, true, 16 * kMiB};
constexpr Family kA2 = {"A2", false, true, true, true, true, false, 192 * kMiB};
constexpr Family k950 = {"950", false, false, true,
                         true,  false, false, 128 * kMiB};
// The profiles of Ascend/msmodeling, which are named for their float16 rate.
constexpr double kTiB = 1024.0 * kGiB;
constexpr Rates k376T = {376e12, 353.9e12,   99.5e12, 752e12,
                         22e12,  1.6 * kTiB, 196e9};
constexpr Rates k313T = {313e12, 294.9e12,   83e12, 626e12,
                         18e12,  1.6 * kTiB, 196e9};
constexpr Rates k280T = {280e12, 245.8e12,   75e12, 560e12,
                         16e12,  1.6 * kTiB, 196e9};
constexpr Rates k280TPcie = {280e12, 245.8e12,   75e12, 560e12,
                             16e12,  0.8 * kTiB, 64e9};
constexpr Chip kAscendChips[] = {
    {"Ascend910B3", 223, 64 * kGiB, kA2, 20, 40, &k313T},
    {"Ascend910B1", 220, 64 * kGiB, kA2, 24, 48, &k376T},
    {"Ascend910B2", 221, 64 * kGiB, kA2, 24, 48, &k376T},
    {"Ascend910B2C", 222, 62432 * kMiB, kA2, 24, 48, &k376T},
    {"Ascend910B4", 224, 32 * kGiB, kA2, 20, 40, &k280TPcie},
    {"Ascend910B4-1", 225, 64 * kGiB, kA2, 20, 40, &k280T},
    {"Ascend910_9382", 253, 62740 * kMiB, kA2, 24, 48, &k376T},
    {"Ascend910A", 102, 32 * kGiB, k910A, 32, 32},
    {"Ascend310P3", 202, 21527 * kMiB, k310P, 8, 7},
    {"Ascend950DT_9582", 260, 128 * kGiB, k950, 32, 64},
};

// These cards have no compile mode, so the faster one is the default.
constexpr Family MusaFamily(std::string_view name, bool has_bfloat16) {
  return {.name = name,
          .jit_by_default = true,
          .has_jit = true,
          .has_bfloat16 = has_bfloat16,
          .has_infinity = true};
}
constexpr Family kQy1 = MusaFamily("qy1", false);
constexpr Family kQy2 = MusaFamily("qy2", true);
constexpr Family kPh1 = MusaFamily("ph1", true);
constexpr Chip kMusaChips[] = {
    {"MTT S4000", 22, 48 * kGiB, kQy2, 0, 64},
    {"MTT S80", 21, 16 * kGiB, kQy1, 0, 32},
    {"MTT S5000", 31, 80 * kGiB, kPh1, 0, 64},
};

}  // namespace

constexpr Vendor kAscend = {.name = "ascend",
                            .card = "NPU",
                            .collectives = "HCCL",
                            .visible_devices = "ASCEND_RT_VISIBLE_DEVICES",
                            .launch_blocking = "ASCEND_LAUNCH_BLOCKING",
                            .chips = kAscendChips};
constexpr Vendor kMusa = {.name = "musa",
                          .card = "MUSA",
                          .collectives = "MCCL",
                          .visible_devices = "MUSA_VISIBLE_DEVICES",
                          .launch_blocking = "MUSA_LAUNCH_BLOCKING",
                          .chips = kMusaChips};

}  // namespace cardless::sim
