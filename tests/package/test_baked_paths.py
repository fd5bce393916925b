"""Paths are rewritten in place, so nothing else in a binary may move or change."""

import random

import pytest

from devtools.package import PackagingError
from devtools.package.baked_paths import ON_THE_HOST, POSTGRES_FOLDERS, rewrite

SUFFIXES = [*ON_THE_HOST, *POSTGRES_FOLDERS, b"/ssl", b"/ssl/certs.d", b"/lib/ossl-modules"]


@pytest.mark.parametrize("seed", range(20))
def test_each_path_leads_to_the_host_or_nowhere(seed):
    pick = random.Random(seed)
    prefix = b"/var/tmp/c++".ljust(pick.randint(13, 255), b"x")
    padding = bytes(255 - len(prefix) + 1)
    binary, starts, noise = b"", {}, {}
    for suffix in pick.sample(SUFFIXES, len(SUFFIXES)):
        starts[suffix] = len(binary)
        binary += prefix + suffix + padding
        noise[len(binary)] = filler = bytes(pick.randint(0, 9)) + pick.randbytes(8)
        binary += filler

    result = rewrite(binary, prefix)

    assert len(result) == len(binary)
    assert all(result.startswith(filler, at) for at, filler in noise.items())
    for suffix, at in starts.items():
        path = result[at : result.index(0, at)]
        if suffix in ON_THE_HOST:
            assert path == ON_THE_HOST[suffix]
        else:
            assert path.startswith(b"/nonexistent/")
            assert path.endswith(suffix)


def test_never_writes_beyond_a_string():
    prefix = b"/var/tmp/tools"
    with pytest.raises(PackagingError, match="no room"):
        rewrite(prefix + b"/share/terminfo\0next", prefix)
