"""The CUDA kernels compiled for the CPU, behind the CUDA interface.

A block's threads run one at a time, each up to its next barrier. That checks the kernels' arithmetic and barriers, and
the Python around them, where there is no GPU. It proves nothing about CUDA, graphs or TensorRT: the `gpu` tests do.
"""

import ctypes
import subprocess
from collections import deque
from contextlib import nullcontext

import numpy as np

from edgeinspect.inference.cuda import Memory
from edgeinspect.inference.cuda.nvrtc import DEFINITIONS, KERNELS

_PRELUDE = """
#include <algorithm>
#include <math.h>
#include <ucontext.h>
using std::max; using std::min;
#define __device__
#define __global__
#define __shared__ static
struct Index { int x, y; } blockIdx, blockDim, threadIdx;
ucontext_t scheduler, threads[128];
void __syncthreads() { swapcontext(&threads[threadIdx.x], &scheduler); }
void atomicMin(int* at, int value) { *at = min(*at, value); }
void atomicMax(int* at, int value) { *at = max(*at, value); }
void atomicOr(int* at, int value) { *at |= value; }
int atomicAdd(int* at, int value) { return (*at += value) - value; }
int __float_as_int(float value) { union { float value; int bits; } both{value}; return both.bits; }
union Half { _Float16 value; unsigned short bits; };
unsigned short to_half(float value) { return Half{(_Float16)value}.bits; }
float from_half(unsigned short bits) { Half half; half.bits = bits; return half.value; }
typedef long long A;
void (*kernel)(A, A, A, A, A, A, A, A, A, A, A, A);
A* a;
int running;
char stacks[128][1 << 16];
void thread() { kernel(a[0], a[1], a[2], a[3], a[4], a[5], a[6], a[7], a[8], a[9], a[10], a[11]), running--; }
// Returns whether some of a block's threads ended while others waited at a barrier.
extern "C" int launch(decltype(kernel) function, int columns, int rows, int count, A* arguments) {
    kernel = function, a = arguments, blockDim.x = count;
    for (int block = columns * rows - 1; block >= 0; block--) {
        blockIdx = {block % columns, block / columns};
        for (int t = 0; t < count; t++) {
            getcontext(&threads[t]);
            threads[t].uc_stack = {stacks[t], 0, sizeof stacks[t]}, threads[t].uc_link = &scheduler;
            makecontext(&threads[t], thread, 0);
        }
        for (running = count; running == count;)
            for (threadIdx.x = count - 1; threadIdx.x >= 0; threadIdx.x--)
                swapcontext(&scheduler, &threads[threadIdx.x]);
        if (running) return 1;
    }
    return 0;
}
"""


def compile_for_the_cpu(library, compiler="g++", *options):
    command = [compiler, *options, "-O1", "-shared", "-fPIC", *DEFINITIONS, "-o", library, "-xc++", "-"]
    subprocess.run(command, input=_PRELUDE + KERNELS.read_text(), text=True, check=True)


class SimulatedCuda:
    """A stream is a queue whose work runs only once something waits for it, so a missing wait gives stale results."""

    name, compute_capability, shares_memory = "simulated", (8, 7), False

    def __init__(self, folder):
        compile_for_the_cpu(folder / "kernels.so")
        self._library = ctypes.CDLL(str(folder / "kernels.so"))
        self._allocated = []  # Queued work may outlive its memory's owner, since a real GPU's free waits for it.

    def current(self):
        return nullcontext()

    def allocate(self, size):
        self._allocated.append(array := np.full(size, 0xAB, np.uint8))
        return Memory(array.ctypes.data, size, array)

    allocate_pinned = allocate

    def new_stream(self):
        return deque()

    def stream_handle(self, stream):
        return 0

    def upload(self, address, array, stream):
        assert array.flags.c_contiguous
        source = array if any(np.may_share_memory(array, pinned) for pinned in self._allocated) else array.copy()
        stream.append(lambda: ctypes.memmove(address, source.ctypes.data, source.nbytes))

    def download(self, array, address, stream):
        stream.append(lambda: ctypes.memmove(array.ctypes.data, address, array.nbytes))

    def wait_for(self, stream):
        while stream:
            stream.popleft()()

    def follow(self, stream, leader):
        def event():
            pass

        def wait_for_event():
            while event in leader:
                leader.popleft()()

        leader.append(event)
        stream.append(wait_for_event)

    def load_kernels(self, cubin, names):
        return [getattr(self._library, name) for name in names]

    def launch(self, kernel, blocks, threads, arguments, stream):
        def work():
            assert not self._library.launch(kernel, *blocks, threads, (ctypes.c_int64 * 12)(*arguments))

        stream.append(work)

    def replayable(self, enqueue, stream):
        return enqueue
