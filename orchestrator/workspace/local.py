"""A folder on this machine's own disk, for a workspace that is in a bucket or on a file server."""

import hashlib
import os
import tempfile
from pathlib import Path

import psutil
from platformdirs import user_cache_path

from orchestrator.storage import Location
from workloads.errors import InputError

_OVER_A_NETWORK = {
    *("afs", "beegfs", "ceph", "cifs", "gpfs", "lustre", "nfs", "nfs4", "panfs", "smb3", "smbfs"),
    *("wekafs", "fuse.ceph-fuse", "fuse.gcsfuse", "fuse.glusterfs", "fuse.s3fs", "fuse.sshfs"),
}


def is_on_a_local_disk(path: Path) -> bool:
    kinds = {Path(each.mountpoint): each.fstype for each in psutil.disk_partitions(all=True)}
    path = path.resolve()
    kind = next((kinds[folder] for folder in (path, *path.parents) if folder in kinds), None)
    return kind not in _OVER_A_NETWORK


def folder_apart(root: Location) -> Path:
    """In the user's cache; or, on clusters whose homes are shared too, with the temporary files."""
    ours = user_cache_path("xstance")
    if not is_on_a_local_disk(ours):
        ours = Path(tempfile.gettempdir(), f"xstance-{os.getuid()}")
        ours.mkdir(mode=0o700, exist_ok=True)
        if ours.lstat().st_uid != os.getuid():
            raise InputError(f"{ours} belongs to another user; set TMPDIR to a folder of your own")
    folder = ours / "workspaces" / hashlib.sha256(root.address.encode()).hexdigest()[:16]
    folder.mkdir(parents=True, exist_ok=True)
    return folder
