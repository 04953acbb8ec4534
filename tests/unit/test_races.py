"""The rules on races, on records that are written by hand."""

import hypothesis
import pytest
from hypothesis import strategies as st
from support.records import DRAM, PAGE, TENSOR, Kernel, core, page, record_of

from tt_sceneseg.cost.counting import work_of
from tt_sceneseg.cost.work import Estimate
from tt_sceneseg.program.instrument.events import Awaited, Flag, Kind
from tt_sceneseg.program.races.judgement import judgement_of

TILES = 5
READY, ARRIVED = 0x100, 0x110  # two semaphores
BOTH_RECEIVERS = core(1) << 12 | core(2)


def messages(*kernels):
    races, gap = judgement_of(record_of(*kernels))
    assert gap is None
    return [race.message for race in races]


def pipeline():
    """Updates a tensor in place through all four processors."""
    reader, writer, unpacker, packer = (Kernel(0, name) for name in ("reader", "writer", "unpacker", "packer"))
    for tile in range(TILES):
        reader.read(DRAM, tile * PAGE, reader.reserve(0))
        reader.barrier(Awaited.READS_LANDED)
        reader.push(0)
        unpacker.wait(0)
        unpacker.unpack(0)
        unpacker.pop(0)
        packer.note(Kind.PASSED_WAIT, "unpacker wait")
        packer.reserve(1)
        packer.note(Kind.TAKE_REGISTERS, "registers")
        packer.pack(1)
        packer.note(Kind.HAND_OVER_REGISTERS, "release")
        packer.push(1)
        writer.write(writer.wait(1), DRAM, tile * PAGE)
        writer.barrier(Awaited.WRITES_LEFT)
        writer.pop(1)
    writer.barrier(Awaited.WRITES_LANDED)
    return [reader, writer, unpacker, packer]


def multicast():
    """The stock matmul's idiom: a linked multicast and its semaphore, once both receivers are ready."""
    sender = Kernel(0)
    sender.semaphore(Kind.SEMAPHORE_SET, ARRIVED, 1, "valid")
    for tile in range(TILES):
        sender.read(DRAM, tile * PAGE, page(0, 0))
        sender.barrier(Awaited.READS_LANDED)
        sender.semaphore(Kind.SEMAPHORE_WAIT, READY, 2, "wait for receivers")
        sender.semaphore(Kind.SEMAPHORE_SET, READY, 0, "reset")
        sender.write(page(0, 0), BOTH_RECEIVERS, page(0, tile), "data", Flag.MULTICAST | Flag.LINKED)
        sender.write(ARRIVED, BOTH_RECEIVERS, ARRIVED, "signal", Flag.MULTICAST, size=4, value=1)
        sender.barrier(Awaited.WRITES_LEFT, "sender flush")
    kernels = [sender]
    for x in (1, 2):
        receiver, writer = Kernel(x), Kernel(x, "writer")
        for tile in range(TILES):
            receiver.reserve(0)
            receiver.semaphore(Kind.SEMAPHORE_SET, ARRIVED, 0, "invalid")
            receiver.increment(core(0), READY)
            receiver.semaphore(Kind.SEMAPHORE_WAIT, ARRIVED, 1, "wait for sender")
            receiver.push(0)
            writer.write(writer.wait(0), DRAM, (x * TILES + tile) * PAGE)
            writer.barrier(Awaited.WRITES_LANDED)
            writer.pop(0)
        kernels += [receiver, writer]
    return kernels


REMOVED = [
    (pipeline, "reader reserve", "fills circular buffer 0 at reader push:1 without having reserved"),
    (pipeline, "reads_landed", "pushes circular buffer 0 at reader push:1 before the read at read:1 has landed"),
    (pipeline, "unpacker wait", "uses circular buffer 0 at unpacker unpack:1 without having waited"),
    (pipeline, "packer reserve", "fills circular buffer 1 at packer pack:1 without having reserved"),
    (pipeline, "registers", "registers at packer pack:1 without waiting for them: tile_regs_wait is missing"),
    (pipeline, "writer wait", "uses circular buffer 1 at writer pop:1 without having waited"),
    (pipeline, "writes_left", "pops circular buffer 1 at writer pop:1 before the write at write:1 has left"),
    (pipeline, "writes_landed", "ends before the transfer at write:1 is acknowledged"),
    (multicast, "reads_landed", "sends data at data:1 before the read at read:1 has landed"),
    (multicast, "wait for receivers", "the reader kernel on core (0,0)"),
    (multicast, "wait for sender", "no wait puts them in order"),
    (multicast, "sender flush", "starts a read at read:1 before the write at data:1 has left"),
    (multicast, "reader reserve", "without having reserved"),
]


