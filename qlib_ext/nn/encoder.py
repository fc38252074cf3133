"""The recurrent encoder of a stock's own history."""

from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional as F


class Encoder(nn.Module):
    """A stacked GRU, or another ``cell``, that returns its states on the last few days."""

    def __init__(self, features: int, hidden: int, layers: int, dropout: float, cell: type = nn.GRU) -> None:
        super().__init__()
        # One module a layer: cuDNN's own dropout between layers keeps state that a CUDA graph cannot replay.
        self.layers = nn.ModuleList(cell(hidden if depth else features, hidden) for depth in range(layers))
        self.dropout = nn.Dropout(dropout)

    def forward(self, x: Tensor, days: int) -> Tensor:
        """``(time, group, stock, feature)`` to ``(group, days, stock, hidden)``."""
        groups = x.shape[1:3]
        x = x.flatten(1, 2)
        for depth, layer in enumerate(self.layers):
            x = self.dropout(x) if depth else x
            x = gru(x, layer) if isinstance(layer, nn.GRU) and not x.is_cuda else _fused(x, layer)
        return x[-days:].unflatten(1, groups).transpose(0, 1).contiguous()


class NormalisedEncoder(nn.Module):
    """A GRU with batch normalisation of its states. Scoring uses the statistics of training, never of its own batch."""

    def __init__(self, features: int, hidden: int, layers: int, dropout: float) -> None:
        super().__init__()
        self.gru = Encoder(features, hidden, layers, dropout)
        self.norm = nn.BatchNorm1d(hidden)

    def forward(self, history: Tensor, days: int) -> Tensor:
        states = self.gru(history, days)
        return self.norm(states.flatten(0, -2)).view_as(states)


def _fused(x: Tensor, layer: nn.Module) -> Tensor:
    with torch.autocast("cuda", enabled=False):  # autocast would run it in float16, in which its gradients underflow
        return layer(x.float())[0]


def gru(x: Tensor, layer: Any) -> Tensor:
    """The states of a one-layer ``nn.GRU`` for ``(time, row, feature)``, without torch's unfused CPU recurrence."""
    hidden = layer.hidden_size
    (w_rz, w_n), (u_rz, u_n) = layer.weight_ih_l0.split(2 * hidden), layer.weight_hh_l0.split(2 * hidden)
    (b_rz, b_n), (c_rz, c_n) = layer.bias_ih_l0.split(2 * hidden), layer.bias_hh_l0.split(2 * hidden)
    weight = torch.cat(
        [
            torch.cat([u_rz, w_rz, (b_rz + c_rz)[:, None]], 1),
            torch.cat([F.pad(u_n, (0, layer.input_size)), c_n[:, None]], 1),
            torch.cat([F.pad(w_n, (hidden, 0)), b_n[:, None]], 1),
        ]
    )
    dtype = torch.get_autocast_dtype("cpu") if torch.is_autocast_enabled("cpu") else x.dtype
    return _Recurrence.apply(x.to(dtype).mT, weight.to(dtype), torch.is_grad_enabled()).mT


class _Recurrence(torch.autograd.Function):
    """A GRU with one matrix product a day: ``weight @ [state; input; 1] = [reset; update; recalled; candidate]``.

    Arrays are ``(time, feature, row)``, so that each gate is contiguous and a day's work stays in the cache.
    """

    @staticmethod
    def forward(ctx: Any, x: Tensor, weight: Tensor, keep: bool) -> Tensor:
        days, _, rows = x.shape
        hidden = len(weight) // 4
        stacked = x.new_empty(days + 1, weight.shape[1], rows)
        stacked[0, :hidden], stacked[:days, hidden:-1], stacked[:, -1] = 0, x, 1
        gates = x.new_empty(days if keep else 1, 4 * hidden, rows).expand(days, -1, -1)
        states = stacked[:, :hidden].unbind()
        for day, (inputs, gate) in enumerate(zip(stacked, gates, strict=False)):
            torch.mm(weight, inputs, out=gate)
            gate[: 2 * hidden].sigmoid_()
            reset, update, recalled, candidate = gate.chunk(4)
            candidate.addcmul_(reset, recalled).tanh_()
            torch.lerp(candidate, states[day], update, out=states[day + 1])
        ctx.save_for_backward(weight, stacked, gates)
        return stacked[1:, :hidden]

    @staticmethod
    def backward(ctx: Any, d_states: Tensor) -> tuple[Tensor | None, Tensor, None]:
        weight, stacked, gates = ctx.saved_tensors
        days, hidden, rows = d_states.shape
        sigmoid, tanh = torch.ops.aten.sigmoid_backward.grad_input, torch.ops.aten.tanh_backward.grad_input
        back = weight[:, : -1 if ctx.needs_input_grad[0] else hidden].T.contiguous()
        d_stacked = gates.new_empty(days, len(back), rows)
        d_weight = gates.new_empty(days, *weight.shape)
        d_gate = torch.empty_like(gates[0])
        d_reset, d_update, d_recalled, d_candidate = d_gate.chunk(4)
        d_state, carried = torch.zeros_like(d_reset), torch.empty_like(d_reset)
        for day in reversed(range(days)):
            reset, update, recalled, candidate = gates[day].chunk(4)
            d_state += d_states[day]
            torch.mul(d_state, update, out=carried)
            torch.sub(stacked[day, :hidden], candidate, out=d_update).mul_(d_state)
            tanh(d_state.sub_(carried), candidate, grad_input=d_candidate)
            torch.mul(d_candidate, reset, out=d_recalled)
            torch.mul(d_candidate, recalled, out=d_reset)
            sigmoid(d_gate[: 2 * hidden], gates[day, : 2 * hidden], grad_input=d_gate[: 2 * hidden])
            torch.mm(d_gate, stacked[day].T, out=d_weight[day])
            torch.mm(back, d_gate, out=d_stacked[day])
            torch.add(d_stacked[day, :hidden], carried, out=d_state)
        return (d_stacked[:, hidden:] if ctx.needs_input_grad[0] else None), d_weight.sum(0), None
