#ifndef CARDLESS_SIM_CHIP_H_
#define CARDLESS_SIM_CHIP_H_

#include <cstdint>
#include <string_view>

namespace cardless::sim {

// What the chips of one generation share.
struct Family {
  std::string_view name;
  bool jit_by_default;
  bool has_jit;
  bool has_bfloat16;
  bool has_infinity;
  bool can_saturate;
  bool internal_formats_by_default;
  int64_t l2_bytes;
};

// What a vendor's kernels achieve, for estimates of time.
struct Efficiency {
  // These are shares of the peak rates.
  double compute;
  double memory;
  double link;
  // These are the fixed costs of a launch.
  double matrix_seconds;
  double vector_seconds;
  double collective_seconds;
};

// A chip's peak rates per second, for estimates of time. The first five count
// operations.
struct Rates {
  double float16;
  double bfloat16;
  double float32;
  double int8;
  double vector_float16;
  double memory_bytes;
  double link_bytes;  // The bandwidth to another card of the node.
  const Efficiency& efficiency;
};

// What tells one model of card from another.
struct Chip {
  std::string_view name;
  int version;  // The vendor's number for the model.
  int64_t memory_bytes;
  const Family& family;
  int matrix_cores;
  int vector_cores;
  const Rates* rates = nullptr;  // It is null where no rates are published.
};

}  // namespace cardless::sim

#endif  // CARDLESS_SIM_CHIP_H_
