"""Attention that is spelled out becomes PyTorch's own op, and that op loses the copies of its grouped heads."""

from torch_programs import module_of, optimized, torch

CALLS = (torch.randn(2, 5, 16),), (torch.randn(2, 9, 16),)
LENGTH = ({1: torch.export.Dim("length", max=31)},)


def only_attention(run):
    (node,) = (node for node in run.after if node.op == "scaled_dot_product_attention")
    return node


def test_a_sliced_triangle_becomes_the_causal_flag():
    def forward(self, x):
        batch, length, width = x.shape
        q, k, v = (part.view(batch, length, 4, 4).transpose(1, 2) for part in self.qkv(x).split(16, 2))
        scores = (q @ k.transpose(-2, -1) / 2).masked_fill(self.seen[:, :, :length, :length] == 0, -torch.inf)
        return (scores.softmax(-1) @ v).transpose(1, 2).reshape(batch, length, width)

    module = module_of(forward, qkv=torch.nn.Linear(16, 48), seen=torch.ones(1, 1, 32, 32).tril())
    run = optimized(module, *CALLS, dynamic_shapes=LENGTH, rtol=1e-4, atol=1e-5)
    assert only_attention(run).attrs["is_causal"] and not run.after.ops["softmax"]


def test_grouped_heads_are_not_copied():
    def forward(self, x):
        q = x.unflatten(2, (4, 4)).transpose(1, 2)
        kv = self.kv(x).unflatten(2, (2, 4)).transpose(1, 2)
        copies = kv[:, :, None].expand(2, 2, 2, x.shape[1], 4).reshape(2, 4, x.shape[1], 4)
        return torch.nn.functional.scaled_dot_product_attention(q, copies, copies)

    run = optimized(module_of(forward, kv=torch.nn.Linear(16, 8)), *CALLS, dynamic_shapes=LENGTH, rtol=1e-4, atol=1e-5)
    assert only_attention(run).attrs["enable_gqa"] and not run.after.ops["expand"]


def test_a_softmax_may_name_the_dtype_that_it_has_anyway():
    def forward(self, x):
        q = x.view(2, -1, 4, 4).transpose(1, 2)
        return (q @ q.transpose(2, 3)).softmax(-1, dtype=torch.float32) @ q

    run = optimized(module_of(forward), *CALLS, dynamic_shapes=LENGTH, rtol=1e-4, atol=1e-5)
    assert run.after.ops["scaled_dot_product_attention"] == 1
