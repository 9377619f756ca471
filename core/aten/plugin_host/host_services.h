#ifndef CARDLESS_CORE_ATEN_PLUGIN_HOST_HOST_SERVICES_H_
#define CARDLESS_CORE_ATEN_PLUGIN_HOST_HOST_SERVICES_H_

#include "core/plugin/abi.h"

namespace cardless::aten {

// The table of services that plugins get, for the baseline ISA.
CardlessHost HostServices();

}  // namespace cardless::aten

#endif  // CARDLESS_CORE_ATEN_PLUGIN_HOST_HOST_SERVICES_H_
