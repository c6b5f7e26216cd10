"""Arguments for a Windows batch file."""

import pytest

from gateway.upstreams.transports.batch_files import batch_command_line, is_batch_file


@pytest.mark.parametrize(
    ("argument", "written"),
    [
        ("@scope/server@1.2", "@scope/server@1.2"),
        ("https://example.com/?a=1&read_only=true", '"https://example.com/?a=1&read_only=true"'),
        ("a|b>c^(d)!", '"a|b>c^(d)!"'),
        ('{"a":"b&c"}', '"{""a"":""b&c""}"'),
        ("%PATH%", '"%%cd:~,%PATH%%cd:~,%"'),
        ("C:\\my files\\", '"C:\\my files\\\\"'),
        ('a\\"b', '"a\\\\""b"'),
        ("", '""'),
    ],
)
def test_an_argument_stays_text(argument, written):
    line = batch_command_line("cmd.exe", ["C:\\Program Files\\npx.cmd", argument])
    assert line == f'"cmd.exe" /e:on /v:off /d /s /c ""C:\\Program Files\\npx.cmd" {written}"'


def test_a_line_break_is_refused():
    with pytest.raises(ValueError, match="line break"):
        batch_command_line("cmd.exe", ["npx.cmd", "a\nb"])


def test_only_batch_files_go_through_the_shell():
    assert [is_batch_file(name) for name in ("npx.CMD", "run.bat", "node.exe")] == [True, True, False]
