"""The files of accepted findings: suppressions and baselines."""

import dataclasses
import fnmatch
import random
import re

import pytest

from cardless._checks import accepted
from cardless._checks.findings import Finding

RULES = ["channels-last", "float64-cast", "rank"]
FINDING = Finding(
    rule="float64-cast",
    severity="warning",
    message="",
    file="/home/a/my models/rope[1].py",
    line=7,
    code="y = x.double() | z  # why",
)


@pytest.mark.parametrize(
    ("text", "covers"),
    [
        ("\ufeff# note\r\n\r\n  FLOAT64_CAST \t My Models\\rope[1].py : 7  # why\r\n", True),
        ("* ./my models/", True),
        ("float64-cast my*/*.py | y=x.double()|z # why", True),
        ("float64-cast: a/**/*.py | y = x.double() | z  # why  # known", True),
        ("float64-cast .", True),
        (accepted.baseline([FINDING]), True),
        ("float64-cast rope[1].py:8", False),
        ("float64-cast ope[1].py", False),
        ("float64-cast | y = x", False),
        ("channels-last", False),
        ("", False),
    ],
)
def test_entries(tmp_path, text, covers):
    (tmp_path / "f").write_bytes(text.encode())
    assert (FINDING in accepted.Accepted([tmp_path / "f"], RULES)) == covers


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (b"\n# x\nfloat64-cats", "line 3: there is no rule 'float64-cats'. Is it float64-cast"),
        (b"* a.py:x", "line 1: expected PATH or PATH:LINE"),
        (b"* float64-cast", "line 1: expected one rule and one PATH"),
        (b"* a.py, b.py", "line 1: expected one rule and one PATH"),
        (b"* a.py 3", "line 1: expected one rule and one PATH"),
        (b"| x", "line 1: the rule's name is missing"),
        ("*".encode("utf-16"), "is not UTF-8"),
        (b"#" * (accepted.MOST_BYTES + 1), "larger than 16 MiB"),
    ],
    ids=range(8),
)
def test_a_bad_file_is_refused(tmp_path, content, message):
    (tmp_path / "f").write_bytes(content)
    with pytest.raises(accepted.BadFileError, match=message):
        accepted.Accepted([tmp_path / "f"], RULES)


PIECES = [
    *RULES,
    *["a", "B", "rope", ".py", "İ", "é", "数", "0", "7", "9" * 5000, "**/", "./", "..", "[z-a]"],
    *"*?[]!^&~-_./\\:|#,;'\"<>(){}$%",
    *" \t\n\r\0\x0b\x0c\x1c\x85\xa0\u2028\ufeff",
    *[" ", " ", "/", "\r\n"],
]


def noise(generator, most):
    return "".join(generator.choices(PIECES, k=generator.randint(1, most)))


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("seed", range(4))
def test_any_file_gives_a_result_or_names_its_fault(tmp_path, seed):
    generator, file, outcomes = random.Random(seed), tmp_path / "f", set()
    for _ in range(1000):
        starts = generator.choices(["* ", "rank ", "float64-cast ", ""], k=generator.randint(1, 3))
        content = bytearray("\n".join(start + noise(generator, 8) for start in starts).encode())
        if generator.random() < 0.1:
            content[generator.randrange(len(content))] = generator.randrange(256)
        file.write_bytes(content)
        try:
            outcomes.add(FINDING in accepted.Accepted([file], RULES))
        except accepted.BadFileError as error:
            outcomes.add(str(error).removeprefix(str(file)))
    assert {True, False} < outcomes
    for message in outcomes - {True, False}:
        assert re.fullmatch(r"(, line \d+| is not UTF-8 text): .+", message)
        assert len(message) < 400


@pytest.mark.parametrize("seed", range(4))
def test_a_baseline_accepts_what_it_was_written_from(tmp_path, monkeypatch, seed):
    monkeypatch.chdir(tmp_path)
    generator, file = random.Random(seed), tmp_path / "f"
    for _ in range(1000):
        path = generator.choice(["", "/", f"{tmp_path}/"]) + noise(generator, 5)
        code = re.sub(r"[\r\n]", "", noise(generator, 5)).strip()
        finding = dataclasses.replace(FINDING, file=path, code=code)
        file.write_bytes(accepted.baseline([finding]).encode())
        assert finding in accepted.Accepted([file], RULES), file.read_text()


def test_the_index_of_paths_agrees_with_trying_each_entry(tmp_path):
    chance = random.Random(0)

    def path(letters):
        names = ("".join(chance.choices(letters, k=chance.randint(1, 2))) for _ in range(3))
        return "/".join(list(names)[: chance.randint(1, 3)])

    outcomes = set()
    for _ in range(1000):
        patterns = [path([*"aabb?*", "[a/]", "[", "[!a]"]).replace("**", "*") for _ in range(2)]
        (tmp_path / "f").write_text("".join(f"rank {pattern}\n" for pattern in patterns))
        known = accepted.Accepted([tmp_path / "f"], RULES)
        for file in (f"/{path('aab[')}" for _ in range(5)):
            expected = any(
                f"/{each}/" in f"/{file}/" or fnmatch.fnmatchcase(f"/{file}/", f"*/{each}/*")
                for each in patterns
            )
            finding = dataclasses.replace(FINDING, rule="rank", file=file)
            assert (finding in known) == expected, (patterns, file)
            outcomes.add(expected)
    assert outcomes == {False, True}
