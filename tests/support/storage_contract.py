"""What every kind of storage must do. A subclass supplies `root`, an empty folder."""

import time
from concurrent.futures import ThreadPoolExecutor

import pytest

from orchestrator.storage import locate


class StorageContract:
    def test_a_file_is_absent_then_whole_then_absent(self, root):
        file = root / "a/é 100%+.json"
        assert (file.exists(), file.size(), file.read_json()) == (False, None, None)
        with pytest.raises(FileNotFoundError):
            file.read_bytes()
        file.write_json({"λ": 1})
        assert locate(file.address).read_json() == {"λ": 1}
        assert file.size() == len(file.read_bytes())
        file.write_bytes(b'{"cut')
        assert file.read_json() is None
        for _ in range(2):
            file.remove_file()
        assert not file.exists()

    def test_a_folder_lists_its_own_files_and_not_its_neighbours(self, root):
        for name in ("a/x", "a/b/y.gz", "ab/z"):
            (root / name).write_bytes(name.encode())
        for folder in (root / "a", root.listed() / "a"):
            assert folder.names() == ["b", "x"]
            assert folder.files() == {"b/y.gz": 8, "x": 3}
            assert (folder / "b/y.gz").read_bytes() == b"a/b/y.gz"
            assert (folder.exists(), (folder / "c").exists()) == (True, False)
            assert ((folder / "c").names(), (folder / "c").files()) == ([], {})
        (root / "a").move_folder(root / "moved")
        for _ in range(2):
            (root / "ab").remove_folder()
        assert root.files() == {"moved/b/y.gz": 8, "moved/x": 3}
        assert not (root / "ab").exists()

    def test_a_write_that_fails_leaves_the_old_file(self, root):
        def write_half():
            with (root / "file").writing() as path:
                path.write_text("ne")
                raise OSError("disk full")

        (root / "file").write_bytes(b"old")
        with pytest.raises(OSError, match="disk full"):
            write_half()
        assert root.files() == {"file": 3}

    def test_a_large_file_comes_back_the_same(self, root):
        content = bytes(range(251)) * 100_000  # several parts of an upload
        with (root / "large").writing() as path:
            path.write_bytes(content)
        with (root / "large").reading() as path:
            assert path.read_bytes() == content

    def test_logs_and_folders_are_added_to(self, root):
        for word in ("one", "two"):
            with (root / "log").logging() as path, path.open("a") as log:
                log.write(word)
            with (root / "folder").editing() as path:
                path.mkdir(exist_ok=True)
                (path / word).write_text(str(len(list(path.iterdir()))))
        assert (root / "log").read_bytes() == b"onetwo"
        with (root / "folder").reading() as path:
            assert {each.name: each.read_text() for each in path.iterdir()} == {
                "one": "0",
                "two": "1",
            }

    def test_a_local_copy_is_made_once_and_again_when_the_file_changes(self, root):
        (root / "folder/a").write_bytes(b"first")
        with ThreadPoolExecutor() as pool:
            (copy,) = set(pool.map(lambda _: (root / "folder").local_copy(), range(4)))
        made = (copy / "a").stat().st_ctime_ns
        assert ((root / "folder").local_copy() / "a").stat().st_ctime_ns == made
        (root / "folder/a").write_bytes(b"the second")
        assert ((root / "folder").local_copy() / "a").read_bytes() == b"the second"
        assert (root / "folder/a").local_copy().read_bytes() == b"the second"

    def test_a_lock_has_one_holder_at_a_time(self, root):
        lock, counter = root / "lock", root / "counter"

        def count(_):
            with lock.lock() as confirm:
                assert lock.is_locked()
                number = counter.read_json() or 0
                time.sleep(0.05)
                confirm()
                counter.write_json(number + 1)

        with ThreadPoolExecutor(4) as pool:
            list(pool.map(count, range(12)))
        assert (counter.read_json(), lock.is_locked()) == (12, False)
