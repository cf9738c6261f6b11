"""A Llama- or Qwen-class decoder as an ONNX graph, with quantised weights and ONNX Runtime's fused operators.

It takes embeddings, their positions and an attention bias, so that two lanes can share a pass. It computes logits
only at the offsets that `wanted` names.
"""

from collections.abc import Mapping, Sequence
from typing import Any

import onnx_ir as ir
import torch
from torch import Tensor, nn

from mindpace.formulation.quantise import BLOCK, quantise

FLOAT, INT32, INT64 = ir.DataType.FLOAT, ir.DataType.INT32, ir.DataType.INT64
FUSED = "com.microsoft"
INT8_ACTIVATIONS = 4  # MatMulNBits' accuracy level for integer dot products, such as VNNI's.
HEAD_BITS = 8  # The head's errors go straight into the logits, and prefill hardly runs it.


def build(model: Any, bits: int, capacity: int, input_sizes: Mapping[nn.Module, Tensor]) -> ir.Model:
    """`model` is a transformers model. Its weights are read one matrix at a time.

    The layers that are in `input_sizes` keep more precision for their larger inputs.
    """
    return _Builder(model, bits, capacity, input_sizes).model()


class _Builder:
    def __init__(self, model: Any, bits: int, capacity: int, input_sizes: Mapping[nn.Module, Tensor]) -> None:
        self._input_sizes = input_sizes
        self._source = model
        self._decoder = model.get_decoder()
        self._bits = bits
        self._tape = ir.tape.Tape()
        self._heads = {"num_heads": model.config.num_attention_heads, "kv_num_heads": model.config.num_key_value_heads}
        self._head_size = self._decoder.layers[0].self_attn.head_dim
        self._memory_shape = [1, model.config.num_key_value_heads, capacity + 1, self._head_size]
        inputs = [
            ir.val("embeddings", FLOAT, [1, "new", model.config.hidden_size]),
            ir.val("positions", INT64, [1, "new"]),
            ir.val("bias", FLOAT, [1, 1, "new", "slots"]),
            ir.val("slot_count", INT32, [1]),
            ir.val("last_slot", INT32, [1]),
            ir.val("wanted", INT64, ["wanted"]),
        ]
        self._inputs = {value.name: value for value in inputs}
        self._memories: list[ir.Value] = []
        # The model's own angles, whatever its kind of scaling. The operator wants a row for the spare slot too.
        positions = torch.arange(capacity + 1).clamp(max=capacity - 1)
        tables = self._decoder.rotary_emb(torch.zeros(1), positions[None])
        self._rotation = [self._constant(table[0, :, : self._head_size // 2]) for table in tables]

    def model(self) -> ir.Model:
        layers = self._decoder.layers
        residual = self._inputs["embeddings"]
        normal = self._norm(residual, layers[0].input_layernorm)
        next_norms = [*(layer.input_layernorm for layer in layers[1:]), self._decoder.norm]
        for layer, next_norm in zip(layers, next_norms, strict=True):
            attended = self._attention(normal, layer.self_attn)
            normal, residual = self._add_and_norm(attended, residual, layer.post_attention_layernorm)
            normal, residual = self._add_and_norm(self._feed_forward(normal, layer.mlp), residual, next_norm)
        wanted = self._tape.op("Gather", [normal, self._inputs["wanted"]], {"axis": 1})
        logits = self._linear(wanted, [self._source.get_output_embeddings()], HEAD_BITS)
        logits.name, logits.dtype = "logits", FLOAT
        graph = ir.Graph(
            list(self._inputs.values()),
            [logits, *self._memories],
            nodes=self._tape.nodes,
            initializers=self._tape.initializers,
            opset_imports={"": 21, FUSED: 1},
            name="language_model",
        )
        return ir.Model(graph, ir_version=10)

    def _attention(self, value: ir.Value, attention: Any) -> ir.Value:
        projections = [attention.q_proj, attention.k_proj, attention.v_proj]
        packed = self._linear(value, projections)
        parts: list[ir.Value | None] = [packed, None, None]
        if hasattr(attention, "q_norm"):
            queries, keys, values = self._split(packed, projections)
            parts = [self._norm_heads(queries, attention.q_norm), self._norm_heads(keys, attention.k_norm), values]
        names = [f"{kind}.{attention.layer_idx}" for kind in ("keys", "values")]
        past = [ir.val(f"past.{name}", FLOAT, self._memory_shape) for name in names]
        present = [ir.val(f"present.{name}", FLOAT, self._memory_shape) for name in names]
        self._inputs |= dict(zip(names, past, strict=True))
        self._memories += present
        last, count, positions, bias = (self._inputs[name] for name in ("last_slot", "slot_count", "positions", "bias"))
        attended, *_ = self._tape.op_multi_out(
            "GroupQueryAttention",
            [*parts, *past, last, count, *self._rotation, positions, bias],
            {**self._heads, "scale": attention.scaling, "do_rotary": 1},
            outputs=[ir.val(None), *present],
            domain=FUSED,
        )
        return self._linear(attended, [attention.o_proj])

    def _feed_forward(self, value: ir.Value, block: Any) -> ir.Value:
        projections = [block.gate_proj, block.up_proj]
        gate, up = self._split(self._linear(value, projections), projections)
        opened = self._tape.op("QuickGelu", [gate], {"alpha": 1.0}, domain=FUSED)  # With this alpha it is SiLU.
        return self._linear(self._tape.op("Mul", [opened, up]), [block.down_proj])

    def _linear(self, value: ir.Value, layers: Sequence[nn.Linear], bits: int | None = None) -> ir.Value:
        """Layers that read the same value run as one, side by side."""
        bits = bits or self._bits
        weight = torch.cat([layer.weight for layer in layers])
        if (sizes := self._input_sizes.get(layers[0])) is not None:
            # Scaling a column up and its input down leaves the product alone, and shrinks the column's rounding error.
            boost = (sizes / sizes.mean()).nan_to_num(1).clamp(0.1, 100).sqrt()
            weight, value = weight * boost, self._tape.op("Div", [value, self._constant(boost)])
        inputs: list[ir.Value | None] = [value, *map(self._constant, quantise(weight, bits))]
        if layers[0].bias is not None:
            inputs += [None, None, self._constant(torch.cat([layer.bias for layer in layers]))]
        layout = {"N": weight.shape[0], "K": weight.shape[1], "bits": bits, "block_size": BLOCK}
        return self._tape.op("MatMulNBits", inputs, {**layout, "accuracy_level": INT8_ACTIVATIONS}, domain=FUSED)

    def _split(self, value: ir.Value, layers: Sequence[nn.Linear]) -> Sequence[ir.Value]:
        sizes = self._constant(torch.tensor([layer.out_features for layer in layers]))
        return self._tape.op_multi_out("Split", [value, sizes], {"axis": -1}, num_outputs=len(layers))

    def _norm(self, value: ir.Value, norm: Any) -> ir.Value:
        attributes = {"epsilon": norm.variance_epsilon, "axis": -1}
        return self._tape.op("SimplifiedLayerNormalization", [value, self._constant(norm.weight)], attributes)

    def _norm_heads(self, value: ir.Value, norm: Any) -> ir.Value:
        heads = self._tape.op("Reshape", [value, self._constant(torch.tensor([0, 0, -1, self._head_size]))])
        return self._tape.op("Reshape", [self._norm(heads, norm), self._constant(torch.tensor([0, 0, -1]))])

    def _add_and_norm(self, value: ir.Value, residual: ir.Value, norm: Any) -> tuple[ir.Value, ir.Value]:
        """The sum normalised, and the sum."""
        normal, _, _, total = self._tape.op_multi_out(
            "SkipSimplifiedLayerNormalization",
            [value, residual, self._constant(norm.weight)],
            {"epsilon": norm.variance_epsilon},
            outputs=[ir.val(None), ir.val(""), ir.val(""), ir.val(None)],
            domain=FUSED,
        )
        return normal, total

    def _constant(self, tensor: Tensor) -> ir.Value:
        array = (tensor.float() if tensor.is_floating_point() else tensor).detach().contiguous().numpy()
        return self._tape.initializer(ir.tensor(array), f"constant.{len(self._tape.initializers)}")
