"""The configuration of `npugraph_ex`."""
