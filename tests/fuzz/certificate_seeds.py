"""Usage: certificate_seeds.py FOLDER"""

import ssl
import sys
import tempfile
from pathlib import Path

from certificates import Authority

CONSTRAINTS = (
    "critical,permitted;DNS:example.org,permitted;IP:10.0.0.0/255.0.0.0,permitted;dirName:fleet,excluded;DNS:.lab.example.org",
    "critical,excluded;IP:fd00::/ffff::,permitted;URI:.example.org",
    "excluded;dirName:fleet,permitted;email:example.org",
)
NAMES = "subjectAltName=DNS:*.example.org,IP:10.1.2.3,dirName:fleet,IP:fc00::1,URI:https://a.example.org"

with tempfile.TemporaryDirectory() as folder:
    for number, constraints in enumerate(CONSTRAINTS):
        made = Authority(folder, "Seed", None, f"nameConstraints={constraints}", NAMES, organisation="Fleet")
        (Path(sys.argv[1]) / f"authority-{number}").write_bytes(ssl.PEM_cert_to_DER_cert(made.cert.read_text()))
