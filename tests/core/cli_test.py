import re
from pathlib import Path

import pytest
import torch
from support import build_c, needs_torch, plugin_source, run_cardless, run_python

import cardless
from cardless._cli import COMMANDS, info, main


@pytest.fixture
def command(capsys, tmp_path, monkeypatch):
    """Runs one in this process, in an empty folder. Gives its status and all that it printed."""
    monkeypatch.chdir(tmp_path)

    def run(*words):
        status = main(list(map(str, words)))
        return status, "".join(capsys.readouterr())

    return run


@pytest.mark.parametrize("name", COMMANDS)
def test_help_needs_no_pytorch(name):
    result = run_python("-X", "importtime", "-m", "cardless", name, "--help")
    assert result.stdout.startswith(f"usage: cardless {name}")
    assert not re.search(r"\| +torch$", result.stderr, re.MULTILINE)


def test_info_describes_the_machine():
    output = run_cardless("info", CARDLESS_SOC="Ascend910A", CARDLESS_ISA="baseline").stdout
    for line in [
        f"PyTorch       {torch.__version__}",
        "ISA           baseline",
        "Chip          Ascend910A",
        "Compile mode  jit",
        "Setting       CARDLESS_SOC='Ascend910A'",
    ]:
        assert f"\n{line}" in output


def test_info_shows_each_variable_that_the_manual_has():
    reference = (Path(__file__).parents[2] / "docs/reference.md").read_text()
    cells = re.findall(r"^\| (`[A-Z_]+`.*?) \|", reference, re.MULTILINE)
    names = re.findall("[A-Z_]{6,}", " ".join(cells))
    assert "INF_NAN_MODE_FORCE_DISABLE" in names
    assert [name for name in names if not name.startswith(info.variable_prefixes())] == []


@pytest.mark.parametrize(
    ("variables", "line"),
    [
        ({"CARDLESS_SOC": "H100"}, 'Problem       CARDLESS_SOC="H100" is not valid'),
        ({"CARDLESS_VENDOR": "none"}, "Backend       off: CARDLESS_VENDOR is none"),
        ({"CARDLESS_PLUGIN_PATH": "absent"}, "Warning       cannot read absent"),
    ],
)
def test_info_says_what_is_wrong(variables, line):
    result = run_cardless("info", **variables)
    assert (result.returncode, result.stderr) == (0, "")
    assert line in result.stdout


@pytest.mark.parametrize("topic", ["operator", "rule"])
@needs_torch("2.13", "Some operators in the tables")
def test_the_manuals_table_is_current(topic):
    root = Path(__file__).parents[2]
    table = run_python(root / "tools" / f"{topic}_table.py", CARDLESS_PLUGIN_PATH="").stdout
    assert table == (root / "docs" / f"{topic}s.md").read_text()


def test_ops_are_searchable_and_show_their_modes(command):
    _, output = command("ops", "--forms", "ATEN::add_.*")
    assert output.splitlines()[1:] == [
        "aten::add  jit, precompiled  plugins/aten/arithmetic/add.so",
        "    aten::add.Tensor aten::add.out aten::add_.Tensor",
    ]
    assert re.search(r"^aten::topk +precompiled +plugins/", command("ops")[1], re.MULTILINE)
    assert command("ops", "no such") == (1, "cardless: no plugin matches 'no such'\n")


ASCEND_YAML = """\ufeffall_version: [v2.1, v2.13]\r
official:\r
  - func: hypot(Tensor self, Tensor other) -> Tensor\r
    op_api: all_version\r
  - func: hypot_(Tensor(a!) self, Tensor other) -> Tensor(a!)\r
\r
custom:\r
  - func: npu_odd(Tensor x, Tensor[] more, Tensor y, int[2] default, *, str mode="a\\"b",
      float? eps=None, ScalarType? dtype=None) -> (Tensor, Tensor, Tensor[], int)\r
    gen_opapi:\r
      out0: {size: y, dtype: at::kInt}\r
      out1: {size: 'infer(x)', dtype: x}\r
      exec: aclnnOdd\r
  - func: npu_odd.out(Tensor x, *, Tensor(a!) result) -> Tensor(a!)\r
  - func: npu_odd_(Tensor(a!) x, Tensor(b!) cache, int from) -> ()\r
symint:\r
"""


