"""A failed verification survives copies of the library and repeated attempts."""

import shutil

import pytest

from skillwinnow import RefusedError, apply
from skillwinnow.changes import load_verdict, save_verdict


def test_failure_applies_to_copy_of_library(skills, plan, tmp_path):
    save_verdict(plan(("noisy", "remove")), "fail")
    copy = shutil.copytree(skills, tmp_path / "copy", symlinks=True)
    with pytest.raises(RefusedError, match="failed verification"):
        apply(plan(("noisy", "remove"), library=copy), library=copy)


def test_failure_does_not_apply_to_different_library(skills, plan, write_skill):
    save_verdict(plan(("noisy", "remove")), "fail")
    other_root = write_skill("noisy", "Another job.", root="other").parent
    assert load_verdict(plan(("noisy", "remove"), library=other_root)) is None


def test_pass_replaces_failure_only_with_new_setup(skills, plan):
    removal = plan(("noisy", "remove"))
    save_verdict(removal, "fail", setup_digest="first")
    save_verdict(removal, "fail", setup_digest="second")
    for setup_digest in ("first", "second", ""):
        assert save_verdict(removal, "pass", setup_digest=setup_digest).verdict == "fail"
    assert save_verdict(removal, "pass", setup_digest="third").verdict == "pass"
    assert "failed earlier" in apply(removal).notes[-1]
