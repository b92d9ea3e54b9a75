"""ATen's spellings mean what the kinds do, and every rule's examples hold in this dialect."""

import contextlib

import fuzz_pytorch
import pytest
import runtimes
from fuzzing.cases import Skip
from graphtools import feed
from torch_programs import jittered, module_of, torch

import vizopt
from vizopt import VizoptError, ops
from vizopt.builder.building import translate
from vizopt.engine.rule import PRUNE
from vizopt.formats.pytorch import PYTORCH
from vizopt.formats.pytorch.runtime.process import run as eagerly
from vizopt.rules.passes import PASSES
from vizopt.runs.examples import graph_of, near_misses, run_alone

nn, F = torch.nn, torch.nn.functional

FIRES, IDLE, UNWRITABLE = "the rule fires", "the rule does not fire", "the example cannot be written"
EXCEPTIONS = [
    (UNWRITABLE, "Subgraphs and functions are not translated.", "take_known_branch-0 inline_call-0"),
    (UNWRITABLE, "The dialect has no NoOp, sequences, NonZero or Bitcast.",
        "bypass_ordering_node-0 split_without_sequence-0 pick_from_sequence-0 concat_without_sequence-0 "
        "fold_constants-4 remove_noop_cast-1 merge_bitcasts-0"),
    (UNWRITABLE, "The dialect has no quantized ops.",
        "cancel_requantization-0 transpose_quantized_weights-0 sink_transpose-6 sink_transpose_past_quantization-0"),
    (UNWRITABLE, "It takes no computed tensor as a bound, no product over several axes, and no HWIO filters in groups.",
        "fold_range_bounds-0 count_elements-0 use_depthwise_conv-0"),
    (IDLE, "PyTorch has no control edges.", "drop_needless_control_edges-0 drop_implied_control_edges-0"),
    (IDLE, "The op is written as an alias, which another rule has to make a Forward first.",
        "remove_forward-0 absorb_output_forward-0 name_output_directly-0 remove_real_conjugate-0 "
        "remove_lone_aggregate-0"),
    (IDLE, "ATen spells the op that the rule looks for with other ops.",
        "remove_noop_slice-2 resolve_cast_like-0 remove_zero_terms-0 count_repeated_terms-0 "
        "fold_transpose_after_gemm-0"),
    (IDLE, "ATen lacks the op that the rule makes.",
        "merge_slices-0 merge_sums-0 fuse_squared_difference-0 fuse_rotary_embedding-0 fuse_rotary_embedding-1"),
    (IDLE, "ATen's attention takes no cache, and does not cut its operands into heads.",
        "absorb_cache-0 absorb_heads-0 hoist_nan_guard-0 fold_attention_scale-0"),
    (IDLE, "ATen's linear takes a whole batch and a bias.", "flatten_tokens-0"),
    (IDLE, "The example computes its sizes as tensors, and a size of Python's cannot stand for one.",
        "reuse_sizes-1 measure_inputs-1 gather_sizes-0 gather_sizes-1"),
]  # fmt: skip
"""The examples that do not fire once they are translated, each as its rule's name and its number."""
EXCEPTED = {name: (what, why) for what, why, names in EXCEPTIONS for name in names.split()}
EXAMPLES = {
    f"{rule.name}-{number}": (rule, example)
    for each in PASSES
    for rule in each.rules
    for number, example in enumerate(rule.examples)
    if rule is not PRUNE and example.declines is None
}


def test_each_exception_names_an_example():
    assert EXCEPTED.keys() <= EXAMPLES.keys()


@pytest.mark.parametrize("name", EXAMPLES)
def test_an_example_holds_in_eager_pytorch(name):
    rule, example = EXAMPLES[name]
    built, (expected, reason) = graph_of(example), EXCEPTED.get(name, (FIRES, "No exception is declared."))
    if expected == UNWRITABLE:
        with pytest.raises(VizoptError, match="has no op for"):
            translate(built, PYTORCH.dialect())
        return
    run, inputs = run_alone(rule, translate(built, PYTORCH.dialect())), feed(built)
    assert run.error is None
    assert (FIRES if run.steps else IDLE) == expected, (reason, near_misses(rule, run.before))
    for graph in (run.before, run.after):
        runtimes.assert_same(built.evaluate(inputs).values(), *eagerly(False, graph, [inputs]))


