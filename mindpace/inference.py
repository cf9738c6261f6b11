"""ONNX Runtime sessions, set up to take turns on the same few cores."""

from pathlib import Path

import onnxruntime as ort


def open_session(path: Path, threads: int) -> ort.InferenceSession:
    options = ort.SessionOptions()
    options.intra_op_num_threads = threads
    options.log_severity_level = 3
    # A pool that kept spinning after its run would hold the cores that the next model needs.
    options.add_session_config_entry("session.force_spinning_stop", "1")
    # Input lengths hardly ever repeat, and a memory plan would be kept for each.
    options.enable_mem_pattern = False
    return ort.InferenceSession(path, options, providers=["CPUExecutionProvider"])
