"""An answer whose order has every field."""

import sys
from pathlib import Path

ORDER = b"\x08\x07\x10\xe8\x07\x18\xf3\x03\x22\x05nginx\x2a\x03a,b\x30\x01"
(Path(sys.argv[1]) / "whole").write_bytes(bytes([0x22, len(ORDER)]) + ORDER)
