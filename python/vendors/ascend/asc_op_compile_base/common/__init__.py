"""A stand-in from cardless. It has only `platform`."""
