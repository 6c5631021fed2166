"""Makes certificates with openssl."""

import ipaddress
import time
from dataclasses import dataclass
from pathlib import Path

from harness import run

KEYS = {
    "p256": ("ec", "-pkeyopt", "ec_paramgen_curve:P-256"),
    "p384": ("ec", "-pkeyopt", "ec_paramgen_curve:P-384"),
    "rsa2048": ("rsa:2048",),
    "rsa4096": ("rsa:4096",),
}
SIGNING = """
[ca]
default_ca = own
[own]
database = {stem}.index
new_certs_dir = {folder}
serial = {stem}.serial
default_md = sha256
policy = any
copy_extensions = copy
[any]
organizationName = optional
commonName = supplied
[fleet]
organizationName = Fleet
[req]
distinguished_name = any
"""


@dataclass
class Identity:
    cert: Path  # with the intermediates after it
    key: Path

    @property
    def flags(self):
        return "--cert", self.cert, "--key", self.key


def alternative_name(name):
    if name.startswith(("DNS:", "URI:")):
        return name
    try:
        return f"IP:{ipaddress.ip_address(name)}"
    except ValueError:
        return f"DNS:{name}"


def make(folder, common_name, issuer, *extensions, key="p256", days=(-1, 30), organisation=None):
    """`days` is when it is valid, counted from now. Without an issuer it signs itself."""
    stem = Path(folder) / f"certificate{len(list(Path(folder).glob('certificate*.key')))}"
    made = Identity(stem.with_suffix(".pem"), stem.with_suffix(".key"))
    stem.with_suffix(".index").touch()
    stem.with_suffix(".conf").write_text(SIGNING.format(stem=stem, folder=folder))
    run("openssl", "req", "-config", f"{stem}.conf", "-new", "-newkey", *KEYS[key], "-nodes", "-keyout", made.key,
        "-subj", f"/O={organisation}" * bool(organisation) + f"/CN={common_name}",
        *(word for extension in extensions for word in ("-addext", extension)), "-out", f"{stem}.csr")
    start, end = (time.strftime("%Y%m%d%H%M%SZ", time.gmtime(time.time() + 86400 * day)) for day in days)
    signer = ("-cert", issuer.cert, "-keyfile", issuer.key) if issuer else ("-selfsign", "-keyfile", made.key)
    run("openssl", "ca", "-config", f"{stem}.conf", "-batch", "-notext", "-rand_serial", *signer, "-startdate", start,
        "-enddate", end, "-in", f"{stem}.csr", "-out", made.cert)
    return made


class Authority:
    """A root, or with a parent an intermediate."""

    def __init__(self, folder, name="Test root", parent=None, *extensions, **options):
        self.folder = folder
        self.own = make(folder, name, parent and parent.own, "basicConstraints=critical,CA:TRUE", *extensions, **options)
        self.cert = self.own.cert
        self.chain = self.cert.read_text() + parent.chain if parent else ""

    def issue(self, *names, common_name=None, **options):
        """For a server or a client. Unless it is given, the common name is the first of the names and addresses."""
        extension = "subjectAltName=" + ",".join(map(alternative_name, names))
        issued = make(self.folder, common_name or names[0], self.own, extension, **options)
        issued.cert.write_text(issued.cert.read_text() + self.chain)
        return issued
