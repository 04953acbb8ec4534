"""Which card a run opens, locks and resets."""

import os

import pytest
from support.cards import FIRST, HANG, SECOND, WITHOUT_TTNN

from tt_sceneseg.hardware import card, device
from tt_sceneseg.hardware.target import RESET_VARIABLE, SIMULATOR, Card, choose_target
from tt_sceneseg.system.errors import InputError

pytestmark = WITHOUT_TTNN


def test_one_address_opens_locks_describes_and_resets_though_the_number_changes(host, supervise, monkeypatch):
    target = choose_target("card", 0)
    assert target.environment(watcher=False)[card.VISIBLE] == SECOND
    assert SECOND in target.lock_name

    host.unplug(0)
    host.plug(2, SECOND)
    host.open_in(1, 4242)
    with supervise(target) as supervised:
        assert supervised.recover(HANG) == "reset exited with 0; healthy"
    assert host.resets() == [f"-r {SECOND} --eth_train_skip"]
    assert supervised.facts["board_id"] == "Sc1"

    monkeypatch.setenv(RESET_VARIABLE, "echo {device} {address}")
    assert target.reset_command()[1:] == ["2", SECOND]
    assert choose_target("card", 2).lock_name == target.lock_name


def test_a_container_with_only_card_2(host, monkeypatch):
    (host.dev / "0").unlink()
    (host.dev / "1").unlink()
    host.plug(2, "0000:e1:00.0")
    assert choose_target("card", 2).selection() == {card.VISIBLE: "0000:e1:00.0"}
    with pytest.raises(InputError, match="0 does not exist; the cards to be had are: 2"):
        choose_target("card", 0)
    monkeypatch.setenv(card.VISIBLE, "0")
    assert card.allowed() == {2: "0000:e1:00.0"}


@pytest.mark.parametrize("visible", ["0", FIRST, "0a:00.0"])
def test_a_schedulers_choice_is_respected(host, monkeypatch, visible):
    monkeypatch.setenv(card.VISIBLE, visible)
    with pytest.warns(UserWarning, match="hides card 0, so card 1"):
        assert choose_target("card") == Card(1, FIRST)
    monkeypatch.setenv(card.VISIBLE, "1")
    with pytest.raises(InputError, match="1 is hidden by TT_VISIBLE_DEVICES"):
        choose_target("card", 1)


@pytest.mark.parametrize("settings", [{}, {card.VISIBLE: "0,1"}, {SIMULATOR: "libttsim.so"}], ids=str)
def test_a_program_selects_its_card_alone_and_gets_its_own_settings_back(host, monkeypatch, settings):
    for name, value in settings.items():
        monkeypatch.setenv(name, value)
    before = dict(os.environ)
    with pytest.raises(ZeroDivisionError), device.selected(choose_target("auto", 1)):
        assert os.environ[card.VISIBLE] == FIRST
        assert SIMULATOR not in os.environ
        raise ZeroDivisionError
    assert os.environ == before
    assert choose_target("card", 0) == Card(0, SECOND)


def test_the_chips_of_a_p300_open_as_p150s_and_have_a_history_each(host):
    host.plug(2, "0000:e1:00.0", "p300c", serial="ONE")
    host.plug(3, "0000:e2:00.0", "p300c", serial="ONE")
    targets = [choose_target("card", number) for number in (2, 3, 0)]
    assert [target.identity()["board_id"] for target in targets] == ["ONE-Ae1", "ONE-Ae2", "Sc1"]
    descriptors = [target.environment(watcher=False).get("TT_MESH_GRAPH_DESC_PATH", "") for target in targets]
    assert ["p150_mesh_graph" in descriptor for descriptor in descriptors] == [True, True, False]
