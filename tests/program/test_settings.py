import re

import pytest

from harnesscheck._core.errors import UsageError
from harnesscheck._targets.program import settings
from harnesscheck._targets.program.own_tools import OwnTool
from harnesscheck._targets.program.table import filled
from tests.program.support import ROOT


def loaded(tmp_path, data):
    file = tmp_path / "agent.toml"
    file.write_bytes(data.encode() if isinstance(data, str) else data)
    return settings.load(str(file))


def test_the_sample_of_format_1_opens():
    program = settings.load(str(ROOT / "tests/formats/agent-1.toml"))
    assert program.command == ("python", "my agent.py", "{prompt}")
    assert program.resume == ("python", "my agent.py", "--resume")
    assert program.env == {"MODEL_URL": "{model_url}"}
    assert program.files == {".agent/config.json": '{"mcp": "{mcp_url}"}'}
    assert (program.tool_timeout, program.max_tool_calls, program.max_model_requests) == (2, 8, 10)
    assert (program.denied_tools, program.fork, program.cwd) == (("refund",), False, "{home}")


def test_the_sample_with_tools_and_a_service_opens_whole():
    reply, schema = {"status": "remboursé"}, {"type": "object", "required": ["to"]}
    refunds = ({"order_id": "A-17", "cents": 1250}, {"order_id": "B-2", "cents": 10000})
    usual, url = {"status": "succeeded"}, "POST /v1/orders/*/refund"
    assert settings.load(str(ROOT / "tests/formats/agent-tools-1.toml")) == settings.Program(
        str(ROOT / "tests/formats"),
        ("uvicorn", "app:app", "--port", "{port}"),
        env={"PAYMENTS_URL": "{http_url}"},
        service=settings.Service("/chat", '{"message": "{prompt}", "id": "{conversation}"}'),
        denied_tools=("send_mail",),
        tools=(
            OwnTool("refund", False, refunds, ({"order_id": "C-3", "cents": 10001},), reply, url),
            OwnTool("look_up", True, ({"ids": [1, 2]},), (), usual, patch="shop.orders.find"),
            OwnTool("send_mail", False, (), ({"to": "all"},), usual, schema=schema),
        ),
        backend={"GET /v1/orders/*": {"paid": True}},
        mcp_server=("python", "mail_server.py"),
        allow_ports=(5432,),
    )


def test_a_file_from_windows_reads_the_same(tmp_path):
    text = 'command = "agent {prompt}"\nfiles = { a = """x\ny""" }\n'
    assert loaded(tmp_path, text.replace("\n", "\r\n").encode("utf-8-sig")) == loaded(
        tmp_path, text
    )


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "it needs a command"),
        ('command = ""', "command needs a command"),
        ('command = ["a"]', "command must be a string"),
        ('comand = "a"', "did you mean 'command'"),
        ('command = "a\n', "not valid TOML"),
        ('command = "a \'b"', "no closing quotation"),
        ('command = "cd x && a"', "never given to a shell"),
        ('command = "a\xa0b"', "no-break space"),
        ('command =\xa0"a"', "that is a no-break space"),
        ("format = 1\r\ncommand = \u201ca\u201d", "use straight quotes"),
        ('command = "a"\rformat = 1', "with LF or CRLF"),
        ('command = "a {mcp-url}"', "write {mcp_url}"),
        ('command = "a"\nenv = { PORT = 80 }', "env.PORT must be a string"),
        ('command = "a"\nfiles = { "../x" = "" }', "inside the scratch home"),
        ('command = "a"\nfiles = { "/x" = "" }', "inside the scratch home"),
        ('command = "a"\ntool-timeout = nan', "tool-timeout must be seconds"),
        ('command = "a"\nmax-tool-calls = true', "max-tool-calls must be from 1"),
        ('command = "a"\nformat = 2', "has format 2"),
        ('command = "a"\n[service]\npath = "http://x/"', "service.path must be the path"),
        ('command = "a"'.encode("utf-16"), "save it as UTF-8"),
    ],
)
def test_a_mistake_is_named(tmp_path, text, message):
    with pytest.raises(UsageError, match=re.escape(message)):
        loaded(tmp_path, text)


@pytest.mark.parametrize(
    ("run", "resume", "env", "first"),
    [
        ("A=b=c B= agent", None, {"A": "b=c", "B": ""}, "agent"),
        ("A=b agent", "A=b agent --resume", {"A": "b"}, "agent"),
        ("A=b agent", "agent --resume", {}, "env"),
        ("A={prompt} agent", None, {}, "env"),
    ],
)
def test_variables_before_a_command_are_its_env_if_every_run_has_them(run, resume, env, first):
    program = settings.from_flags(run, resume)
    assert (program.env, program.command[0]) == (env, first)


def test_text_that_the_locale_cannot_pass_to_a_program_is_named(tmp_path, monkeypatch):
    monkeypatch.setattr("os.fsencode", lambda text: str(text).encode("ascii"))
    with pytest.raises(UsageError, match=r"env\.A holds text that this locale lacks"):
        loaded(tmp_path, 'command = "a"\nenv = { A = "Zoë" }')


def test_only_placeholders_are_filled_and_only_once():
    values = {"prompt": "{home}", "home": "/h"}
    assert filled('{"a": "{prompt}", "b": "{x}"} ${home}', values) == (
        '{"a": "{home}", "b": "{x}"} ${home}'
    )


def test_each_preset_loads_and_works_in_an_empty_directory():
    assert settings.presets() == ["codex", "gemini-cli", "opencode", "qwen-code"]
    for program in map(settings.load, settings.presets()):
        assert program.cwd == "{home}" and program.resume


def test_the_manuals_samples_load(tmp_path):
    samples = re.findall(
        r"^```toml\n(.*?)^```$", (ROOT / "docs/programs.md").read_text(), re.M | re.S
    )
    assert len([loaded(tmp_path, sample) for sample in samples]) >= 2