@pytest.mark.parametrize("launch", [pipeline, multicast])
@hypothesis.given(order=st.permutations(range(5)))
def test_a_right_launch_has_no_race_in_any_order_of_its_processors(launch, order):
    kernels = launch()
    assert messages(*(kernels[index] for index in order if index < len(kernels))) == []


@pytest.mark.parametrize(("launch", "line", "told"), REMOVED)
@hypothesis.settings(max_examples=8)
@hypothesis.given(order=st.permutations(range(5)))
def test_each_wait_that_is_removed_is_a_race_in_any_order(launch, line, told, order):
    kernels = launch()
    for kernel in kernels:
        kernel.without(line)
    races = judgement_of(record_of(*(kernels[index] for index in order if index < len(kernels)))).races
    assert told in races[0].message
    assert len(races) == 1 or launch is multicast


def test_two_mistakes_on_one_buffer_are_both_told():
    reader, writer = Kernel(0), Kernel(0, "writer")
    for tile in range(TILES):
        reader.read(DRAM, tile * PAGE, reader.reserve(0))
        reader.push(0)
        writer.write(writer.wait(0), DRAM, (TILES + tile) * PAGE)
        writer.pop(0)
    first, second = messages(reader, writer)
    assert "no read barrier" in first and "no flush" in second


def announced(between, signal, address=None, uses_a_pointer=False):
    """One core writes to another, or to DRAM, and signals. The other then takes the data."""
    sender, receiver = Kernel(0), Kernel(1)
    sender.write(page(0, 0), *(address or (core(1), page(1, 0))))
    if between:
        sender.barrier(between)
    if signal == "increment":
        sender.increment(core(1), ARRIVED)
    else:
        sender.write(READY, core(1), ARRIVED, "set", flags=1 << 13 if signal == "other channel" else 0, size=4, value=1)
    sender.barrier(Awaited.WRITES_LANDED)
    sender.barrier(Awaited.ATOMICS_LANDED)
    receiver.semaphore(Kind.SEMAPHORE_WAIT, ARRIVED, 1, "wait")
    if not uses_a_pointer:
        receiver.read(*(address or (core(1), page(1, 0))), page(2, 0))
        receiver.barrier(Awaited.READS_LANDED)
    return messages(sender, receiver)


@pytest.mark.parametrize("uses_a_pointer", [False, True])
@pytest.mark.parametrize(
    ("between", "signal", "overtakes"),
    [
        (Awaited.WRITES_LANDED, "increment", False),
        (Awaited.WRITES_LEFT, "increment", True),
        (None, "set", False),
        (Awaited.WRITES_LEFT, "other channel", True),
    ],
)
def test_only_a_write_on_the_same_route_stays_behind_its_data(between, signal, overtakes, uses_a_pointer):
    found = announced(between, signal, uses_a_pointer=uses_a_pointer)
    assert ["can overtake the write at write:1" in message for message in found] == [True] * overtakes


def test_a_signal_can_overtake_a_write_into_the_receivers_tensor():
    (message,) = announced(Awaited.WRITES_LEFT, "increment", address=(core(1), TENSOR), uses_a_pointer=True)
    assert "can overtake the write at write:1" in message


def test_a_signal_says_nothing_of_a_write_that_went_elsewhere():
    (message,) = announced(Awaited.WRITES_LEFT, "set", address=(DRAM, 0))
    assert "signals a semaphore at set:1 that can overtake" in message
    assert announced(Awaited.WRITES_LANDED, "set", address=(DRAM, 0)) == []


