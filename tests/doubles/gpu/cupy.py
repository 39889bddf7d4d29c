"""CuPy with asynchronous streams, on the scripted clock. FAKE_GPUS says how many cards it has."""

import os
import weakref
from types import SimpleNamespace

import numpy as np
import scripted

__version__ = "0.0"
_LAUNCH_MS, _BYTES_PER_MS = 0.005, 1e9
_streams, _hooks = [], []
_current = SimpleNamespace(devices=[0], streams=[])


def _wait_until(moment):
    scripted.spend(max(0, moment - scripted.now) * 1000)


def _enqueue(milliseconds):
    """Put a kernel on the current stream, and return at once."""
    scripted.spend(_LAUNCH_MS)
    stream = _current.streams[-1] if _current.streams else _default_stream
    gap_s = float(os.environ.get("FAKE_GAP_S", 0))  # what each launch costs the card itself
    stream._idle_at = max(stream._idle_at, scripted.now) + gap_s + milliseconds / 1000


class Stream:
    ptr = 1

    def __init__(self, null=False, non_blocking=False):
        self._idle_at, self._card = 0.0, _current.devices[-1]
        _streams.append(self)

    def __enter__(self):
        _current.streams.append(self)
        return self

    def __exit__(self, *_):
        _current.streams.pop()

    def synchronize(self):
        _wait_until(self._idle_at)


class Event:
    def record(self, stream=None):
        scripted.spend(0.001)
        self._at = max(stream._idle_at, scripted.now)

    @property
    def done(self):
        return scripted.now >= self._at

    def synchronize(self):
        _wait_until(self._at)


class Device:
    def __init__(self, device=None):
        self.id = device

    @property
    def pci_bus_id(self):
        return f"0000:{0x3B + self.id:02X}:00.0"

    def use(self):
        _current.devices[-1] = self.id

    def __enter__(self):
        _current.devices.append(self.id)
        return self

    def __exit__(self, *_):
        _current.devices.pop()

    def synchronize(self):
        for stream in _streams:
            if self.id in (None, stream._card):
                stream.synchronize()


class MemoryHook:
    def __enter__(self):
        _hooks.append(self)

    def __exit__(self, *_):
        _hooks.remove(self)


class MemoryPool:
    def malloc(self, size):
        pass


def _allocator():
    """FAKE_ALLOCATOR stands for one that is no pool of CuPy's, as RMM's is."""
    return print if os.environ.get("FAKE_ALLOCATOR") else MemoryPool().malloc


def _freed(size):
    for hook in _hooks:
        hook.free_postprocess(device_id=0, mem_size=size, mem_ptr=1, pmem_id=1)


class ndarray:
    def __init__(self, values):
        self._values, self.nbytes, self.device = values, values.nbytes, Device()
        self.data = SimpleNamespace(memset_async=lambda value, size, stream=None: None)
        for hook in _hooks:
            hook.malloc_postprocess(device_id=0, mem_size=values.nbytes, mem_ptr=1, pmem_id=1)
        weakref.finalize(self, _freed, values.nbytes)

    def get(self):
        Device().synchronize()
        return self._values.copy()


def array(obj, order="K"):
    return ndarray(np.array(obj, order=order))


def zeros(shape, dtype=float):
    return ndarray(np.zeros(shape, dtype))


ones = empty = zeros


def copyto(dst, src):
    _enqueue(2 * src._values.nbytes / _BYTES_PER_MS)


class RawKernel:
    def __init__(self, code, name):
        assert f"void {name}(" in code
        self.name = name

    def __call__(self, grid, block, args):
        _enqueue(int(args[0]) / 1e6 if self.name == "spin" else 1)


def _elapsed_ms(start, end):
    """FAKE_TICK_S makes the card's clock coarse, and FAKE_CLOCK_RATE makes it lie."""
    tick_s = float(os.environ.get("FAKE_TICK_S", 1e-12))
    ticks = end._at // tick_s - start._at // tick_s
    return 1000 * ticks * tick_s * float(os.environ.get("FAKE_CLOCK_RATE", 1))


def get_default_memory_pool():
    def free_all_blocks():
        with open(os.environ["STARTS_LOG"] + ".freed", "a") as log:
            print(scripted.PROCESS, _current.devices[-1], file=log)

    return SimpleNamespace(free_all_blocks=free_all_blocks)


def _properties(device):
    name = os.environ.get("FAKE_GPU_NAME", "NVIDIA Double 9000").encode()
    return {"name": name, "l2CacheSize": 2**22, "multiProcessorCount": 8}


cuda = SimpleNamespace(
    get_current_stream=lambda: Stream(null=True),
    Stream=Stream,
    Event=Event,
    Device=Device,
    MemoryHook=MemoryHook,
    MemoryPool=MemoryPool,
    get_allocator=_allocator,
    get_elapsed_time=_elapsed_ms,
    runtime=SimpleNamespace(
        getDeviceCount=lambda: int(os.environ["FAKE_GPUS"]),
        getDevice=lambda: _current.devices[-1],
        getDeviceProperties=_properties,
        runtimeGetVersion=lambda: 13000,
    ),
)
_default_stream = Stream()
