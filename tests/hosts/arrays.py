"""Arrays that NumPy writes must reach a kernel as they are, and come back as NumPy reads them."""

import subprocess
import sys

import numpy as np

SOURCE = """
typedef struct { int id; float weights[2]; } Record;
kernel void ints(global int* x, int n) { while (n--) x[n] += n; }
kernel void flags(global uchar* x, int n) { while (n--) x[n] += n; }
kernel void floats(global float* x, int n) { while (n--) x[n] += n; }
kernel void pairs(global double2* x, int n) { while (n--) x[n].y += n; }
kernel void triples(global float3* x, int n) { while (n--) x[n].z += n; }
kernel void records(global Record* x, int n) { while (n--) x[n].weights[1] += x[n].id; }
kernel void widen(global const int* a, global long2* o) { o[get_global_id(0)] = a[get_global_id(0)]; }
"""


def fpgart(*words):
    return subprocess.run(
        [sys.argv[1], *words], capture_output=True, text=True, check=False
    )


def save(array, version=None):
    with open("in.npy", "wb") as file:
        np.lib.format.write_array(file, array, version)


def check(kernel, array, count, expected, version=None):
    save(array, version)
    ran = fpgart("run", "arrays.cl", kernel, "x=in.npy:out.npy", f"n={count}")
    assert ran.returncode == 0, ran.stderr
    np.testing.assert_array_equal(np.load("out.npy"), expected, strict=True)


with open("arrays.cl", "w") as source:
    source.write(SOURCE)

ramp = np.arange(24, dtype="<i4").reshape(2, 3, 4)
for version in [(1, 0), (2, 0), (3, 0)]:
    check("ints", ramp, 24, 2 * ramp, version)
check("ints", np.asfortranarray(ramp.astype(">i4")), 24, 2 * ramp)
check("floats", np.array(2.5, ">f4"), 1, np.array(2.5, "<f4"))
check("flags", ramp > 3, 24, ((ramp > 3) + ramp).astype("u1"))
check("pairs", ramp.astype(">c16"), 24, ramp * (1 + 1j))

rows = np.ones((2, 3), "<f4")
check("triples", rows, 2, np.array([[1, 1, 1, 0], [1, 1, 2, 0]], "<f4"))
save(np.ones(12, "<f4"))
assert (
    "needs rows of 3" in fpgart("run", "arrays.cl", "triples", "x=in.npy", "n=1").stderr
)

# NumPy writes the first name as Latin-1 in version 1, and the second as UTF-8 in version 3.
for name, version in [("é", (1, 0)), ("名", (3, 0))]:
    expected = np.zeros((2, 3), [(name, "<i4"), ("weights", "<f4", (2,))])
    expected[name] = ramp[..., 0]
    given = expected.copy()
    expected["weights"][..., 1] = ramp[..., 0]
    check("records", given, 6, expected, version)
    swapped = given.astype(given.dtype.newbyteorder(">"))
    check("records", np.asfortranarray(swapped), 6, expected, version)

save(ramp.astype(">i4"))
ran = fpgart(
    "stream",
    "arrays.cl",
    "widen",
    "a=@in",
    "o=@out",
    "-i",
    "in.npy",
    "-o",
    "out.npy",
    "--batch=5",
)
assert ran.returncode == 0, ran.stderr
np.testing.assert_array_equal(
    np.load("out.npy"), np.stack([ramp, ramp], -1).astype("<i8"), strict=True
)
print("passed")
