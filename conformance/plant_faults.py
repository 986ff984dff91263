"""Check the checks: plant each fault in a copy of the package, and expect the suite to fail."""

import os
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

ROOT = Path(__file__).parents[1]
FAULTS = [
    ("a flipped sign", "reference/designs.py", "[z2, z1, z4, -z3]", "[-z2, -z1, -z4, z3]"),
    ("a flipped sign", "fast/_real.py", "[re, -im]", "[re, im]"),
    ("a lost conjugate", "reference/designs.py", "[conj(z) for z in row]", "[z for z in row]"),
    ("a lost conjugate", "reference/paper.py", "np.vdot(y2, h2)", "np.dot(y2, h2)"),
    ("a lost √P", "reference/paper.py", "np.sqrt(P) * m_hat", "m_hat"),
    ("a lost √P", "fast/receiver.py", " * root_power", ""),
    ("a lost √P", "fast/link.py", "(root_power * boost", "(boost"),
    ("(2) as printed", "reference/channel.py", "(snr_db / 10) / nt", "(snr_db / 10) * nt"),
    ("noise too weak", "fast/_kernels.py", "else np.sqrt(-log)", "else np.sqrt(-log / 2)"),
    ("a transposed gradient", "fast/_gaussian.py", "_mix(A.mT, grad", "_mix(A, grad"),
    ("power over the batch", "fast/symbols.py", "x, dim=-1, keepdim", "x, keepdim"),
    ("a solve in float32", "fast/receiver.py", "to_reals(H).double()", "to_reals(H).float()"),
    ("a cut gradient", "fast/receiver.py", "(gain @ share).mT", "(gain @ share.detach()).mT"),
]


def first_failure(file, right, wrong):
    with tempfile.TemporaryDirectory() as folder:
        package = shutil.copytree(ROOT / "src/stjscc", Path(folder) / "stjscc")
        for layer in ("reference", "fast", "training"):
            shutil.copytree(ROOT / layer, package / layer)
        target = package / file
        source = target.read_text("utf-8")
        assert source.count(right) == 1, f"{file} no longer has {right}"
        target.write_text(source.replace(right, wrong), "utf-8")
        suite = "test_reference.py" if file.startswith("reference") else ""
        command = [sys.executable, "-m", "pytest", "-qx", ROOT / "conformance/physical" / suite]
        environment = os.environ | {"PYTHONPATH": folder}
        report = subprocess.run(command, env=environment, capture_output=True, text=True).stdout
    return next((line.split()[1] for line in report.splitlines() if line[:6] == "FAILED"), None)


if __name__ == "__main__":
    failures = []
    for name, file, right, wrong in FAULTS:
        failures.append(first_failure(file, right, wrong))
        print(f"{name} in {file}: {failures[-1] or 'NOT CAUGHT'}", flush=True)
    sys.exit(not all(failures))
