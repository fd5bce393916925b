"""A network namespace with nothing but loopback, so that no peer can reach or serve the outside."""

import fcntl
import os
import pwd
import socket
import struct
import subprocess

from devtools.penstock import ROOT

SIOCGIFFLAGS, SIOCSIFFLAGS, IFF_UP = 0x8913, 0x8914, 1
INTERFACE_REQUEST = struct.Struct("16sH22x")


def _unshare() -> list[str]:
    # A user namespace makes this possible without root. Postgres refuses root's id even there.
    user = pwd.getpwnam("nobody").pw_uid if os.geteuid() == 0 else os.geteuid()
    return ["unshare", "--net", f"--map-user={user}", "--keep-caps"]


def require_namespace() -> None:
    try:
        probe = subprocess.run([*_unshare(), "true"], capture_output=True, text=True)
        if probe.returncode == 0:
            return
        cause = probe.stderr.strip()
    except FileNotFoundError:
        cause = "unshare is not on PATH"
    raise SystemExit(
        f"bench: the peers run only in a network namespace, and none could be made: {cause}\n"
        "Use a machine with util-linux 2.35 or later that allows user namespaces."
    )


def run(*command: object) -> None:
    """Runs a command in a new namespace, and lets it clean up if this program is stopped."""
    with subprocess.Popen([*_unshare(), *map(str, command)], cwd=ROOT) as child:
        try:
            status = child.wait()
        finally:
            child.terminate()
            child.wait()
    if status != 0:
        raise SystemExit(f"bench: the peers' suite ended with status {status}")


def bring_up_loopback() -> None:
    """Refuses to go on outside a new namespace, where every interface starts down."""
    with socket.socket() as control:
        for _, name in socket.if_nameindex():
            reply = fcntl.ioctl(control, SIOCGIFFLAGS, INTERFACE_REQUEST.pack(name.encode(), 0))
            if INTERFACE_REQUEST.unpack(reply)[1] & IFF_UP:
                raise SystemExit("bench: this is not a new network namespace; use `bench peers`")
        fcntl.ioctl(control, SIOCSIFFLAGS, INTERFACE_REQUEST.pack(b"lo", IFF_UP))
