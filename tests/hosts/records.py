"""NumPy's records and plain arrays must reach a struct field by field, or be refused."""

import subprocess
import sys

import numpy as np

SOURCE = """
#pragma OPENCL EXTENSION cl_intel_channels : enable
typedef struct { float x, y; } Point;
typedef struct { float3 at; float mass; } Body;
typedef struct { char tag; Point ends[2]; half w; long größe; char name[3]; } Edge;
channel Point rx __attribute__((io("rx")));
channel Point tx __attribute__((io("tx")));
kernel void points(global const Point* a, global float* o) { o[0] = a[0].y, o[1] = a[1].y; }
kernel void bodies(global const Body* a, global float* o) { o[0] = a[0].at.z, o[1] = a[1].mass; }
kernel void edges(global const Edge* a, global Edge* o, int n) { while (n--) o[n] = a[n]; }
kernel void shift(global Body* a) { a[1].at.x += 1; }
kernel void relay(int n) { while (n--) write_channel_intel(tx, read_channel_intel(rx)); }
"""


def fpgart(array, line):
    np.save("in.npy", array)
    words = line.split()
    command = [sys.argv[1], words[0], "records.cl", *words[1:]]
    return subprocess.run(command, capture_output=True, text=True, check=False)


def result(array, line):
    ran = fpgart(array, line)
    assert ran.returncode == 0, ran.stderr
    return np.load("out.npy")


def picked(kernel, array):
    return result(array, f"run {kernel} a=in.npy o=out.npy:2").tolist()


def refused(kernel, array, why):
    ran = fpgart(array, f"run {kernel} a=in.npy o=out.npy:2")
    assert ran.returncode == 1 and why in ran.stderr, ran.stderr


def records(values, **fields):
    return np.array(values, list(fields.items()))


with open("records.cl", "w", encoding="utf-8") as source:
    source.write(SOURCE)

pairs = np.array([(0, 1), (2, 3)], "f4")
rows = [(0, 1), (2, 3)]
swapped = records([(1, 0), (3, 2)], y=">f4", x="f4")
spaced = {"names": ["x", "y"], "formats": ["f4", "f4"], "offsets": [4, 16]}
for array in [
    pairs,
    pairs.ravel(),
    np.asfortranarray(pairs.astype(">f4")),
    pairs.view("c8").ravel(),
    pairs.view("u1"),
    swapped,
    np.array(rows, "f4,f4"),
    np.array(rows, spaced),
]:
    assert picked("points", array) == [1, 3], array
renamed = fpgart(records(rows, re="f4", im="f4"), "run points a=in.npy o=out.npy:2")
assert "field im is taken for y" in renamed.stderr, renamed.stderr

refused("points", pairs.astype("f8"), "float64 (double) for the field x")
refused("points", pairs.astype("i4"), "int32 (int) for the field x")
refused("points", records(rows, x="f4", y="i4"), "int32 (int) for the field y")
refused("points", records(rows, y="f4", z="f4"), "the fields y, z, and the kernel")
refused("points", np.zeros(2, "f4,f4,f4"), "takes the fields x, y")
refused("points", np.zeros(2, [("x", "f4", 2), ("y", "f4")]), "2 of float32")
refused("points", np.zeros((2, 4), "f4"), "rows of 2 numbers")

fours = np.arange(8, dtype="f4").reshape(2, 4)
padded = np.zeros((2, 8), "f4")
padded[:, [0, 1, 2, 4]] = fours
named = [("at", "f4", 3), ("unused", "f4"), ("mass", "f4"), ("rest", "u1", 12)]
tight = [("at", "f4", 3), ("mass", "f4")]
for array in [fours, padded, fours.view(tight), padded.view(named)]:
    assert picked("bodies", array) == [2, 7], array
refused("bodies", fours.ravel(), "rows of 4 numbers for the fields at, mass")
shifted = result(fours, "run shift a=in.npy:out.npy")
assert shifted["at"].tolist() == [[0, 1, 2], [5, 5, 6]] and shifted.itemsize == 32

point = [("x", "f4"), ("y", "f4")]
fields = [("tag", "i1"), ("ends", point, 2), ("w", "f2"), ("größe", "i8")]
edges = np.zeros((2, 3), [*fields, ("name", "S3")])
edges["tag"], edges["w"], edges["größe"], edges["name"] = -1, 0.5, 1 << 40, b"abc"
edges["ends"]["y"] = np.arange(12).reshape(2, 3, 2)
for line in [
    "run edges a=in.npy o=out.npy:2x3 n=6",
    "stream edges a=@in o=@out n=@len -i in.npy -o out.npy --batch=4",
]:
    saved = result(edges, line)
    assert saved.dtype == np.dtype([*fields, ("name", "i1", 3)], align=True), saved
    for name, *_ in fields:
        np.testing.assert_array_equal(saved[name], edges[name], strict=True)
    assert saved["name"][1, 2].tobytes() == b"abc"
    assert result(saved, line).tobytes() == saved.tobytes()

relayed = result(swapped, "run relay n=2 --port rx=in.npy --port tx=out.npy")
np.testing.assert_array_equal(relayed, np.array(rows, point), strict=True)
print("passed")
