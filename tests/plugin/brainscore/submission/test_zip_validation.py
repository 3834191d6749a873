"""Each of the site's rules rejects a zip that violates it."""

import pytest

import striate
from striate.brainscore.submission.zip_validation import validate_zip
from tests.support.environment import needs_opencv

pytestmark = needs_opencv

PLUGIN_DIRECTORY = "cnn2_divnorm_cifar10/models/cnn2_divnorm_cifar10/"


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("__MACOSX/x", b"", "one root directory"),
        (f"{PLUGIN_DIRECTORY}a b.txt", b"", "a space"),
        (f"{PLUGIN_DIRECTORY}metadata.yml", b"", "metadata.yml"),
        (f"{PLUGIN_DIRECTORY}__init__.py", b"model_registry['a-b'] = f", "hyphen"),
        (f"{PLUGIN_DIRECTORY}__init__.py", b"model_registry['alexnet'] = f", "is taken"),
        (f"{PLUGIN_DIRECTORY}__init__.py", b"model_registry['a'] = f(['b'])", "no other ]"),
    ],
)
def test_invalid_member_is_rejected(zip_members, write_members, name, content, message):
    with pytest.raises(striate.StriateError, match=message):
        validate_zip(write_members(zip_members | {name: content}))


@pytest.mark.parametrize(("removed_suffix", "message"), [("/", "an entry for each"), ("test.py", "test.py")])
def test_missing_member_is_rejected(zip_members, write_members, removed_suffix, message):
    members = {name: content for name, content in zip_members.items() if not name.endswith(removed_suffix)}
    with pytest.raises(striate.StriateError, match=message):
        validate_zip(write_members(members))


def test_oversized_zip_is_rejected(zip_members, write_members):
    with pytest.raises(striate.StriateError, match="over 50 MiB"):
        validate_zip(write_members(zip_members | {f"{PLUGIN_DIRECTORY}large": bytes(51 << 20)}))
