"""Installs the tools that perfsweep is measured against, each set in an environment of its own."""

import subprocess
import sys
from pathlib import Path

import platformdirs

UV = Path(__file__).parents[1] / ".tools/bin/uv"


def python_with(*requirements: str) -> Path:
    folder = platformdirs.user_cache_path("perfsweep") / "peers" / "+".join(requirements).replace("==", "-")
    python = folder / "bin/python"
    subprocess.run([UV, "venv", "--quiet", "--allow-existing", "--python", sys.executable, folder], check=True)
    subprocess.run(
        [UV, "pip", "install", "--quiet", "--system-certs", "--compile-bytecode", "--python", python, *requirements],
        check=True,
    )
    return python
