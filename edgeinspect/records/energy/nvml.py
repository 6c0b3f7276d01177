"""Reads the power of NVIDIA graphics cards through the driver's management library."""

from pathlib import Path

from edgeinspect.records.energy.sensor import Sensor, SensorError


def find_nvml(root: Path) -> Sensor | None:
    if not (root / "dev/nvidiactl").exists():
        return None
    import pynvml

    def failure(error: Exception) -> SensorError:
        return SensorError(f"NVML gives no power reading ({error}). Check nvidia-smi, or give energy.declared_w.")

    def read_w() -> float:
        try:
            return sum(pynvml.nvmlDeviceGetPowerUsage(card) for card in cards) / 1000
        except pynvml.NVMLError as error:
            raise failure(error) from None

    try:
        pynvml.nvmlInit()
        cards = [pynvml.nvmlDeviceGetHandleByIndex(index) for index in range(pynvml.nvmlDeviceGetCount())]
        names = tuple(pynvml.nvmlDeviceGetName(card) for card in cards)
    except pynvml.NVMLError as error:
        raise failure(error) from None
    return Sensor("nvml", "the graphics card" if len(cards) == 1 else "all graphics cards", names, read_w)
