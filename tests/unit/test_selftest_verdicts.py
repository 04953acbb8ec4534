"""A wrong kernel that only stops the device counts as caught just if the reason names its own mistake."""

from unittest.mock import Mock

import pytest

from tt_sceneseg.selftest.runner import MISSED, STOPPED, _without_a_check
from tt_sceneseg.worker.messages import FIRST_CALL, Activity, Blame, Fault, FaultKind

AT_A_SEMAPHORE = "ERROR: NonContractualBehavior: tensix_semget: sem=0 sem_max=2"
STRAY_ACCESS = "ERROR: UntestedFunctionality: rv32_mem_rd: 8-bit MMIO read"


@pytest.mark.parametrize(
    ("name", "reason", "verdict"),
    [
        ("no start-up call", STRAY_ACCESS, STOPPED),
        ("no start-up call", "killed", MISSED),
        ("packer does not wait for the registers", AT_A_SEMAPHORE, STOPPED),
        ("packer does not wait for the registers", STRAY_ACCESS, MISSED),
        ("wrong halo row", STRAY_ACCESS, MISSED),
        ("no read barrier", AT_A_SEMAPHORE, MISSED),
    ],
)
def test_a_stop_with_another_mistakes_advice_is_missed(name, reason, verdict):
    fault = Fault(FaultKind.CRASH, reason, Activity(FIRST_CALL, Blame.KERNEL))
    assert _without_a_check(name, Mock(fault=fault)) == verdict
