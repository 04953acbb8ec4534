"""Makes small videos whose frames show their own numbers, and damages them."""

from fractions import Fraction

import av
import numpy as np

HEIGHT, WIDTH = 32, 64
BITS = 8  # each is a black or white stripe, which survives any codec
SOUND_RATE = 8000
B_FRAMES = {"x264-params": "bframes=3:b-adapt=0:keyint=12:scenecut=0"}


def numbered(count):
    """Return frames that show the numbers from 0."""
    frames = []
    for number in range(count):
        stripes = np.array([255 * (number >> bit & 1) for bit in range(BITS)], np.uint8)
        row = stripes.repeat(WIDTH // BITS)
        frames.append(np.tile(row[None, :, None], (HEIGHT, 1, 3)))
    return frames


def number_in(pixels):
    """Read the number that a frame of any size shows."""
    stripes = np.array_split(pixels, BITS, axis=1)
    return sum(1 << bit for bit, stripe in enumerate(stripes) if stripe.mean() > 127)


def film(
    path,
    frames,
    codec="libx264",
    *,
    rate=10,
    options=None,
    pix_fmt="yuv420p",
    milliseconds=None,
    sound_seconds=0,
    container=None,
    container_options=None,
    prepare=None,
):
    """Write BGR frames. `milliseconds` has the time of each, and `prepare` may change the stream before it starts."""
    with av.open(f"file:{path}", "w", format=container, container_options=container_options) as output:
        stream = output.add_stream(codec, rate, dict(options or {}))
        stream.height, stream.width = frames[0].shape[:2]
        stream.pix_fmt = pix_fmt
        stream.thread_count = 1
        tick = Fraction(1, 1000) if milliseconds else 1 / Fraction(rate)
        stream.codec_context.time_base = tick
        if prepare:
            prepare(stream)
        if sound_seconds:
            add_sound(output, sound_seconds)
        for pixels, timestamp in zip(frames, milliseconds or range(len(frames)), strict=True):
            frame = av.VideoFrame.from_ndarray(pixels, format="bgr24").reformat(
                format=pix_fmt,
                dst_colorspace="ITU709" if stream.colorspace == 1 else "ITU601",
                dst_color_range=stream.color_range,
            )
            frame.pts = timestamp
            frame.time_base = tick
            output.mux(stream.encode(frame))
        output.mux(stream.encode(None))
    return path


def add_sound(output, seconds):
    stream = output.add_stream("aac", SOUND_RATE, layout="mono")
    silence = av.AudioFrame.from_ndarray(np.zeros((1, seconds * SOUND_RATE), np.float32), "fltp", "mono")
    silence.sample_rate = SOUND_RATE
    silence.pts = 0
    output.mux(stream.encode(silence))
    output.mux(stream.encode(None))


def copied(source, target, retime):
    """Copy a video's packets to another file. `retime` gets each with its position, and may change its timestamps."""
    with av.open(source) as original, av.open(target, "w") as output:
        stream = output.add_stream_from_template(original.streams.video[0])
        packets = (packet for packet in original.demux(video=0) if packet.size)
        for position, packet in enumerate(packets):
            retime(position, packet)
            packet.stream = stream
            output.mux(packet)
    return target


def packet_bytes(path, number):
    """Return the slice of the file that holds the packet of a frame."""
    with av.open(path) as container:
        packets = [packet for packet in container.demux(video=0) if packet.size]
        packet = sorted(packets, key=lambda packet: packet.pts)[number]
        start = path.read_bytes().index(bytes(packet), packet.pos)
        return slice(start, start + packet.size)


def blank_out(path, part):
    content = bytearray(path.read_bytes())
    content[part] = bytes(part.stop - part.start)
    path.write_bytes(content)


def seconds_of(path):
    """Return the time of each frame as a player has it, from the first."""
    with av.open(path) as container:
        times = [frame.time for frame in container.decode(video=0)]
    return [time - times[0] for time in times]
