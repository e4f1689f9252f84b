"""Asking, fine-tuning, resuming and the router, each beside its peer.

    python -m benchmarks.gpu [asking] [finetune] [router]

With a GPU the models have their published shapes, and times are on the wall clock. Without one they
are small, and times are one thread's CPU time.
"""

import argparse
from pathlib import Path
from tempfile import TemporaryDirectory

import torch

from benchmarks.gpu import asking, training
from benchmarks.gpu.models import GPU, release

PARTS = {"asking": asking.run, "finetune": training.finetune, "router": training.router}


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", default=list(PARTS))
    parts = [PARTS[name] for name in parser.parse_args().parts]
    if not GPU:
        torch.set_num_threads(1)
    print(torch.cuda.get_device_name() if GPU else "No GPU: small models, by CPU time.")
    for part in parts:
        with TemporaryDirectory() as work:
            part(Path(work))
        release()


if __name__ == "__main__":
    main()
