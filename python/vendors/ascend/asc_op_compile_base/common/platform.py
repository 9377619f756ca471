"""Gives the name under which CANN has these functions."""

from _cardless_ascend.soc_specs import get_soc_spec, set_current_compile_soc_info

__all__ = ["get_soc_spec", "set_current_compile_soc_info"]
