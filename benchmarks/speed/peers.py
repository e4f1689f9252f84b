"""Other projects that we compare or test with, each in an environment of its own under .peers/."""

import subprocess
import sys
import venv
from pathlib import Path

from benchmarks.speed.measuring import ROOT, Server, bare_environment

REQUIREMENTS = {
    "curator": ["bespokelabs-curator==0.1.31"],
    "inspect": ["inspect-ai==0.3.298", "openai"],
}


def peer_python(name: str) -> Path:
    """Install the peer, unless that is done."""
    folder, wanted = ROOT / ".peers" / name, " ".join(REQUIREMENTS[name])
    python, stamp = folder / "bin" / "python", folder / "installed.txt"
    if not stamp.exists() or stamp.read_text() != wanted:
        print(f"Installing {wanted} in {folder}", file=sys.stderr)
        venv.create(folder, with_pip=True, clear=True)
        subprocess.run([python, "-m", "pip", "install", "-q", *REQUIREMENTS[name]], check=True)
        stamp.write_text(wanted)
    return python


def peer_environment(home: Path, server: Server) -> dict[str, str]:
    return bare_environment(home) | {
        "TELEMETRY_ENABLED": "false",
        "CURATOR_VIEWER": "false",
        "LITELLM_LOCAL_MODEL_COST_MAP": "True",
        "HF_HUB_OFFLINE": "1",
        "HF_HUB_DISABLE_TELEMETRY": "1",
        # A download that no switch turned off ends at the loopback server, which is no proxy.
        "HTTPS_PROXY": server.url,
    }
