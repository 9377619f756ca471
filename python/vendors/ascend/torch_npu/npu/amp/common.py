from cardless._api.amp import amp_definitely_not_available

__all__ = ["amp_definitely_not_available"]
