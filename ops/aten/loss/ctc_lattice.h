// The lattice of CTC alignments for one target sequence, after Graves et al.
// (2006). Its states are the labels, with a blank before, between and after
// them.

#ifndef CARDLESS_OPS_ATEN_LOSS_CTC_LATTICE_H_
#define CARDLESS_OPS_ATEN_LOSS_CTC_LATTICE_H_

#include <cstdint>
#include <utility>

#include "core/plugin/kernel.h"

namespace cardless {
inline namespace CARDLESS_ISA {

inline constexpr double kLogZero = -__builtin_inf();

inline double LogSum(double a, double b, double c = kLogZero) {
  if (b > a) std::swap(a, b);
  if (c > a) std::swap(a, c);
  // Returning the sum, and not kLogZero, propagates a NaN.
  if (a == kLogZero) return a + b + c;
  // Half the states cannot be reached from a third one.
  const auto share = [a](double x) {
    return x == kLogZero ? 0 : __builtin_exp(x - a);
  };
  return a + __builtin_log(1 + share(b) + share(c));
}

struct Lattice {
  int64_t states() const { return 2 * length + 1; }
  int64_t ClassOf(int64_t state) const {
    return state % 2 == 0 ? blank : labels[state / 2];
  }

  // Fails the run and returns false if a label is not a valid class.
  bool IsValid(Run run, int64_t classes) const {
    for (int64_t i = 0; i < length; ++i) {
      if (labels[i] >= 0 && labels[i] < classes) continue;
      run.Fail(kCardlessRuntimeError, "target ", labels[i],
               " is out of range for ", classes, " classes");
      return false;
    }
    return true;
  }

  // Returns the log-probability of reaching `state` from an adjacent frame
  // whose states have the log-probabilities `weights`. kDirection is 1 for the
  // forward recursion and -1 for the backward one.
  template <int kDirection>
  double Arrival(const auto* weights, int64_t state) const {
    const auto exists = [&](int64_t other) {
      return other >= 0 && other < states();
    };
    const int64_t near = state - kDirection;
    const int64_t far = near - kDirection;
    // An alignment may skip the blank between two labels only if they differ.
    return LogSum(weights[state], exists(near) ? weights[near] : kLogZero,
                  exists(far) && ClassOf(far) != ClassOf(state) ? weights[far]
                                                                : kLogZero);
  }

  const int64_t* labels;
  int64_t length;
  int64_t blank;
};

}  // namespace CARDLESS_ISA
}  // namespace cardless

#endif  // CARDLESS_OPS_ATEN_LOSS_CTC_LATTICE_H_
