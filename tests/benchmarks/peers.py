"""Load + optimize + save with vizopt and with each peer that is installed: ops left, seconds, and memory added.

    python tests/benchmarks/peers.py MODEL... --output Identity

Each measurement is the best of three fresh processes, after a tiny model has paid for the imports. `--output` is
for the TensorFlow models. Memory is the process's size, sampled every 5 ms.
"""

import argparse
import importlib
import json
import os
import subprocess
import sys
import time
from importlib.util import find_spec
from pathlib import Path
from tempfile import TemporaryDirectory
from threading import Event, Thread

import psutil

import vizopt

os.environ.setdefault("TF_CPP_MIN_LOG_LEVEL", "3")
module = importlib.import_module


def with_vizopt(source, target, outputs):
    vizopt.optimize(vizopt.load(source, outputs=outputs), aggressive=True).after.save(target)


def with_onnx_tool(optimize):
    return lambda source, target, _: target.write_bytes(optimize(module("onnx").load(source)).SerializeToString())


def with_onnxruntime(source, target, _):
    """The basic level is the only one whose result other runtimes can load."""
    runtime = module("onnxruntime")
    options = runtime.SessionOptions()
    options.graph_optimization_level = runtime.GraphOptimizationLevel.ORT_ENABLE_BASIC
    options.optimized_model_filepath, options.log_severity_level = str(target), 4
    runtime.InferenceSession(str(source), options)


def with_grappler(source, target, outputs):
    """Without the optimizers that write private or device-specific ops."""
    v1 = module("tensorflow").compat.v1
    config, meta = v1.ConfigProto(), v1.MetaGraphDef()
    options = config.graph_options.rewrite_options
    options.remapping = options.layout_optimizer = options.implementation_selector = options.OFF
    options.memory_optimization, options.disable_tfg_optimizer, options.min_graph_nodes = options.NO_MEM_OPT, True, -1
    meta.graph_def.ParseFromString(source.read_bytes())
    meta.collection_def["train_op"].node_list.value.extend(outputs)
    optimized = module("tensorflow.python.grappler.tf_optimizer").OptimizeGraph(config, meta)
    target.write_bytes(optimized.SerializeToString())


OPTIMIZERS = {
    "vizopt": with_vizopt,
    "onnxslim": with_onnx_tool(lambda model: module("onnxslim").slim(model)),
    "onnxsim": with_onnx_tool(lambda model: module("onnxsim").simplify(model)[0]),
    "onnxscript": with_onnx_tool(lambda model: module("onnxscript.optimizer").optimize(model)),
    "onnxruntime": with_onnxruntime,
    "tensorflow": with_grappler,
}


def measure_here(name, source, output):
    outputs = [output] if source.suffix == ".pb" else None
    with TemporaryDirectory() as folder:
        tiny, target = (Path(folder, stem + source.suffix) for stem in ("tiny", "out"))
        vizopt.build(**{output: vizopt.placeholder("x", [2]) * 1}).save(tiny)
        OPTIMIZERS[name](tiny, target, outputs)
        process, done = psutil.Process(), Event()
        samples = [process.memory_info().rss]

        def sample():
            while not done.wait(0.005):
                samples.append(process.memory_info().rss)

        Thread(target=sample, daemon=True).start()
        start = time.perf_counter()
        OPTIMIZERS[name](source, target, outputs)
        seconds = time.perf_counter() - start
        done.set()
        return {"seconds": seconds, "mb": (max(samples) - samples[0]) / 1e6, "ops": vizopt.load(target).ops.total()}


def compare(source, output, runs=3):
    """Prints one row for each optimizer."""
    for name in OPTIMIZERS:
        if find_spec(name) and (name == "vizopt" or (name == "tensorflow") == (source.suffix == ".pb")):
            command = [sys.executable, __file__, "--here", name, "--output", output, source]
            outputs = [subprocess.check_output(command, stderr=subprocess.DEVNULL) for _ in range(runs)]
            best = min((json.loads(output.splitlines()[-1]) for output in outputs), key=lambda row: row["seconds"])
            label = "Grappler" if name == "tensorflow" else name
            print(
                f"{source.name:28}{label:12}{best['ops']:7} ops{best['seconds']:8.2f} s{best['mb']:6.0f} MB", flush=True
            )


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("models", nargs="+", type=Path)
    parser.add_argument("--output", default="Identity")
    parser.add_argument("--here", choices=OPTIMIZERS, help="measure just this one, in this process")
    args = parser.parse_args()
    for path in args.models:
        if args.here:
            print("\n" + json.dumps(measure_here(args.here, path, args.output)))
        else:
            compare(path, args.output)
