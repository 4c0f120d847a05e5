"""Values that would take an operator out of bounds get an error that says what was wrong."""

import numpy as np
import pytest
from grpc import StatusCode

from differential import Case, check_case
from support.client import data_type, refused

MIN, MAX = -(2**63), 2**63 - 1
f32, i32, i64 = np.float32, np.int32, np.int64
ROW = f32([1, 2, 3])
GRID = np.ones([2, 3], f32)
IMAGE = np.ones([1, 3, 4, 4], f32)
COLUMNS = np.ones([1, 4, 4], f32)
EMPTY = np.zeros([0], f32)


def bad(op, operands, phrase, outputs=1, code=StatusCode.INVALID_ARGUMENT, **attributes):
    case = Case(op, operands, attributes, outputs, opset=28)
    return pytest.param(case, code, phrase, id=f"{op}: {phrase}")


def unsupported(*arguments, **attributes):
    return bad(*arguments, code=StatusCode.UNIMPLEMENTED, **attributes)


# fmt: off
CASES = [
    bad("Div", [i32([1, 2]), i32([1, 0])], "integer division by zero"),
    bad("Mod", [np.uint64([1]), np.uint64(0)], "integer division by zero"),
    bad("Pow", [i64([0]), i64(-1)], "integer division by zero"),
    bad("Mod", [ROW, ROW], "expected 0 or 1, got 2", fmod=2),
    bad("Add", [GRID, f32([1, 2])], "[2,3]"),
    bad("Add", [ROW, i64([1])], "input 1 has type INT64"),
    bad("PRelu", [ROW, GRID], "to broadcast to [3], got [2,3]"),
    bad("SwiGLU", [GRID, ROW], "shape [2,3], got [3]"),
    bad("Clip", [ROW, EMPTY], "one value in min, got shape [0]"),
    bad("BitCast", [ROW], "as wide as FP32, got INT64", to=data_type(i64)),
    unsupported("Cast", [ROW], "COMPLEX64", to=14),
    unsupported("Where", [np.True_, ROW, i64(1)], "input 2 has type INT64"),
    unsupported("Dropout", [ROW, f32(0.5), np.True_], "training_mode true"),

    bad("Reshape", [GRID, i64([4, -1])], "cannot reshape [2,3], with 6 elements, to [4,-1]"),
    bad("Reshape", [GRID, i64([-1, -1])], "at most one -1"),
    bad("Reshape", [ROW, i64([3, 0])], "copies axis 1"),
    bad("Reshape", [EMPTY, i64([0, -1])], "to [0,-1]", allowzero=1),
    bad("Reshape", [ROW, i64([MIN, -1])], str(MIN)),
    bad("Reshape", [ROW, i64([[3]])], "rank 0 to 1, got shape [1,1]"),
    unsupported("Reshape", [ROW, np.ones(99, i64)], "shape has 99 values"),
    bad("Flatten", [GRID], f"axis {MIN}", axis=MIN),
    bad("Squeeze", [GRID, i64([0])], "axis 0 to have size 1, got shape [2,3]"),
    bad("Unsqueeze", [ROW, i64([0, -3])], "axis 0 twice"),
    bad("Transpose", [GRID], "axis 1 twice", perm=[1, 1]),
    bad("Transpose", [GRID], "2 values in perm, got 1", perm=[0]),
    bad("Concat", [GRID, ROW], "to match [2,3] but for axis 1, got [3]", axis=1),
    bad("Split", [ROW, i64([1, 1])], "add up to 3, got 2", 2),
    bad("Split", [ROW, i64([MAX, MAX, 5])], f"from 0 to 3, got {MAX}", 3),
    bad("Split", [ROW], "num_outputs to be 2, got 0", 2, num_outputs=0),
    bad("Slice", [ROW, i64([0]), i64([3]), i64([0]), i64([0])], "step other than 0"),
    bad("Slice", [ROW, i64([0]), i64([3, 3])], "1 values in ends, got 2"),
    bad("Pad", [ROW, i64([MAX, MAX])], f"got {MAX}"),
    bad("Pad", [ROW, i64([-2, -2])], "remove more than all of axis 0"),
    bad("Pad", [EMPTY, i64([1, 1])], "elements to pad with", mode="wrap"),
    bad("Pad", [GRID, i64([1, 1])], "4 values in pads, got 2"),
    bad("CenterCropPad", [ROW, i64([MIN])], f"got {MIN}"),
    bad("Tile", [ROW, i64([2**40])], "repeats of axis 0 of [3] are too many"),
    bad("Tile", [ROW, i64([-1])], "got -1"),
    bad("Expand", [ROW, i64([2])], "[3]"),
    bad("ConstantOfShape", [i64([-1])], "-1"),
    bad("Range", [i64(0), i64(1), i64(0)], "delta other than 0"),
    bad("Range", [i64(MIN), i64(MAX), i64(1)], "at most 1099511627776 elements"),
    bad("Range", [f32(0), f32(np.nan), f32(1)], "nan"),
    bad("OneHot", [i64([0]), f32(1e30), f32([0, 1])], "a depth from 0"),
    bad("OneHot", [i64([0]), i64(2), f32([1])], "values of shape [2], got [1]"),
    bad("Trilu", [ROW], "rank 2 to 8, got shape [3]"),
    bad("EyeLike", [ROW], "rank 2, got shape [3]"),

    bad("Gather", [ROW, i64([0, 3])], "index 3 (element 1 of the indices)"),
    bad("Gather", [ROW, i64(MIN)], f"index {MIN}"),
    bad("Gather", [EMPTY, i64(0)], "axis of size 0"),
    bad("GatherElements", [GRID, np.zeros([1, 4], i64)], "to fit [2,3] but for axis 0, got [1,4]"),
    bad("GatherElements", [GRID, i64([[-3]])], "index -3"),
    bad("GatherND", [GRID, i64([0, 0, 0])], "at most 2 indices"),
    bad("GatherND", [GRID, i64([[0]])], "share axis 0", batch_dims=1),
    bad("GatherND", [GRID, i64([0])], "batch_dims from 0 to 0, got -1", batch_dims=-1),
    bad("ScatterElements", [ROW, i64([3]), f32([1])], "index 3", reduction="add"),
    bad("ScatterND", [GRID, i64([[0]]), ROW], "updates of shape [1,3], got [3]"),
    bad("ScatterND", [GRID, i64([2]), ROW], "index 2"),
    bad("TensorScatter", [GRID, GRID, i64([0, MAX])], f"from 0 to 0, got {MAX}", axis=1),
    bad("TensorScatter", [GRID, np.ones([2, 4], f32)], "shape [2,3], got [2,4]", axis=1),
    bad("ReverseSequence", [GRID, i64([1, 2, 3])], "from 0 to 2, got 3"),
    bad("DepthToSpace", [IMAGE], "multiple of 4, got shape [1,3,4,4]", blocksize=2),
    bad("SpaceToDepth", [IMAGE], f"got {2**32}", blocksize=2**32),
    bad("Compress", [ROW, np.ones(4, bool)], "index 3 of an axis of size 3"),
    unsupported("Unique", [np.zeros([2**40, 0], f32)], "slices with elements", axis=0),
    bad("Col2Im", [COLUMNS, i64([4, 4]), i64([2, 2])], "[N,C*4,9], got [1,4,4]"),
    bad("Col2Im", [COLUMNS, i64([3, 3]), i64([0, 2])], "blocks that fit"),
    bad("Col2Im", [COLUMNS, i64([3, 3]), i64([2, 2])], "strides from 1", strides=[0, 1]),
    bad("Multinomial", [f32([[0, 1], [0, np.nan]])], "row 1 has a logit that is NaN"),
    bad("Multinomial", [np.zeros([2, 0], f32)], "classes from 1"),
    bad("MelWeightMatrix", [i64(8), i64(16), i64(8000), f32(0), f32(6000)], "half the sample rate"),
    bad("MelWeightMatrix", [i64(8), i64(16), i64(0), f32(0), f32(0)], "sample_rate from 1"),
    bad("DeformConv", [IMAGE, IMAGE, np.ones([1, 2, 1, 1], f32)], "[1,32,1,1], got [1,2,1,1]"),
    bad("DeformConv", [IMAGE, IMAGE, IMAGE], "offset_group 2 divides, got 3", offset_group=2),

    bad("ReduceSum", [ROW, i64([MIN])], f"axis {MIN}"),
    bad("ArgMax", [EMPTY], "elements along axis 0"),
    bad("CumSum", [ROW, i64([0, 0])], "one value in axis"),
    bad("TopK", [ROW, i64([4])], "K from 0 to 3, got 4", 2),
]
# fmt: on


@pytest.mark.parametrize("constant", [False, True], ids=["request", "constants"])
@pytest.mark.parametrize(("case", "code", "phrase"), CASES)
def test_bad_operands_are_refused(client, case, code, phrase, constant):
    with refused(code, case.op, phrase):
        check_case(client, case, [], [constant] * len(case.operands))
