"""The translate command on files, pipes and interrupted jobs, with an uppercasing engine."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
from helpers import engines
from helpers.engines import ScriptedEngine, make_translator

from t5lite.translation.streaming import FIRST_CHUNK_RECORDS

posix_only = pytest.mark.skipif(os.name != "posix", reason="requires POSIX signals or terminals")
LINES = [f"Line number {number}" for number in range(FIRST_CHUNK_RECORDS + 50)]
EXPECTED_OUTPUT = "".join(line.upper() + "\n" for line in LINES).encode()


@pytest.fixture
def command(tiny_model, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    shutil.copytree(tiny_model, "model")
    Path("in.txt").write_text("\n".join(LINES))
    arguments = ["translate", "--checkpoint", "model", "--prefix", ""]
    return [sys.executable, "-P", engines.__file__, *arguments]


@pytest.fixture
def run_translate(command):
    def run(*arguments, error=None, **options):
        result = subprocess.run([*command, *arguments], capture_output=True, timeout=60, **options)
        assert b"Traceback" not in result.stderr
        assert (result.returncode == 0) == (error is None), result.stderr
        assert (error or "") in result.stderr.decode()
        return result.stdout

    return run


@pytest.fixture
def interrupt_job(run_translate):
    def run(signal_name="SIGKILL"):
        env = os.environ | {"SIGNAL_AT_TEXT": LINES[-5], "SIGNAL_NAME": signal_name}
        run_translate("-i", "in.txt", "-o", "out.txt", error="", env=env)
        assert Path("out.txt").read_bytes().count(b"\n") == FIRST_CHUNK_RECORDS

    return run


def test_arguments_files_and_pipes_give_same_output(run_translate):
    assert run_translate(*LINES) == run_translate("-i", "in.txt") == EXPECTED_OUTPUT
    assert run_translate(input=Path("in.txt").read_bytes()) == EXPECTED_OUTPUT
    assert run_translate(input=b"") == b""


@pytest.mark.parametrize("flags", [[], ["--paragraphs"]])
def test_closed_code_fences_in_plain_text_are_copied(run_translate, flags):
    blocks = ["```sh\n" + "echo 1,500 done\n" * 2000 + "````", "> ~~~\n> make all\n> ~~~"]
    template = "Run\n{}\nThen\n\n{}\n\n```\nStray\n"
    text, expected = template.format(*blocks), template.upper().format(*blocks)
    assert run_translate(*flags, input=text.encode()).decode() == expected
    assert make_translator(ScriptedEngine()).translate([text]) == [expected]


def test_only_lf_ends_line_and_bom_is_stripped(run_translate):
    text = "\ufeffOne\r\n\r\nA\rb\u2028c\x85d\r\n  Café".encode()
    assert run_translate(input=text).decode() == "ONE\n\nA B C D\n  CAFÉ\n"


@pytest.mark.parametrize("encoding", ["cp1252", "utf-16"])
def test_non_utf8_input_requires_encoding_flag(run_translate, encoding):
    Path("in.txt").write_text("Café\n", encoding)
    run_translate("-i", "in.txt", error="--encoding")
    assert run_translate("-i", "in.txt", "--encoding", encoding).decode() == "CAFÉ\n"


def test_paragraphs_flag_joins_wrapped_lines(run_translate):
    assert run_translate("--paragraphs", input=b"One\ntwo.\n\nThree\n") == b"ONE TWO.\n\nTHREE\n"


def test_overlong_line_is_rejected_before_output_is_opened(run_translate):
    Path("in.txt").write_text("Fine\n" + "word " * 1_000_000)
    Path("out.txt").write_text("existing content")
    run_translate("-i", "in.txt", "-o", "out.txt", error="line 2 of in.txt has over 100,000")
    assert Path("out.txt").read_text() == "existing content"


def test_pipe_is_translated_up_to_invalid_line(run_translate):
    assert run_translate(input=b"Fine\n" + b"a" * 200_000, error="line 2") == b"FINE\n"


def test_output_cannot_overwrite_input(run_translate):
    os.link("in.txt", "alias.txt")
    run_translate("-i", "in.txt", "-o", "alias.txt", error="would be overwritten")
    with open("in.txt") as file:
        run_translate("-o", "in.txt", stdin=file, error="would be overwritten")
    assert Path("in.txt").read_text().split("\n") == LINES


@pytest.mark.parametrize(
    ("arguments", "error"),
    [
        (["-i", "missing.txt"], "missing.txt is not a file"),
        (["Hi", "-o", "missing/out.txt"], "cannot write"),
        (["Hi", "--n-best", "5", "--beam", "2"], "n-best"),
        (["Hi", "--encoding", "klingon"], "not a text encoding"),
        (["in.txt", "-o", "out.txt"], "use -i in.txt"),
        (["-i", "model/config.json"], "is JSON, which is not supported"),
        (["Hi", "--format", "html", "--raw"], "add --format text"),
        (["Hi", "--glossary", "in.txt", "--glossary-columns", "a,b"], "--glossary-columns"),
        (["Hi", "--resume"], "--resume requires"),
        (["Hi", "--score", "in.txt"], f"has 1 lines, but --score has {len(LINES)}"),
    ],
)
def test_invalid_arguments_give_error_message(run_translate, arguments, error):
    assert run_translate(*arguments, error=error) == b""


def test_n_best_and_score_formats(run_translate):
    Path("targets.txt").write_text("cat\nthe cat\n")
    assert run_translate("A", "B", "--score", "targets.txt") == b"-2.0000\n-3.0000\n"
    assert run_translate("I", "A", "--n-best", "2") == b"1\t-2.0000\tI\n2\t-2.0000\tA\n"


@posix_only
@pytest.mark.parametrize("signal_name", ["SIGKILL", "SIGINT"])
def test_resume_writes_each_line_once(run_translate, interrupt_job, signal_name):
    interrupt_job(signal_name)
    with open("out.txt", "ab") as file:
        file.write(b"HALF A LI")
    run_translate("-i", "in.txt", "-o", "out.txt", error="add --resume")
    # The process is killed if it translates a completed line again.
    env = os.environ | {"SIGNAL_AT_TEXT": LINES[0], "SIGNAL_NAME": "SIGKILL"}
    for _ in range(2):
        run_translate("-i", "in.txt", "-o", "out.txt", "--resume", env=env)
        assert Path("out.txt").read_bytes() == EXPECTED_OUTPUT
    assert sorted(os.listdir()) == ["in.txt", "model", "out.txt"]


@posix_only
def test_resume_reports_changed_values(run_translate, interrupt_job):
    interrupt_job()
    resume_arguments = ["-i", "in.txt", "-o", "out.txt", "--resume"]
    run_translate(*resume_arguments, "--beam", "2", error="the beam changed")
    os.utime("model/model.safetensors", (0, 0))
    run_translate(*resume_arguments, error="the checkpoint changed")
    Path("in.txt").write_text("\n".join(reversed(LINES)))
    run_translate(*resume_arguments, error="the input and")
    assert EXPECTED_OUTPUT.startswith(Path("out.txt").read_bytes())


def test_pipe_is_translated_line_by_line_and_may_close_early(command):
    pipes = dict.fromkeys(["stdin", "stdout", "stderr"], subprocess.PIPE)
    with subprocess.Popen(command, bufsize=0, **pipes) as process:
        for word in (b"One\n", b"Two\n"):
            process.stdin.write(word)
            assert process.stdout.readline() == word.upper()
        process.stdout.close()  # as `head` does
        process.stdin.write(b"Three\n")
        assert process.wait(60) == 141
        assert len(process.stderr.readlines()) == 1  # only the line that names the checkpoint


@posix_only
def test_terminal_input_shows_prompt(command):
    controller_fd, terminal_fd = os.openpty()
    os.write(controller_fd, b"Hello\n\x04")
    result = subprocess.run(command, stdin=terminal_fd, capture_output=True, timeout=60)
    assert (result.stdout, result.stderr[-4:]) == (b"HELLO\n", b"> > ")


def test_format_follows_suffix_or_flag(run_translate):
    source, expected = b"One\r\ncat\r\n\r\n    code", b"ONE CAT\r\n\r\n    code"
    Path("in.MD").write_bytes(source)
    run_translate("-i", "in.MD", "-o", "out.md", "--paragraphs")
    assert Path("out.md").read_bytes() == expected
    assert run_translate("--format", "markdown", input=source) == expected
    assert run_translate("-i", "in.MD", "--format", "text") == b"ONE\nCAT\n\n    CODE\n"


@posix_only
def test_existing_output_is_replaced_only_when_complete(run_translate):
    Path("out.txt").write_text("existing content")
    Path("out.txt").chmod(0o600)
    run_translate("-o", "out.txt", input=b"Fine\n" + b"a" * 200_000, error="line 2")
    env = os.environ | {"SIGNAL_AT_TEXT": LINES[-5], "SIGNAL_NAME": "SIGKILL"}
    run_translate("-i", "in.txt", "-o", "out.txt", error="", env=env)
    assert Path("out.txt").read_text() == "existing content"
    env["SIGNAL_AT_TEXT"] = LINES[0]
    run_translate("-i", "in.txt", "-o", "out.txt", "--resume", env=env)
    assert Path("out.txt").read_bytes() == EXPECTED_OUTPUT
    assert Path("out.txt").stat().st_mode & 0o777 == 0o600
    assert sorted(os.listdir()) == ["in.txt", "model", "out.txt"]


@posix_only
def test_document_resumes_with_same_glossary(run_translate):
    Path("in.md").write_text("\n\n".join(LINES))
    Path("terms.tsv").write_text("en\tpt\nnumber 7\tnúmero 7\n", "utf-8")
    arguments = ["-i", "in.md", "-o", "out.md", "--resume"]
    env = os.environ | {"SIGNAL_AT_TEXT": LINES[-5], "SIGNAL_NAME": "SIGINT"}
    run_translate(*arguments, "--glossary", "terms.tsv", error="use --resume", env=env)
    assert not Path("out.md").exists()
    run_translate(*arguments, error="the glossary changed")
    run_translate(*arguments, "--glossary", "terms.tsv", env=env | {"SIGNAL_AT_TEXT": LINES[0]})
    expected = "\n\n".join(LINES).upper().replace("NUMBER 7\n", "número 7\n")
    assert Path("out.md").read_text("utf-8") == expected


def test_resume_of_finished_job_translates_changed_input(run_translate):
    arguments = ["-i", "in.txt", "-o", "out.txt", "--resume"]
    for text in ("one cat", "two cat"):
        Path("in.txt").write_text(text)
        os.utime("in.txt", (0, 0))
        run_translate(*arguments)
        assert Path("out.txt").read_text() == text.upper() + "\n"
    Path("out.txt").write_text("edited")
    run_translate(*arguments, error="modified after this job finished")


def test_second_job_with_same_output_is_rejected(command, run_translate):
    pipes = dict.fromkeys(["stdin", "stderr"], subprocess.PIPE)
    with subprocess.Popen([*command, "-o", "out.txt"], **pipes) as process:
        assert b"Translating with" in process.stderr.readline()
        run_translate("Second", "-o", "out.txt", error="another job is writing out.txt")
        process.communicate(b"First\n", timeout=60)
    assert Path("out.txt").read_bytes() == b"FIRST\n"


def test_fallback_lines_are_reported(command):
    env = os.environ | {"EMPTY_REPLY_TEXT": LINES[-1]}
    result = subprocess.run([*command, "-i", "in.txt"], capture_output=True, env=env, timeout=60)
    assert result.returncode == 0
    assert f"1 line fell back to piecewise translation: {len(LINES)}".encode() in result.stderr
