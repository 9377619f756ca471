from cardless._api.shared_events import rebuild_event
from cardless._api.sharing import rebuild_tensor

rebuild_npu_event = rebuild_event
rebuild_npu_tensor = rebuild_tensor
