"""The layers of linear-time language models, against ONNX Runtime, or the standard's evaluator for
what opset 29 added."""

import pytest

from differential import Case, compare


def causal_conv(draw, op):
    batch, channels, taps = draw.integer(1, 3), draw.integer(1, 9), draw.integer(1, 4)
    attributes = draw.some(activation=draw.choice(["none", "silu", "swish"]))
    dilation = draw.choice([1, 1, 3])
    if dilation > 1:
        attributes["dilation"] = dilation
    operands = [
        draw.tensor([batch, channels, draw.choice([1, 2, 17, 1031])]),
        draw.tensor([channels, 1, taps]),
        draw.tensor([channels]) if draw.chance() else None,
        draw.tensor([batch, channels, (taps - 1) * dilation]) if draw.chance() else None,
    ]
    return Case(op, operands, attributes, 2, 29 if dilation > 1 else 27, tolerance=1e-5)


def linear_attention(draw, op):
    batch, tokens, keys = draw.integer(1, 2), draw.integer(1, 6), draw.integer(1, 2)
    key_size, value_size = draw.integer(1, 9), draw.integer(1, 9)
    is_new = draw.chance(0.4)
    queries, heads = (keys, 2 * keys) if is_new else (keys * draw.integer(1, 3), keys)
    rule = draw.choice(["linear", "gated", "delta", "gated_delta"])

    def per_token(width, low=-1, high=1):
        return draw.tensor([batch, tokens, width], low=low, high=high)

    operands = [
        per_token(queries * key_size),
        per_token(keys * key_size),
        per_token(heads * value_size),
        draw.tensor([batch, heads, key_size, value_size]) if draw.chance() else None,
        per_token(heads * draw.choice([1, key_size]), high=0) if "gated" in rule else None,
        per_token(draw.choice([1, heads]), low=0) if "delta" in rule else None,
    ]
    attributes = {"q_num_heads": queries, "kv_num_heads": keys, "update_rule": rule}
    attributes |= draw.some(scale=0.5) | ({"v_num_heads": heads} if is_new else {})
    return Case(op, operands, attributes, 2 + is_new, 29 if is_new else 27, tolerance=1e-4)


@pytest.mark.parametrize(
    ("op", "draw_case"),
    [("CausalConvWithState", causal_conv), ("LinearAttention", linear_attention)],
)
def test_agrees_with_another_engine(client, op, draw_case):
    compare(client, op, draw_case, rounds=12)
