import os
from pathlib import Path

BUILD = Path(os.environ.get("FMHA_BUILD_DIR", Path(__file__).resolve().parents[2] / "build"))
