"""Rewrites the absolute paths that conda compiles into programs and libraries.

Left alone, they would name the builder's environment, which may be under /var/tmp or a home folder.
On another machine anyone could create that folder, and so supply OpenSSL's configuration, its
trusted certificates or a Kerberos plug-in.
"""

import re

from devtools.package import PackagingError

# Only root can create this, and by convention never does.
NOWHERE = b"/nonexistent/"

# What the host keeps up to date. OpenSSL consults both its file and its folder, so one is Red Hat's
# and the other everyone else's; libpq's sslrootcert=system relies on them.
ON_THE_HOST = {
    b"/ssl/cert.pem": b"/etc/pki/ca-trust/extracted/pem/tls-ca-bundle.pem",
    b"/ssl/certs": b"/etc/ssl/certs",
    b"/ssl/cacert.pem": b"/etc/ssl/certs/ca-certificates.crt",
    b"/share/zoneinfo": b"/usr/share/zoneinfo",
    b"/share/terminfo": b"/etc/terminfo:/lib/terminfo:/usr/share/terminfo",
}

# Postgres finds the others from where it runs, by comparing each with the first. The compiler took
# the first one's length for a constant, so that works only once they have their built length again.
POSTGRES_FOLDERS = (b"/bin", b"/lib", b"/share", b"/etc", b"/share/locale")

# conda's ncurses looks for a terminal in 78/xterm, and Linux hosts keep it in x/xterm.
TERMINFO_ENTRY = (b"\0%s/./%02x/%s\0", b"\0%s/./%c/%s\0\0\0")

# Packages are built in a folder of this length; installing one pads each path with zeros.
CONDA_PLACEHOLDER_BYTES = 255


def rewrite(binary: bytes, prefix: bytes) -> bytes:
    """The same bytes at the same offsets, but for the paths under `prefix`."""
    if len(prefix) < len(NOWHERE):
        raise PackagingError(f"{prefix!r} is too short a path; choose another PENSTOCK_DEV_CACHE")
    if prefix not in binary:
        return binary
    if prefix + b"/share/terminfo" in binary:
        binary = binary.replace(*TERMINFO_ENTRY)
    for suffix, on_host in ON_THE_HOST.items():
        binary = _replace_string(binary, prefix, suffix, on_host)
    for suffix in POSTGRES_FOLDERS:
        nowhere = NOWHERE.ljust(CONDA_PLACEHOLDER_BYTES, b"_")
        binary = _replace_string(binary, prefix, suffix, nowhere + suffix)
    return binary.replace(prefix, NOWHERE.ljust(len(prefix), b"_"))


def _replace_string(binary: bytes, prefix: bytes, suffix: bytes, new: bytes) -> bytes:
    def replace(found: re.Match[bytes]) -> bytes:
        if len(new) >= len(found[0]):
            raise PackagingError(f"no room for {new!r} in place of {prefix + suffix!r}")
        return new.ljust(len(found[0]), b"\0")

    zeros = max(CONDA_PLACEHOLDER_BYTES - len(prefix), 0) + 1
    return re.sub(re.escape(prefix + suffix) + rb"\x00{1,%d}" % zeros, replace, binary)
