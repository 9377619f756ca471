"""clang-tidy as an aspect, so that Bazel's cache spares the files that did not change."""

def _context(target, ctx):
    targets = [target] + getattr(ctx.rule.attr, "implementation_deps", [])
    contexts = [each[CcInfo].compilation_context for each in targets]
    if len(contexts) == 1:
        return contexts[0]
    return cc_common.merge_compilation_contexts(compilation_contexts = contexts)

def _flags(target, ctx):
    context = _context(target, ctx)
    flags = ctx.fragments.cpp.cxxopts + ["-DNDEBUG", "-Wthread-safety"]
    flags += [flag for flag in getattr(ctx.rule.attr, "copts", []) if flag.startswith("-march")]
    flags += ["-D" + define for define in context.defines.to_list()]
    flags += ["-iquote" + path for path in context.quote_includes.to_list()]
    flags += ["-isystem" + path for path in context.system_includes.to_list()]
    toolchain = ctx.var["toolchain_prefix"]
    return flags + [
        "--target=x86_64-conda-linux-gnu",
        "--gcc-toolchain=" + toolchain,
        "--sysroot=" + toolchain + "/x86_64-conda-linux-gnu/sysroot",
    ]

def _clang_tidy_impl(target, ctx):
    if CcInfo not in target or "no-tidy" in ctx.rule.attr.tags:
        return []
    reports = []
    attribute = "textual_hdrs" if "tidy-textual-hdrs" in ctx.rule.attr.tags else "srcs"
    for source in getattr(ctx.rule.files, attribute, []):
        if source.extension != "cc":
            continue
        report = ctx.actions.declare_file("%s.%s.tidy" % (target.label.name, source.basename))
        ctx.actions.run_shell(
            command = 'report=$1; shift; "$@" >"$report" 2>&1 || { cat "$report"; exit 1; }',
            arguments = [
                report.path,
                ctx.var["lint_prefix"] + "/bin/clang-tidy",
                "--quiet",
                "--config-file=" + ctx.file._config.path,
                source.path,
                "--",
            ] + _flags(target, ctx),
            inputs = depset(
                [source, ctx.file._config],
                transitive = [_context(target, ctx).headers],
            ),
            outputs = [report],
            mnemonic = "ClangTidy",
            progress_message = "Running clang-tidy on " + source.short_path,
        )
        reports.append(report)
    return [OutputGroupInfo(clang_tidy = depset(reports))]

clang_tidy = aspect(
    implementation = _clang_tidy_impl,
    attrs = {"_config": attr.label(default = "//:.clang-tidy", allow_single_file = True)},
    fragments = ["cpp"],
)
