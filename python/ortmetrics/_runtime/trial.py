"""A script that runs small models on one provider, for the probe. It may crash.

Arguments: the op library, the provider, the device's number, and the models' files. It prints the
position of each model before it runs it. It imports nothing of ours, so that it starts quickly.
"""

import contextlib
import io
import sys

import numpy as np
import onnxruntime as ort


def main(library: str, provider: str, index: str, *models: str) -> None:
    with contextlib.redirect_stdout(io.StringIO()):
        getattr(ort, "preload_dlls", lambda: None)()
    options = ort.SessionOptions()
    options.register_custom_ops_library(library)
    options.intra_op_num_threads = 1
    if provider != "CPUExecutionProvider":
        options.add_session_config_entry("session.disable_cpu_ep_fallback", "1")
    for position, model in enumerate(models):
        print(position, flush=True)
        try:
            providers = [(provider, {"device_id": index})]
            session = ort.InferenceSession(model, options, providers, enable_fallback=0)
            session.disable_fallback()
            session.run(None, {x.name: np.ones(x.shape, np.float32) for x in session.get_inputs()})
        except Exception as error:  # ONNX Runtime's exceptions share no base
            sys.exit("\n" + " ".join(str(error).split()))


if __name__ == "__main__":
    main(*sys.argv[1:])
