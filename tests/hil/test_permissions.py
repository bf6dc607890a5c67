import pytest

from testbed.core.errors import BadInputError
from testbed.hil.permissions import make_permissions

PERMISSIONS = make_permissions(
    ["mine=my.py:Mine", "pkg.mod:Other"], [], {"ossl.weights": "/w", "mine.size": 1}, ["mine.size"]
)


def test_the_hosts_options_apply_on_top_of_the_operators():
    asked = {"memory": 5, "runtime": "onnx", "variant": "paper"}
    assert PERMISSIONS.grant("tracker", "ossl", asked) == ("ossl", {"weights": "/w", **asked})
    assert PERMISSIONS.grant("tracker", "mine", {"size": 2}) == ("my.py:Mine", {"size": 2})
    assert PERMISSIONS.grant("tracker", "pkg.mod:Other", {}) == ("pkg.mod:Other", {})


@pytest.mark.parametrize(
    ("part", "name", "options"),
    [
        ("tracker", "ossl", {"weights": "folder"}),
        ("tracker", "nanotrack", {"models": "folder"}),
        ("tracker", "mine", {"descriptor": 3}),
        ("tracker", "my.py:Mine", {}),
        ("controller", "mine", {}),
    ],
)
def test_a_host_names_no_code_and_no_path(part, name, options):
    with pytest.raises(BadInputError, match=r"--allow|--host-option"):
        PERMISSIONS.grant(part, name, options)


def test_an_option_for_nothing_is_refused():
    with pytest.raises(BadInputError, match="Did you mean 'ossl'"):
        make_permissions(options={"osl.runtime": "tensorrt"})