@pytest.mark.parametrize(
    ("words", "stem"),
    [
        (["my_ops::random(Tensor self,\n float beta=1.0) -> Tensor"], "random_op"),
        (["- func: amax\n- func: amax.out\n  dispatch:\n    PrivateUse1: AMaxOut"], "amax"),
        (["../vendor.yaml", "npu_odd"], "npu_odd"),
    ],
)
def test_a_new_op_builds_and_passes_as_generated(command, tmp_path, monkeypatch, words, stem):
    (tmp_path / "vendor.yaml").write_text(ASCEND_YAML)
    folder = tmp_path / "my ops"
    folder.mkdir()
    monkeypatch.chdir(folder)
    assert command("new-op", *words)[0] == 0
    assert {file.name for file in folder.iterdir()} == {f"{stem}.cc", f"test_{stem}.py"}
    result = run_python(f"test_{stem}.py", cwd=folder)
    assert result.returncode == 0, result.stderr
    assert "warning" not in result.stderr

    Path(f"{stem}.cc").write_text("mine")
    assert command("new-op", *words) == (
        1,
        f"cardless: not overwriting {stem}.cc, test_{stem}.py\n",
    )
    assert Path(f"{stem}.cc").read_text() == "mine"


def test_new_op_takes_the_spaces_and_brackets_of_a_pasted_schema(command):
    assert command("new-op", "\ufeffmy::f\uff08Tensor\u202fx,\u200b int\xa0n) -> Tensor")[0] == 0
    assert '"(Tensor x, int n) -> Tensor"' in Path("f.cc").read_text()


def test_a_warning_of_the_import_is_shown_but_never_raised():
    source = "import torch, warnings; print(torch.npu.is_available()); warnings.warn('mine')"
    variables = {"CARDLESS_PLUGIN_PATH": "absent", "NPU_ASD_CONFIG": "enable:true,colour:red"}
    result = run_python("-W", "error", "-c", source, **variables)
    assert (result.returncode, result.stdout) == (1, "True\n")
    assert "PluginWarning: cannot read absent" in result.stderr
    assert "UserWarning: NPU_ASD_CONFIG has no key 'colour'" in result.stderr
    assert result.stderr.endswith("UserWarning: mine\n")


def test_new_op_skips_an_overload_that_pytorch_has_dropped(command):
    status, output = command("new-op", "- func: amax\n- func: amax.gone")
    assert status == 0
    assert "cardless: skipping amax.gone: aten::amax.gone is no overload" in output
    assert re.findall('kOp = "(.*)"', Path("amax.cc").read_text()) == ["aten::amax"]


def test_new_op_reads_standard_input_and_folds_pytorchs_forms(tmp_path):
    assert run_cardless("new-op", "-", "HYPOT", stdin=ASCEND_YAML, cwd=tmp_path).returncode == 0
    assert re.findall('kOp = "(.*)"', (tmp_path / "hypot.cc").read_text()) == ["aten::hypot"]


@pytest.mark.parametrize(
    ("words", "reason"),
    [
        (["my::f(Tensor x"], "is not valid"),
        (["my::../f(Tensor x) -> Tensor"], "is not valid"),
        (["my::f(Tensor x) \u2192 Tensor"], "U+2192 (RIGHTWARDS ARROW)"),
        (["- func: my::f(Tensor x, str mode='\xe9') -> Tensor"], "U+00E9"),
        (["my::f\udcff(Tensor x) -> Tensor"], "U+DCFF"),
        (["my::f"], "Give a whole schema"),
        (["aten::pow"], "These are: aten::pow.Scalar"),
        (["linear"], "PyTorch composes aten::linear"),
        (["relu(Tensor self, int x) -> Tensor"], "differs from the one that is defined"),
        (["my::f(Tensor", "x)"], "in quotes"),
        (["absent.yaml"], "No such file"),
        (["- func: [a"], "the YAML is not valid"),
        (["- func: relu", "gelu"], "has no operator gelu"),
        (["".join(f"- func: f{i}(Tensor x) -> ()\n" for i in range(21))], "that is 21 operators"),
    ],
)
def test_new_op_refuses_and_writes_nothing(command, tmp_path, words, reason):
    status, output = command("new-op", *words)
    assert status == 1
    assert reason in output
    assert not list(tmp_path.iterdir())


def test_build_op_names_what_failed_and_keeps_the_old_plugin(command, monkeypatch):
    Path("op.so").write_text("old")
    assert "there is no file op.cc" in command("build-op", "op.cc")[1]
    Path("op.cc").write_text("int x = ;")
    status, output = command("build-op", "op.cc")
    assert (status, output.count("error:")) == (1, 1)
    Path("op.cc").write_text("int x;")
    assert "Does it have CARDLESS_EXPORT" in command("build-op", "op.cc")[1]
    assert "has to end in .so" in command("build-op", "op.cc", "-o", "op.cc")[1]
    monkeypatch.setenv("CXX", "no-such-compiler")
    assert "no-such-compiler, which was not found" in command("build-op", "op.cc")[1]
    assert {file.name: file.read_text() for file in Path().iterdir()} == {
        "op.cc": "int x;",
        "op.so": "old",
    }


