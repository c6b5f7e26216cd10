from contextlib import closing

import pytest

from tests.support.gateway import write_config
from tests.support.memory_processes import StdioMemory
from tests.support.mimir import KEYWORDS_ONLY


@pytest.mark.parametrize("disabled", [[], [{"name": "rdf", "builtin": "mnemosyne", "disabled": True}]])
def test_only_the_configured_builtins_are_served(tmp_path, disabled):
    config = write_config(tmp_path, servers=[{"name": "me", "builtin": "mimesis"}, *disabled], memory=KEYWORDS_ONLY)
    with closing(StdioMemory(config)) as server:
        assert server.call("mimesis_list_candidates")["total"] == 0
        with pytest.raises(AssertionError, match=r"The tools are mimesis_\w+(, mimesis_\w+)+\."):
            server.call("list_graphs")