@pytest.mark.parametrize(
    ("following", "told"),
    [
        (lambda kernel: kernel.read(DRAM, 0, page(1, 0)), "at read:1 inside the link that it opened at linked:1"),
        (lambda kernel: kernel.increment(core(1), READY), "at increment:1 inside the link"),
        (
            lambda kernel: kernel.write(page(0, 0), core(1) << 12 | core(1), TENSOR, flags=Flag.MULTICAST),
            "inside the link",
        ),
        (lambda kernel: None, "ends inside the link that it opened at linked:1"),
    ],
)
def test_a_link_must_end_on_its_own_route(following, told):
    sender = Kernel(0)
    sender.write(page(0, 0), BOTH_RECEIVERS, page(0, 0), "linked", Flag.MULTICAST | Flag.LINKED)
    following(sender)
    for awaited in (Awaited.READS_LANDED, Awaited.WRITES_LANDED, Awaited.ATOMICS_LANDED):
        sender.barrier(awaited)
    (message,) = messages(sender)
    assert told in message


@pytest.mark.parametrize(("awaited", "at", "is_race"), [(2, "barrier", False), (3, "barrier", True), (2, "read", True)])
def test_a_transactions_barrier_waits_for_its_own_reads_and_a_throttle_for_none(awaited, at, is_race):
    reader = Kernel(0)
    reader.read(DRAM, 0, reader.reserve(0), transaction=2)
    reader.barrier(Awaited.TRANSACTION_LANDED, at, transaction=awaited)
    reader.read(DRAM, PAGE, page(1, 0), transaction=2)
    reader.push(0)
    reader.barrier(Awaited.READS_LANDED)
    writer = Kernel(0, "writer")
    writer.wait(0)
    assert len(messages(reader, writer)) == is_race


def test_a_processor_may_push_its_own_scratch_space_before_its_barrier():
    reader = Kernel(0)
    reader.read(DRAM, 0, reader.reserve(0))
    reader.push(0)
    reader.barrier(Awaited.READS_LANDED)
    reader.wait(0)
    assert messages(reader) == []


def test_a_barrier_for_a_later_read_does_not_end_an_earlier_one_of_the_same_bytes():
    reader = Kernel(0)
    reader.read(DRAM, 0, page(0, 0), "first", transaction=1)
    reader.read(DRAM, 0, page(1, 0), transaction=2)
    reader.barrier(Awaited.TRANSACTION_LANDED, transaction=2)
    reader.write(page(2, 0), DRAM, 0)
    reader.barrier(Awaited.READS_LANDED)
    reader.barrier(Awaited.WRITES_LANDED)
    (message,) = messages(reader)
    assert "before the read at first:1 has landed" in message


def gather(wait, value, order):
    """Two cores each send a page and add 1. The receiver waits, and then uses the first one's page."""
    receiver, *senders = Kernel(0), Kernel(1), Kernel(2)
    for index, sender in enumerate(senders):
        sender.write(page(0, 0), core(0), page(1, index))
        sender.barrier(Awaited.WRITES_LANDED)
        sender.increment(core(0), ARRIVED)
        sender.barrier(Awaited.ATOMICS_LANDED)
    receiver.semaphore(wait, ARRIVED, value, "wait")
    receiver.write(page(1, 0), DRAM, 0)
    receiver.barrier(Awaited.WRITES_LANDED)
    return messages(*([receiver, *senders][index] for index in order))


@hypothesis.given(order=st.permutations(range(3)))
def test_a_wait_for_one_of_two_signals_does_not_tell_whose_it_was(order):
    assert gather(Kind.SEMAPHORE_WAIT, 2, order) == []
    (message,) = gather(Kind.SEMAPHORE_WAIT_MIN, 1, order)
    assert "no wait puts them in order" in message


@pytest.mark.parametrize(("wait", "is_race"), [(Kind.SEMAPHORE_WAIT, True), (Kind.SEMAPHORE_WAIT_MIN, False)])
def test_a_wait_for_an_exact_value_can_miss_it_if_the_sender_runs_ahead(wait, is_race):
    waiter, signaller = Kernel(0), Kernel(1)
    for count in (1, 2):
        signaller.increment(core(0), READY)
        waiter.semaphore(wait, READY, count, "wait")
    signaller.barrier(Awaited.ATOMICS_LANDED)
    assert ["for an exact value" in message for message in messages(waiter, signaller)] == [True] * is_race


@pytest.mark.parametrize(("awaited", "is_race"), [(1, True), (2, False)])
def test_a_processor_learns_only_the_step_that_it_waits_for_of_another_on_its_core(awaited, is_race):
    reader, writer = Kernel(0), Kernel(0, "writer")
    for step in (1, 2):
        reader.read(DRAM, step * PAGE, page(0, step))
        reader.barrier(Awaited.READS_LANDED)
        reader.semaphore(Kind.SEMAPHORE_SET, READY, step, "step")
    writer.semaphore(Kind.SEMAPHORE_WAIT_MIN, READY, awaited, "wait")
    writer.write(page(0, 2), DRAM, 0)
    writer.barrier(Awaited.WRITES_LANDED)
    assert len(messages(reader, writer)) == len(messages(writer, reader)) == is_race


