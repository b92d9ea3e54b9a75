"""Does a job for each seed in a child process, and goes on when a runtime crashes or hangs."""

import gc
import multiprocessing
import os
import resource
import traceback
import zlib

from fuzzing import running

PATIENCE = 30
"""Seconds for one run of one model, or for optimizing it."""
MEMORY = 6 << 30


def supervised(job, seeds, patience=PATIENCE):
    """Yields each seed with `job(seed, run)`, or with a string if it died outside the runtime.

    A run that kills the child is remembered, and its seed starts again. That run then counts as refused by the runtime,
    so the job can still tell a crash of the original from one of the result, and find the step that caused it.
    The children are forked, which saves importing TensorFlow again, so this process must not have run a model.
    """
    seeds, done, fatal = list(seeds), 0, {}
    context = multiprocessing.get_context("fork")
    while done < len(seeds):
        reader, writer = context.Pipe(duplex=False)
        child = context.Process(target=_work, args=(job, seeds[done:], fatal, reader, writer))
        child.start()
        writer.close()
        current, death = None, "The process hung."
        try:
            while done < len(seeds) and reader.poll(patience):
                kind, content = reader.recv()
                if kind == "running":
                    current = content
                else:
                    yield seeds[done], content
                    done += 1
        except EOFError:
            child.join()
            death = f"The process died with status {child.exitcode}."
        finally:
            child.kill()
            child.join()
            reader.close()
        if current is not None:
            fatal[current] = death
        elif done < len(seeds):
            yield seeds[done], death
            done += 1


def _work(job, seeds, fatal, reader, writer):
    reader.close()  # so that writing fails, and this child ends, once the parent is gone
    resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
    resource.setrlimit(resource.RLIMIT_DATA, (MEMORY, MEMORY))
    gc.freeze()  # or each full collection walks all of TensorFlow
    gc.set_threshold(20_000)
    os.dup2(os.open(os.devnull, os.O_WRONLY), 2)  # runtimes log what they also raise

    def run(framework, data, setting, outputs, feeds):
        key = seed, zlib.crc32(data), setting
        if key in fatal:
            return [fatal[key]] * len(feeds)
        writer.send(("running", key))
        results = running.run(framework, data, setting, outputs, feeds)
        writer.send(("running", None))
        return results

    for seed in seeds:
        try:
            result = job(seed, run)
        except Exception:
            result = traceback.format_exc(limit=-3)
        writer.send(("done", result))
