import pytest
from hypothesis import given
from hypothesis import strategies as st

from memory.folders.chunks import chunks_of_text
from memory.folders.definitions import definitions

SIZE = 50
LINE = st.sampled_from(["", " ", "# Title", "def f():", "    pass", "word " * 9, "long. " * 30, "\x0c", "é" * 49])


@given(st.lists(LINE, max_size=30).map("\n".join))
def test_chunks_are_whole_lines_with_their_numbers_and_hold_all_the_text(text):
    lines, covered = text.split("\n"), set()
    for chunk in chunks_of_text(text, "python", SIZE, 10):
        assert chunk["text"] == text[chunk["start_offset"] : chunk["end_offset"]] and len(chunk["text"]) <= SIZE
        named = "\n".join(lines[chunk["start_line"] - 1 : chunk["end_line"]])
        shown = chunk["text"].removesuffix("\n")
        assert shown == named or (shown in named and len(named) >= SIZE and "\n" not in named)
        covered.update(range(chunk["start_offset"], chunk["end_offset"]))
    assert all(character.isspace() for place, character in enumerate(text) if place not in covered)


@pytest.mark.parametrize(
    ("language", "text", "names"),
    [
        (
            "python",
            'class A(B):\n    async def run(self):\n        """\n    def example():\n"""\n        x = 1',
            "A run",
        ),
        ("python", "from a import b\nLIMIT: int = 3\nlog = get()\nif log == 1:\n    call(a)", "LIMIT log"),
        ("typescript", "export default async function load<T>(a) {\n  if (a) {\n  use(a, () => {\n", "load"),
        ("typescript", "export const parse = (a) => a;\ninterface Row {\ntype Id = string;", "parse Row Id"),
        ("javascript", "const fs = require('fs')\nclass A extends B {\n  async send (a) {\n  for (a of b) {", "A send"),
        ("go", "func (s *Server) Serve(l Listener) error {\n\tif ok(l) {\ntype Conn struct {", "Serve Conn"),
        ("rust", "pub(crate) async fn read<T>(a: T) {\npub struct Row {\nconst MAX: u8 = 1;", "read Row MAX"),
        ("java", "public final class A {\n  private List<B> find(int id) throws C {\n    return get(id);", "A find"),
        ("c", "#define MAX 3\nstatic char *copy(char *a)\n{\n    while (a) {\nint declared(void);", "MAX copy"),
        ("ruby", "module Shop\n  def self.open?\n  def total", "Shop open total"),
        ("sql", "CREATE TABLE IF NOT EXISTS users (\n  id int", "users"),
        ("markdown", "def example():", ""),
    ],
)
def test_definitions_are_told_from_uses(language, text, names):
    assert [name for _, name in definitions(text, language)] == names.split()
