"""The card, the driver and the packages."""

import platform
import subprocess
from contextlib import suppress
from importlib import import_module, metadata
from importlib.util import find_spec

from tools.gpu.child import Problem, how_to_install, note
from tools.gpu.lab import Child, Lab, Outcome, Status

_MODULES = (
    *("click", "cupy", "h5py", "matplotlib", "numpy", "PIL", "scipy", "threadpoolctl", "tqdm"),
    *("hypothesis", "psutil", "pytest", "torch"),
)
_RECORDED = ("cupy", "cuda-", "nvidia-", "triton", "pillow", *_MODULES)


def run(lab: Lab, deadline: float) -> list[Outcome]:
    child = Child(lab, describe, simulated=lab.stand_in)
    child.wait(deadline)
    facts = {key: value for each in child.notes("facts") for key, value in each.items()}
    problems = [how_to_install(*facts["missing"])] if facts.get("missing") else []
    if problem := child.problem():
        problems.append(problem)
        facts["log"] = child.log()
    if problems:
        return [Outcome("machine", Status.FAILED, " ".join(dict.fromkeys(problems)), facts)]
    summary = "{card}, driver {driver}, CuPy {cupy}, Python {python}".format_map(facts)
    return [Outcome("machine", Status.PASSED, summary, facts)]


def lacks_gpu(outcome: Outcome) -> bool:
    """Whether `run` found for certain that CuPy has no GPU."""
    return outcome.details.get("gpus") == 0


def describe() -> None:
    from capsnet import __version__

    installed = {each.name: each.version for each in metadata.distributions() if each.name}
    missing = [name for name in _MODULES if not find_spec(name)]
    software = {
        "capsnet": __version__,
        "python": platform.python_version(),
        "system": platform.platform(),
        "driver": _driver(),
        "packages": {k: v for k, v in sorted(installed.items()) if k.lower().startswith(_RECORDED)},
        "missing": missing,
    }
    note(facts=software)
    if {"cupy", "numpy"} & set(missing):
        note(facts={"gpus": 0})
    else:
        _describe_card()


def _describe_card() -> None:
    from capsnet._devices import probe_gpus

    count, reason = probe_gpus()
    note(facts={"gpus": count})
    if reason:
        raise Problem(
            f"{reason}. See that `nvidia-smi` lists a GPU, that CUDA_VISIBLE_DEVICES does not hide "
            "it, and that CuPy's build suits the driver. --stand-in rehearses without a GPU."
        )
    cupy = import_module("cupy")
    properties = cupy.cuda.runtime.getDeviceProperties(0)
    card = {
        "card": properties["name"].decode(),
        **{key: properties.get(key) for key in ("major", "minor", "multiProcessorCount")},
        "free_and_total_bytes": cupy.cuda.Device().mem_info,
        "cupy": cupy.__version__,
    }
    note(facts=card)
    ones = cupy.ones((2, 2), "float32")
    if float((ones @ ones).sum()) != 8:  # needs NVRTC, the CUDA headers and cuBLAS
        raise Problem("CuPy multiplies two matrices wrongly.")


def _driver() -> str:
    command = ["nvidia-smi", "--query-gpu=driver_version", "--format=csv,noheader"]
    with suppress(OSError, subprocess.SubprocessError, IndexError):
        return subprocess.check_output(command, text=True, timeout=10).split()[0]
    return "unknown"
