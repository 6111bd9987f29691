"""The command's help, usage errors, manual page and shell completion."""

import os
import pty
import re
import select
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

import gradfit
from gradfit import _core

COMMANDS = ["fit", "predict", "score", "show", "export", "generate", "demo", "completion", "man"]
OPTION_FLAGS = ["--" + name.replace("_", "-") for name in _core.options]


def run_command(*arguments):
    return subprocess.run(
        [sys.executable, "-m", "gradfit", *arguments], capture_output=True, text=True, check=False
    )


def require_program(name):
    if shutil.which(name) is None:
        pytest.skip(f"{name} is not installed")


@pytest.mark.parametrize("command", [[], *([name] for name in COMMANDS)], ids=str)
def test_help_fits_100_columns_without_parser_syntax(command):
    result = run_command(*command, "--help")
    assert result.returncode == 0
    assert "\nExamples:\n  " in result.stdout
    assert max(map(len, result.stdout.splitlines())) <= 100
    assert not re.search(r"[{}]|REQUIRED|TEXT|INT\b|\.\.\. \.\.\.|,--", result.stdout)


@pytest.mark.parametrize(
    ("arguments", "expected"),
    [
        ("fit a.csv --targt y", "did you mean --target?"),
        ("fit --traget=y", "no option --traget (did you mean --target?)"),
        ("fit a.csv --max_iter 3", "did you mean --max-iter?"),
        ("fit a.csv --learn 0.1", "did you mean --learning-rate?"),
        ("fit a.csv --no-standardise", "did you mean --no-standardize?"),
        ("fit a.csv -target y", "did you mean --target?"),
        ("fit a.csv --zzzzzz", "there is no option --zzzzzz; see `gradfit fit --help`"),
        ("export m.json --too sql", "did you mean --to?"),
        ("export m.json --to java", "--to: 'java' is not one of sql|c|onnx"),
        ("perdict m.json a.csv", "no command 'perdict' (did you mean predict?)"),
        ("predict m.json a.csv --l2 1", "--l2 is an option of fit, not of predict"),
        ("--json show m.json", "it must follow the command"),
        ("show a.json b.json", "'b.json' is one argument too many"),
        ("fit a.csv --target", "--target needs a value"),
        ("fit a.csv --l2 1 --l2 2", "--l2 is given more than once"),
        ("generate line --rows many", "--rows = many is not a valid number"),
    ],
)
def test_usage_error_names_the_fix(arguments, expected):
    result = run_command(*arguments.split())
    assert result.returncode == 2
    assert expected in result.stderr


def test_man_page_renders_every_command_and_option():
    require_program("groff")
    rendered = subprocess.run(
        ["groff", "-man", "-Tutf8", "-P-cbou", "-ww", "-rLL=120n"],
        input=run_command("man").stdout,
        capture_output=True,
        text=True,
        check=True,
    )
    assert rendered.stderr == ""
    assert {*COMMANDS, *OPTION_FLAGS} <= set(re.split(r"[\s,]+", rendered.stdout))


def complete_in_bash(script, line):
    program = """source "$1"; shift; COMP_WORDS=("$@"); COMP_CWORD=$(($# - 1))
        _gradfit; printf '%s\\n' "${COMPREPLY[@]}" """
    words = line.replace("=", " = ").split(" ")
    return subprocess.check_output(["bash", "-c", program, "bash", script, *words], text=True)


def complete_in_fish(script, line):
    program = "source $argv[1]; complete --do-complete $argv[2] | cut -f 1"
    return subprocess.check_output(["fish", "--no-config", "-c", program, script, line], text=True)


def complete_in_zsh(script, line):
    """Types ``line`` and a tab into an interactive zsh, and returns the text that it displays."""
    terminal, shell_side = pty.openpty()
    setup = f"autoload compinit; compinit -D -u; source {script}; bindkey -e; PS1=$((6*7)):"
    process = subprocess.Popen(
        ["zsh", "-f", "-i"],
        stdin=shell_side,
        stdout=shell_side,
        stderr=shell_side,
        start_new_session=True,
        env={**os.environ, "TERM": "dumb", "COLUMNS": "200", "LINES": "200"},
    )

    def exchange(keys, marker):
        os.write(terminal, keys.encode())
        output = b""
        while marker not in output:
            assert select.select([terminal], [], [], 60)[0], output
            output += os.read(terminal, 1 << 16)
        return output.decode()

    try:
        exchange(setup + "\n", b"42:")
        # Ctrl-A and Ctrl-E put the completed line into an echo command.
        return exchange(f"{line}\t\x01echo \x05 $((7*9))\n", b"63\r\n")
    finally:
        process.kill()
        process.wait()
        os.close(terminal)
        os.close(shell_side)


COMPLETERS = {"bash": complete_in_bash, "fish": complete_in_fish, "zsh": complete_in_zsh}


@pytest.mark.parametrize("shell", COMPLETERS)
def test_shell_completes_commands_options_and_choices(shell, tmp_path):
    require_program(shell)
    script = tmp_path / "completion"
    script.write_text(run_command("completion", shell).stdout)
    for line, expected, unexpected in [
        ("gradfit pre", ["predict"], "score"),
        ("gradfit fit a.csv --learn", ["--learning-rate"], "--loss"),
        ("gradfit fit a.csv --no-stan", ["--no-standardize"], "--no-header"),
        ("gradfit fit a.csv --solver ", ["auto", "gd", "sgd"], "--loss"),
        ("gradfit fit a.csv --loss=poi", ["poisson"], "gamma"),
        ("gradfit export m.json --dialect ", ["duckdb", "postgresql"], "onnx"),
        ("gradfit predict m.json a.csv --k", ["--keep"], "--l2"),
        ("gradfit generate bl", ["blobs"], "linear"),
    ]:
        output = COMPLETERS[shell](str(script), line)
        assert all(word in output for word in expected), (line, output)
        assert unexpected not in output, (line, output)


@pytest.mark.parametrize(
    ("path", "arguments"),
    [
        ("man/man1/gradfit.1", ["man"]),
        ("bash-completion/completions/gradfit", ["completion", "bash"]),
    ],
)
def test_package_installs_generated_file(path, arguments):
    assert (Path(sys.prefix) / "share" / path).read_text() == run_command(*arguments).stdout


def test_unknown_keyword_suggests_the_nearest_option():
    with pytest.raises(TypeError, match="Did you mean 'test_size'"):
        gradfit.fit({"x": [1, 2], "y": [1, 2]}, testsize=0.2)