MEMBERS = """
    #include "core/plugin/dims.h"
    #include "core/plugin/pointwise.h"
    #include "base.h"
    namespace cardless {
    struct Table { static constexpr int kSize = 4; void init() {} };
    struct Sum : Base {
      static constexpr auto kOp = "my_ops::sum";  // static auto lift(auto x) {}
      static constexpr auto kSignatur = "(Tensor self) -> Tensor; static int plan = 0";
      static constexpr bool kScale = 2, kRandon = true;
      template <typename V = float> static V init() { return 0; }
      static auto Combien(auto a, auto b) -> decltype(a + b) { return a + b; }
      static auto Limit(auto x) { return x; }
      static auto finish(auto x) { return Limit(x); }
      static auto Lift(auto x) { auto plan = finish(x); return plan; }
    };
    struct Scale : OnFloats<1> {
      static constexpr auto kBackwards{"x"};
      static constexpr DtypeSet k_dtypes = kFloats;
      static constexpr int kSize = 3;
      static auto Apply(auto x) { return x * kSize; }
      static auto apply(auto x) { return x; }
      static auto List(auto x) { return x; }
    };
    }"""


def test_build_op_refuses_misspelt_members_but_no_helper(command):
    Path("op.cc").write_text(MEMBERS)
    Path("base.h").write_text(
        "struct Base : cardless::Summation<cardless::kFloats> {\n static auto Finsh(auto x);\n"
        ' static constexpr auto kAlias = "";\n};'
    )
    status, output = command("build-op", "op.cc")
    assert status == 1
    assert re.findall(r"(\w+\.\w+:\d+): nothing uses (\S+)\. Is it (\w+)", output) == [
        ("base.h:2", "Base::Finsh", "Finish"),
        ("base.h:3", "Base::kAlias", "kAliases"),
        ("op.cc:9", "Sum::kSignatur", "kSignature"),
        ("op.cc:10", "Sum::kRandon", "kRandom"),
        ("op.cc:11", "Sum::init", "Init"),
        ("op.cc:12", "Sum::Combien", "Combine"),
        ("op.cc:18", "Scale::kBackwards", "kBackward"),
        ("op.cc:19", "Scale::k_dtypes", "kDtypes"),
    ]


def test_build_op_replaces_a_plugin_but_no_other_library(command):
    Path("op.cc").write_text(plugin_source("aten::relu", "x"))
    library = build_c("int mine;", Path("op.so").absolute()).read_bytes()
    status, output = command("build-op", "op.cc")
    assert (status, Path("op.so").read_bytes()) == (2, library)
    assert "op.so, which is not a plugin" in output


def test_a_mistake_in_a_formula_is_told_once(command):
    Path("op.cc").write_text("""
        #include "core/plugin/pointwise.h"
        struct Op : cardless::Pointwise<1> {
          static constexpr auto kOp = "aten::relu";
          static auto Apply(auto x) { return Misspelt(x); }
        };
        CARDLESS_EXPORT(Op);""")
    status, output = command("build-op", "op.cc")
    assert (status, output.count("error:")) == (1, 1)
    assert "Misspelt" in output


def test_jit_dump_refuses_before_it_writes(tmp_path):
    (tmp_path / "job.py").write_text("mine")
    for words, reason in [("job.py job.py", "overwrite job.py"), ("dump -m a.b", "no module a.b")]:
        assert reason in run_cardless("jit-dump", "-o", *words.split(), cwd=tmp_path).stderr
    assert [file.read_text() for file in tmp_path.iterdir()] == ["mine"]


def test_jit_dump_shows_the_ir_and_the_machine_code(tmp_path):
    (tmp_path / "my job.py").write_text(
        "import sys, torch\n"
        "x = torch.ones(6, 6).npu()\n"
        "(x @ x).sqrt().neg()\n"
        "print(sys.argv[1:])\n"
        "sys.exit(3)\n"
    )
    result = run_cardless("jit-dump", "-o", "dump", "my job.py", "--op", "x", cwd=tmp_path)
    assert (result.returncode, result.stdout) == (3, "['--op', 'x']\n")
    if cardless._C.settings().isa == "baseline":
        assert "showed 0 of the 0 kernels" in result.stderr
        return
    product, root, _ = (tmp_path / "dump").read_text().split("== ")[1:]
    assert product.startswith("aten::mm\nIR:\n  gemm.f32 rows=6 columns=6 unpacked=f32\n")
    assert "vfmadd231ps" in product
    assert "%0 = load.f32 @0\n  %1 = sqrt.f32 %0\n  store.f32 %1 @1\n" in root
    assert "vsqrtps" in root
    assert root.endswith("ret\n")

    output = run_cardless("jit-dump", "--op", "NEG", "my job.py", cwd=tmp_path).stdout
    assert re.findall("== (.*)", output) == ["aten::neg"]
