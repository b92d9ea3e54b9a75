"""Does an optimized model run as fast as its original, in its own runtime at default settings?

    python tests/benchmarks/inference.py model.onnx frozen.pb --output Identity

Each model needs its inputs beside it: model.inputs.npz, or model.onnx.inputs.npz.
"""

import argparse
import os
import statistics
import tempfile
import time
from pathlib import Path

import numpy as np

import vizopt

os.environ.setdefault("TF_CPP_MIN_LOG_LEVEL", "3")


def onnx_runner(path, outputs, feed, threads):
    import onnxruntime

    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = threads
    options.add_session_config_entry("session.force_spinning_stop", "1")  # or idle sessions would take the cores
    session = onnxruntime.InferenceSession(path, options)
    return lambda: session.run(outputs, feed)


def tensorflow_runner(path, outputs, feed, threads):
    import tensorflow as tf

    def tensor(name):
        return name if ":" in name else f"{name}:0"

    with tf.Graph().as_default() as graph:
        tf.import_graph_def(tf.compat.v1.GraphDef.FromString(path.read_bytes()), name="")
    config = tf.compat.v1.ConfigProto(intra_op_parallelism_threads=threads, inter_op_parallelism_threads=threads)
    session = tf.compat.v1.Session(graph=graph, config=config)
    return lambda: session.run(list(map(tensor, outputs)), {tensor(name): feed[name] for name in feed})


def median_times(runners, seconds, clock):
    """The runners take turns, so that a busy machine slows all of them alike."""
    times = [[] for _ in runners]
    for runner in runners * 2:  # the first calls optimize and allocate
        runner()
    order, deadline = np.random.default_rng(0), time.perf_counter() + seconds
    while len(times[0]) < 5 or time.perf_counter() < deadline:
        for index in order.permutation(len(runners)):
            runners[index]()  # meanwhile the threads of the previous runner stop spinning
            start = clock()
            runners[index]()
            times[index].append(clock() - start)
    return [statistics.median(each) for each in times]


def compare(path, args, folder):
    beside = (path.with_suffix(".inputs.npz"), path.with_name(f"{path.name}.inputs.npz"))
    feed = dict(np.load(next(filter(Path.exists, beside), beside[0])))
    is_onnx = path.suffix == ".onnx"
    graph = vizopt.load(path, outputs=None if is_onnx else args.output)
    variants = {"default": {}, "aggressive": {"aggressive": True}}
    variants |= {f"without {names}": {"aggressive": True, "disable": names.split(",")} for names in args.without}
    if args.opset and is_onnx:
        variants[f"opset {args.opset}"] = {"aggressive": True, "opset": args.opset}
    models = {"original": (graph, path)}
    for number, (name, options) in enumerate(variants.items()):
        models[name] = vizopt.optimize(graph, **options).after, folder / f"{number}{path.suffix}"
        models[name][0].save(models[name][1])
    runner = onnx_runner if is_onnx else tensorflow_runner
    threads, clock = (1, time.process_time) if args.busy else (0, time.perf_counter)
    runners = [runner(file, list(graph.outputs), feed, threads) for _, file in models.values()]
    times = median_times(runners, args.seconds, clock)
    print(path.name)
    wanted = runners[0]()
    for (name, (model, file)), seconds, runner in zip(models.items(), times, runners):
        error = max(np.abs(a - b).max() / np.abs(a).max() for a, b in zip(wanted, runner()))
        size = f"{model.ops.total():6,} ops {file.stat().st_size / 1e6:8.2f} MB"
        print(f"  {size} {seconds * 1e3:9.2f} ms {seconds / times[0]:5.2f}x  error {error:.0e}  {name}", flush=True)


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("models", nargs="+", type=Path)
    parser.add_argument("--seconds", type=float, default=5, help="how long to time each model")
    parser.add_argument("--busy", action="store_true", help="on a busy machine: use one thread, and count CPU time")
    parser.add_argument("--output", action="append", help="an output of the TensorFlow models")
    parser.add_argument("--opset", type=int, help="also time the ONNX models at this opset")
    parser.add_argument(
        "--without", action="append", default=[], metavar="RULE,RULE", help="also time with these rules off"
    )
    args = parser.parse_args()
    for path in args.models:
        with tempfile.TemporaryDirectory() as folder:
            compare(path, args, Path(folder))


if __name__ == "__main__":
    main()
