"""Keep every Python process of a command under test on loopback.

An attempt is written to the file that `NETWORK_GUARD_LOG` names, and refused before it is made.
"""

import os
import sys

LOOPBACK = ("127.", "::1", "::ffff:127.", "localhost")


def guard(event, arguments):
    if event in ("socket.connect", "socket.bind", "socket.sendto"):
        host = arguments[1][0] if isinstance(arguments[1], tuple) else None  # else a Unix socket
    elif event in ("socket.getaddrinfo", "socket.gethostbyname"):
        host = arguments[0]
    else:
        return
    host = host.decode() if isinstance(host, bytes) else host
    if host is not None and not str(host).startswith(LOOPBACK):
        with open(os.environ["NETWORK_GUARD_LOG"], "a") as log:  # noqa: PTH123
            print(event, repr(host), sys.argv[0], file=log)
        raise PermissionError(f"{event} to {host!r} is beyond loopback")


sys.addaudithook(guard)
