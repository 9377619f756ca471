"""A stand-in from cardless for this package of CANN. It has only `common.platform`."""
