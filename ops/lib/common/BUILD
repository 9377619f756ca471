load("//ops:family.bzl", "op_headers")

op_headers(
    name = "headers",
)
