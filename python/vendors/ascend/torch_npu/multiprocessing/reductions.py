from cardless._api.sharing import rebuild_tensor

rebuild_npu_tensor = rebuild_tensor
