// Linked into every plugin: picks the build of it that the CPU can run.

#include "core/plugin/abi.h"

extern "C" {

const CardlessPlugin* cardless_plugin_baseline(const CardlessHost* host);
const CardlessPlugin* cardless_plugin_avx2(const CardlessHost* host);
const CardlessPlugin* cardless_plugin_avx512(const CardlessHost* host);

// Defined only if the plugin has a call of MayGenerate().
[[gnu::weak, gnu::visibility("hidden")]] extern const bool cardless_generates;

[[gnu::visibility("default")]] const CardlessPlugin* cardless_plugin(
    const CardlessHost* host) {
  static CardlessPlugin plugin;
  plugin = *(host->isa >= kCardlessAvx512 ? cardless_plugin_avx512(host)
             : host->isa >= kCardlessAvx2 ? cardless_plugin_avx2(host)
                                          : cardless_plugin_baseline(host));
  plugin.generates = &cardless_generates != nullptr;
  return &plugin;
}

}  // extern "C"