READ = """
    x.t(); x.transpose(-1, 0); x[None].squeeze(); x[None].squeeze((0, 1)); x.expand(2, -1, -1); x.repeat(2, 1); x[-1]
    x[:, 1::2]; x[:, -3:-1]; x.split(3, 1)[1]; x.unbind(1)[2]; x.flip(0); x.triu(1); x.tril()
    F.pad(x, (1, -1, 2, 0), value=3)
    x[:, i]; x.index_select(1, i.abs()); x.gather(0, i.abs()[None]); F.embedding(i.abs(), x); 2 - x; x % 1.5; x.fmod(-2)
    x ** 3; x.clamp_min(0.2); F.hardtanh(x, -0.3, 0.4); F.elu(x, 2); F.softplus(x); F.hardsigmoid(x); F.hardswish(x)
    F.mish(x); F.gelu(x, approximate='tanh'); F.leaky_relu(x); x.masked_fill(x > 0, -1); torch.where(x < 0, 1.5, x)
    i // 2; i.div(2, rounding_mode='trunc'); ~i; ~(x > 0) ^ (x < 1); x.sum(); x.mean((0, 1)); x.amin(0); x.max()
    x.prod(1); x.logsumexp(1); (x > 0).any(1); x.argmin(1, keepdim=True); x.cumsum(0); x.log_softmax(0)
    x.new_full((2,), 7); torch.ones_like(x); x.new_zeros(3) + torch.arange(1, 7, 2).float(); torch.mm(x, x.T)
    torch.addmm(x[:, :3], x, x.T, beta=0.5, alpha=2); torch.einsum('ij,kj', x, x); F.layer_norm(x, (3, 4), x, x)
    F.rms_norm(x, (4,), x[0], 0.1); F.max_pool1d(x[None], 2, 1, 1); F.avg_pool2d(image, 3, 2, 1)
    F.avg_pool2d(image, 2, 1, 1, count_include_pad=False); F.adaptive_avg_pool2d(image, 1); F.pixel_shuffle(image, 2)
    F.max_pool2d(image, 2, dilation=2); self.conv(image); self.up(image); self.norm(image)
"""


@pytest.mark.parametrize("line", [line.strip() for row in READ.splitlines() for line in row.split(";") if line.strip()])
def test_an_op_is_read_as_a_kind_that_computes_the_same(line):
    torch.manual_seed(0)
    layers = {"conv": nn.Conv2d(4, 2, (3, 2), 2, (1, 0), groups=2), "up": nn.ConvTranspose2d(4, 2, 3, 2, 1, 1)}
    module = jittered(module_of(eval(f"lambda self, x, i, image: {line}"), norm=nn.BatchNorm2d(4), **layers))
    inputs = {"x": torch.randn(3, 4), "i": torch.tensor([2, -1, 0]), "image": torch.randn(2, 4, 5, 6)}
    graph = vizopt.load(module, example_inputs=inputs)
    assert [node.op for node in graph if node.kind is ops.Opaque] == []
    with torch.no_grad():
        runtimes.assert_same([module(**inputs)], graph.evaluate(inputs).values())


def test_an_op_without_a_kind_keeps_its_shape_and_is_evaluated_by_torch():
    module, x = module_of(lambda self, x: F.silu(x).var(0) + F.silu(x).var(0)), torch.rand(3, 4)
    graph = vizopt.optimize(vizopt.load(module, example_inputs=x)).after
    assert graph["silu"].kind is ops.Opaque and str(graph["var"].types[0]) == "f32[4]" and graph.ops["silu"] == 1
    runtimes.assert_same([module(x)], graph.evaluate(x=x).values())


@pytest.mark.parametrize(("source", "count"), [("graphs", 400), ("modules", 25)])
def test_random_programs_agree_with_eager(source, count):
    fired = set()
    for seed in range(count):
        with contextlib.suppress(Skip):
            fired |= fuzz_pytorch.SOURCES[source](seed)
    assert len(fired) > 10
