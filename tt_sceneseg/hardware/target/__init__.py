"""A target is what a run measures on: a card, a simulator or the CPU.

Code asks the target what it needs to know. It does not look at a backend's name, or read the environment.
"""

from tt_sceneseg.hardware.target.base import RESET_VARIABLE, Cpu, Pace, Target
from tt_sceneseg.hardware.target.choice import choose_target, target_named
from tt_sceneseg.hardware.target.silicon import PREDICTION_GATE, Card
from tt_sceneseg.hardware.target.simulators import Simulator, Ttsim, Wolfpine
from tt_sceneseg.hardware.target.with_ttnn import DPRINT_CORES, DPRINT_FILE, SIMULATOR, SLOW_DISPATCH, Tensix

__all__ = [
    "DPRINT_CORES",
    "DPRINT_FILE",
    "PREDICTION_GATE",
    "RESET_VARIABLE",
    "SIMULATOR",
    "SLOW_DISPATCH",
    "Card",
    "Cpu",
    "Pace",
    "Simulator",
    "Target",
    "Tensix",
    "Ttsim",
    "Wolfpine",
    "choose_target",
    "target_named",
]
