import stat

from dpcnn.files import replacing


def test_the_draft_of_a_private_file_is_private(tmp_path):
    target = tmp_path / "answers.csv"
    target.touch()
    target.chmod(0o640)
    with replacing(target) as draft:
        draft.write_text("secret")
        assert stat.S_IMODE(draft.stat().st_mode) == 0o600
    assert (target.read_text(), stat.S_IMODE(target.stat().st_mode)) == ("secret", 0o640)
