// The entry point of every plugin. A plugin is compiled once for each ISA in
// build_defs.bzl, and this file picks the best build that the host allows.

#include <cstddef>

#include "core/plugin/abi.h"

extern "C" {

const CardlessPlugin* cardless_plugin_baseline(const CardlessHost* host);
#ifdef __x86_64__
const CardlessPlugin* cardless_plugin_avx2(const CardlessHost* host);
const CardlessPlugin* cardless_plugin_avx512(const CardlessHost* host);
#endif

// This symbol is defined only if the plugin contains a call of MayGenerate().
[[gnu::weak, gnu::visibility("hidden")]] extern const bool cardless_generates;

}  // extern "C"

namespace {

CardlessEntry BestBuildFor(const CardlessHost& host) {
  // An older host has no `features`. It will refuse this plugin, but it calls
  // the entry point first.
  if (host.struct_size <
      offsetof(CardlessHost, features) + sizeof host.features)
    return cardless_plugin_baseline;
#ifdef __x86_64__
  if ((host.features & kCardlessFeatureAvx512) != 0)
    return cardless_plugin_avx512;
  if ((host.features & kCardlessFeatureAvx2) != 0) return cardless_plugin_avx2;
#endif
  return cardless_plugin_baseline;
}

}  // namespace

extern "C" [[gnu::visibility("default")]] const CardlessPlugin* cardless_plugin(
    const CardlessHost* host) {
  static CardlessPlugin plugin;
  plugin = *BestBuildFor(*host)(host);
  plugin.generates = &cardless_generates != nullptr;
  return &plugin;
}