@pytest.mark.parametrize(("values", "is_race"), [((1, 2), True), ((1, 1), False)])
def test_two_cores_may_write_the_same_bytes_only_with_the_same_values(values, is_race):
    kernels = [Kernel(0), Kernel(1)]
    for kernel, value in zip(kernels, values, strict=True):
        kernel.write(page(0, 0), DRAM, 0, value=value)
        kernel.barrier(Awaited.WRITES_LANDED)
    assert len(messages(*kernels)) == is_race


def test_to_pass_on_data_that_has_happened_to_arrive_is_still_a_race():
    sender, receiver = Kernel(0), Kernel(1)
    sender.write(page(0, 0), core(1), page(1, 0), value=7)
    receiver.write(page(1, 0), DRAM, 0, value=7)
    for kernel in (sender, receiver):
        kernel.barrier(Awaited.WRITES_LANDED)
    (message,) = messages(sender, receiver)
    assert "no wait puts them in order" in message


def test_a_reset_that_can_lose_a_signal_is_a_race():
    waiter, signaller = Kernel(0), Kernel(1)
    waiter.semaphore(Kind.SEMAPHORE_SET, READY, 0, "reset")
    waiter.semaphore(Kind.SEMAPHORE_WAIT, READY, 1, "wait")
    signaller.increment(core(0), READY)
    signaller.barrier(Awaited.ATOMICS_LANDED)
    for order in ([waiter, signaller], [signaller, waiter]):
        (message,) = messages(*order)
        assert "sets a semaphore at reset:1 while the reader kernel on core (1,0) signals it" in message


def test_a_source_that_changes_before_its_flush_is_a_race():
    writer = Kernel(0, "writer")
    writer.write(page(0, 0), DRAM, 0)
    writer.note(Kind.SOURCE_CHANGED, "barrier", write=0)
    writer.barrier(Awaited.WRITES_LANDED)
    (message,) = messages(writer)
    assert message.startswith("the writer kernel lets the source of the write at write:1 change")


def test_where_a_kernel_polls_only_the_rules_that_still_hold_are_applied():
    kernels = multicast()
    for kernel in kernels:
        kernel.without("wait for sender")
    kernels[1].note(Kind.UNSEEN, "poll")
    assert judgement_of(record_of(*kernels)) == (
        [],
        "the reader kernel synchronises at poll:1 in a way that cannot be followed",
    )
    kernels[0].without("reads_landed")
    assert "no read barrier" in judgement_of(record_of(*kernels)).races[0].message


def test_a_look_at_a_word_is_taken_for_a_poll_only_where_a_signal_has_no_wait():
    kernels = multicast()
    kernels[1].note(Kind.LOOK, "look")
    assert messages(*kernels) == []
    kernels[1].without("wait for sender")
    assert judgement_of(record_of(*kernels)) == (
        [],
        "the reader kernel synchronises at look:1 in a way that cannot be followed",
    )


def test_a_wait_that_nothing_recorded_ends_is_no_pass():
    waiter = Kernel(0)
    waiter.semaphore(Kind.SEMAPHORE_WAIT, READY, 1, "wait")
    assert (
        judgement_of(record_of(waiter)).gap == "nothing that was recorded ends the wait of the reader kernel at wait:1"
    )


def test_a_multicast_is_counted_once():
    work = work_of(record_of(*multicast()), Estimate(0, "launch"))
    assert (work.cores, work.dram_bytes, work.bytes) == (3, 3 * TILES * PAGE, TILES * (4 * PAGE + 4))


@pytest.mark.parametrize(("second_source", "races"), [(core(0), 0), (DRAM, 1)])
def test_two_reads_may_overlap_only_if_both_bring_zeros(second_source, races):
    zeros = 0x3000
    reader = Kernel(0)
    reader.read(core(0), zeros, page(0, 0))
    reader.read(second_source, zeros, page(0, 0) + PAGE // 2)
    reader.barrier(Awaited.READS_LANDED)
    assert len(messages(reader)) == races
