"""The modules of the vendor's op-plugin that libraries import."""
