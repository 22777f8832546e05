"""Two missing waits, whose OpenCL calls are made by the same code of PyOpenCL."""

import numpy as np
import pyopencl as cl

BYTES = 4096
context = cl.create_some_context(interactive=False)
first, second = cl.CommandQueue(context), cl.CommandQueue(context)
one, two, copy = (cl.Buffer(context, 0, BYTES) for _ in range(3))
cl.enqueue_fill_buffer(first, one, np.int32(1), 0, BYTES)
cl.enqueue_copy(second, copy, one)  # the first bug
cl.enqueue_fill_buffer(first, two, np.int32(2), 0, BYTES)
cl.enqueue_copy(second, copy, two)  # the second bug
first.finish()
second.finish()
