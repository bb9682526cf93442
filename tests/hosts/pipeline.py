"""Runs tests/designs/pipeline.cl through PyOpenCL."""

from pathlib import Path

import numpy as np
import pyopencl as cl


def main() -> None:
    context = cl.create_some_context(interactive=False)
    program = cl.Program(context, Path("pipeline.cl").read_text()).build()
    first, second = cl.CommandQueue(context), cl.CommandQueue(context)
    data = np.arange(5000, dtype=np.int32)
    source = cl.Buffer(context, cl.mem_flags.COPY_HOST_PTR, hostbuf=data)
    result = cl.Buffer(context, cl.mem_flags.WRITE_ONLY, data.nbytes)
    program.produce(first, (1,), (1,), source, np.int32(data.size))
    program.consume(second, (1,), (1,), result, np.int32(data.size))
    tripled = np.empty_like(data)
    cl.enqueue_copy(second, tripled, result)
    assert (tripled == 3 * data).all()
    print("passed")


main()
