"""Help and completion, which both come from the command line's own declarations."""

import re
import shlex
import shutil
import subprocess

import pytest
from manual import PAGES, code_blocks

from devtools.penstock import Penstock


def section(text, heading):
    found = re.search(rf"^{heading}:\n((?: .*\n?)*)", text, re.MULTILINE)
    return found[1] if found else ""


def flags_in(text):
    declared = re.findall(r"^ {2,10}((?:-\S+, +)*-\S+)", text.split("Examples:")[0], re.MULTILINE)
    return set(re.findall(r"-[\w-]+", " ".join(declared)))


def verbs_in(text):
    return re.findall(r"^  (\w[\w-]*)", section(text, "SUBCOMMANDS"), re.MULTILINE)


def commands_in(script):
    """The words after each `penstock` that begins a command."""
    words = r"""(?:#.*|'[^']*'|"[^"]*"|.)*"""  # To the end of the line, unless it is within quotes.
    pattern = rf"(?m)(?:^|\| )\s*(?:\$ )?(?:build/)?penstock ({words})"
    return [shlex.split(c, comments=True) for c in re.findall(pattern, script.replace("\\\n", ""))]


@pytest.fixture(scope="module")
def helps():
    """The help of the program, and of each verb and sub-verb, by its words."""
    found = {}
    with Penstock() as penstock:

        def visit(*words):
            result = penstock("help", *words)
            assert (result.returncode, result.stderr) == (0, "")
            found[words] = result.stdout
            for verb in verbs_in(result.stdout):
                visit(*words, verb)

        visit()
    assert {("run",), ("table", "remove-triggers"), ("init", "events")} <= found.keys()
    return found


def verb_of(command, helps):
    """Checks that the verb exists, and has the command's flags."""
    verb = ()
    for word in command:
        if verbs_in(helps[verb]) and not word.startswith("-"):
            verb += (word,)
            assert verb in helps, command
        elif word in ("|", "&&", ">") or verb == ("db", "psql"):
            break  # What follows is another program's.
        elif re.match(r"--?[a-z]", word):
            assert word.split("=")[0] in flags_in(helps[verb]), command
    return verb


def test_every_verb_has_examples_with_real_flags(helps):
    for words, text in helps.items():
        shown = [verb_of(command, helps) for command in commands_in(section(text, "Examples"))]
        assert any(verb[: len(words)] == words for verb in shown), f"no example of {words}"


def test_the_manuals_commands_exist(helps):
    commands = [c for page in PAGES for code in code_blocks(page, "sh") for c in commands_in(code)]
    assert ("init", "wallet") in [verb_of(command, helps) for command in commands]


def test_help_is_also_a_flag(helps, penstock):
    examples = section(helps["table", "add"], "Examples")
    assert examples in penstock("table", "add", "--help").stdout
    assert "penstock table add [OPTIONS]" in helps["table", "add"]


def test_help_suggests_a_verb(penstock):
    result = penstock("help", "init", "walet")
    assert result.returncode == 2
    assert "did you mean 'wallet'" in result.stderr


@pytest.fixture
def complete(penstock):
    """What bash offers for the last word; FILES stands for its own completion of file names."""
    script = penstock("completion", "bash").stdout

    def offers(*words):
        driver = """compopt() { echo FILES; }
                    COMP_WORDS=(penstock "$@") COMP_CWORD=$#
                    $(complete -p penstock | cut -d' ' -f3)
                    echo "${COMPREPLY[@]}" """
        command = ["bash", "--norc", "-c", script + driver, "bash", *words]
        result = subprocess.run(command, capture_output=True, text=True, check=True)
        assert result.stderr == ""
        return set(result.stdout.split())

    return offers


def test_bash_offers_what_the_help_shows(helps, complete):
    for words, text in helps.items():
        if verbs_in(text):
            assert complete(*words, "") == set(verbs_in(text))
        if words != ("help",):
            assert complete(*words, "-") == flags_in(text)
    assert complete("run", "--co") == set()  # --control-socket is hidden.


def test_bash_offers_values(complete):
    assert complete("turbo", "vali") == {"validate"}
    assert complete("help", "init", "w") == {"wallet"}
    assert complete("completion", "") == {"bash", "zsh", "fish"}
    assert complete("run", "") == complete("init", "events", "--abi", "") == {"FILES"}
    assert complete("run", "it's $(here).yaml", "--log-format", "") == {"plain", "json"}
    assert complete("sql", "--format", "=", "j") == {"jsonl"}
    assert complete("sql", "--format", "=") == {"table", "jsonl", "csv"}


@pytest.mark.parametrize("shell", ["zsh", "fish"])
def test_other_shells_parse_their_scripts(penstock, shell):
    if not shutil.which(shell):
        pytest.skip(f"needs {shell}")
    script = penstock("completion", shell).stdout
    subprocess.run([shell, "-n"], input=script, text=True, check=True)
