// Linked into every plugin: picks the build of it that the CPU can run.

#include "core/plugin/abi.h"

extern "C" {

const CardlessPlugin* cardless_plugin_baseline(const CardlessHost* host);
const CardlessPlugin* cardless_plugin_avx2(const CardlessHost* host);
const CardlessPlugin* cardless_plugin_avx512(const CardlessHost* host);

[[gnu::visibility("default")]] const CardlessPlugin* cardless_plugin(
    const CardlessHost* host) {
  if (host->isa >= kCardlessAvx512) return cardless_plugin_avx512(host);
  if (host->isa >= kCardlessAvx2) return cardless_plugin_avx2(host);
  return cardless_plugin_baseline(host);
}

}  // extern "C"
