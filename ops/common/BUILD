load("//ops:family.bzl", "op_family")

# No operators: only headers that several families include.
op_family(name = "common")
