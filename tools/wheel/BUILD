cc_binary(
    name = "backport.so",
    srcs = ["backport.cc"],
    copts = [
        "-fno-access-control",
        "-fvisibility=default",
    ],
    linkopts = ["-ldl"],
    linkshared = True,
)
