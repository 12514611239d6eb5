"""Files as recorders, telephones and streams really leave them."""

import io
import struct

import av
import numpy as np
import pytest

from tests.clips import encode, probe_clip, samples_of
from voxseal.audio.decode import decode
from voxseal.audio.excerpt import decode_excerpt
from voxseal.errors import AudioError

JOHN, CORI = samples_of(probe_clip("john")), samples_of(probe_clip("cori"))
TIME = np.arange(20 * 16_000) / 16_000
SWEEP = np.sin(2 * np.pi * (200 + 30 * TIME) * TIME) / 2

# Container -> a codec, the name of the sound's chunk, and the place and form of its size.
CHUNKED = {
    "wav": ("pcm_s24le", b"data", 4, "<I"),
    "wav with ADPCM": ("adpcm_ima_wav", b"data", 4, "<I"),
    "w64": ("pcm_s16le", b"data", 16, "<Q"),
    "aiff": ("pcm_s16be", b"SSND", 4, ">I"),
    "caf": ("pcm_s16le", b"data", 4, ">Q"),
    "wav as RF64": ("pcm_s16le", b"ds64", 16, "<Q"),
    "au": ("pcm_mulaw", b".snd", 8, ">I"),
}


def understated(kind, samples, size):
    codec, name, offset, form = CHUNKED[kind]
    options = {"rf64": "always"} if "RF64" in kind else None
    whole = encode(samples, container=kind.split()[0], codec=codec, options=options)
    data = bytearray(whole)
    struct.pack_into(form, data, data.index(name) + offset, size)
    return whole, bytes(data)


def likeness(samples, original):
    """The best correlation of `original` with any stretch of `samples`."""
    size = len(samples) + len(original)
    spectrum = np.fft.rfft(samples, size) * np.fft.rfft(original, size).conj()
    return np.fft.irfft(spectrum).max() / (original @ original)


@pytest.mark.parametrize("kind", CHUNKED)
@pytest.mark.parametrize("size", [0, 24, 4_097, 8_192])
def test_a_header_that_understates_the_length_loses_no_sound(kind, size):
    whole, short = understated(kind, JOHN, size)
    np.testing.assert_array_equal(decode(short).samples, decode(whole).samples)


@pytest.mark.parametrize("kind", CHUNKED)
def test_a_file_that_was_written_to_a_pipe_is_read(kind):
    class Pipe(io.BytesIO):
        def seekable(self):
            return False

    codec, options = CHUNKED[kind][0], {"rf64": "always"} if "RF64" in kind else None
    piped = encode(JOHN, container=kind.split()[0], codec=codec, options=options, file=Pipe())
    assert likeness(decode(piped).samples[0], JOHN) == pytest.approx(1, abs=0.02)


@pytest.mark.parametrize(
    "trailer",
    [b"LIST\4\0\0\0INFO", b"id3 " + struct.pack("<I", 9_000) + b"x" * 9_000, b"TAG" + b"x" * 125],
    ids=["chunk", "picture", "tag"],
)
def test_what_follows_the_sound_is_not_taken_for_sound(trailer):
    np.testing.assert_array_equal(
        decode(encode(JOHN) + trailer).samples, decode(encode(JOHN)).samples
    )


def test_a_big_endian_wav_is_read_in_its_own_order():
    pcm = (JOHN * 20_000).astype(">i2")
    head = struct.pack(">4sI4s4sI", b"RIFX", 36 + pcm.nbytes, b"WAVE", b"fmt ", 16)
    head += struct.pack(">HHIIHH4sI", 1, 1, 16_000, 32_000, 2, 16, b"data", pcm.nbytes)
    np.testing.assert_array_equal(decode(head + pcm.tobytes()).samples, [pcm / 32768])


@pytest.mark.parametrize(
    ("container", "codec"), [("wav", "pcm_s16le"), ("flac", "flac"), ("ogg", "libopus")]
)
def test_tags_that_are_not_utf_8_do_not_matter(container, codec):
    data = encode(JOHN, container=container, codec=codec, title="Jose_ Mari_a")
    latin = data.replace(b"Jose_ Mari_a", b"Jos\xe9\xe9 Mar\xed\xeda")
    if container == "ogg":
        latin = with_ogg_checksums(latin)
    assert latin != data
    np.testing.assert_array_equal(decode(latin).samples, decode(data).samples)


def with_ogg_checksums(data):
    """Mend the second page, which holds the tags."""
    start = data.index(b"OggS", 4)
    page = bytearray(data[start : data.index(b"OggS", start + 4)])
    page[22:26], checksum = bytes(4), 0
    for byte in page:
        checksum ^= byte << 24
        for _ in range(8):
            checksum = (checksum << 1 ^ 0x104C11DB7) if checksum >> 31 else checksum << 1
    page[22:26] = checksum.to_bytes(4, "little")
    return data[:start] + page + data[start + len(page) :]


@pytest.mark.parametrize(
    ("container", "codec", "rate"),
    [
        ("wav", "pcm_s16le", 44_100),
        ("aiff", "pcm_s16be", 44_100),
        ("w64", "pcm_s16le", 44_100),
        ("caf", "pcm_s16le", 44_100),
        ("ipod", "aac", 44_100),
        ("flac", "flac", 44_100),
        ("ogg", "libopus", 48_000),
        ("mp3", "mp3", 44_100),
        ("adts", "aac", 44_100),
    ],
)
@pytest.mark.parametrize("stereo_first", [False, True])
def test_a_stream_whose_rate_and_layout_change_is_read_through(
    container, codec, rate, stereo_first
):
    parts = [
        encode(JOHN, container=container, codec=codec),
        encode([CORI, 0 * CORI], container=container, codec=codec, rate=rate),
    ]
    left, right = decode(b"".join(parts[::-1] if stereo_first else parts)).samples
    assert len(left) == pytest.approx(len(JOHN) + len(CORI), abs=5_000)
    assert min(likeness(left, JOHN), likeness(right, JOHN), likeness(left, CORI)) > 0.8
    assert likeness(right, CORI) < 0.2


def amr(*kinds):
    """20 ms frames: s is speech at 12.2 kbit/s, c is comfort noise, and n is no data."""
    random = np.random.default_rng(0)
    sizes = {"s": (7, 31), "c": (8, 5), "n": (15, 0)}
    frames = (bytes([sizes[k][0] << 3 | 4]) + random.bytes(sizes[k][1]) for k in "".join(kinds))
    return b"#!AMR\n" + b"".join(frames)


def test_the_frames_that_a_telephone_sends_in_silence_keep_their_time(tmp_path):
    path = tmp_path / "call.amr"
    path.write_bytes(amr("n" * 10, "s" * 40, "cnnnnnnnnn" * 10, "s" * 50))
    whole = decode(path).samples
    assert whole.shape == (1, 4 * 16_000)
    assert whole[0, 3 * 16_000 :].std() > 0
    part = decode_excerpt(path, 2.5, 3.5, name="call").samples
    np.testing.assert_allclose(part, whole[:, 40_000:56_000], atol=1e-4)


def damaged_mp3():
    data = bytearray(encode(SWEEP, container="mp3", codec="mp3"))
    with av.open(io.BytesIO(data)) as container:
        places = [packet.pos for packet in container.demux() if packet.size]
    for at in places[300:303]:
        data[at + 4 : at + 13] = b"\xff" * 9
    return bytes(data)


def two_rates(container, codec, rate):
    first, second = np.split(SWEEP, [5 * 16_000])
    return encode(first, container=container, codec=codec) + encode(
        second, container=container, codec=codec, rate=rate
    )


LONG_FILES = {
    **{
        f"{codec} in {container}": lambda container=container, codec=codec, rate=rate: encode(
            SWEEP, container=container, codec=codec, rate=rate
        )
        for container, codec, rate in [
            ("wav", "pcm_s16le", 44_100),
            ("wav", "pcm_mulaw", 8_000),
            ("wav", "adpcm_ima_wav", 8_000),
            ("wav", "adpcm_ms", 16_000),
            ("wav", "mp3", 16_000),
            ("w64", "pcm_s24le", 16_000),
            ("aiff", "pcm_s16be", 16_000),
            ("au", "pcm_mulaw", 8_000),
            ("caf", "alac", 16_000),
            ("flac", "flac", 16_000),
            ("mp3", "mp3", 44_100),
            ("ogg", "libopus", 48_000),
            ("ipod", "aac", 44_100),
            ("ipod", "alac", 16_000),
            ("adts", "aac", 16_000),
            ("webm", "libopus", 48_000),
            ("mpegts", "mp2", 16_000),
        ]
    },
    "understated": lambda: understated("wav", SWEEP, 8_192)[1],
    "understated caf": lambda: understated("caf", SWEEP, 8_192)[1],
    "tagged": lambda: b"ID3\4\0\0\0\0\1\2" + bytes(130) + understated("wav", SWEEP, 8_192)[1],
    "damaged": damaged_mp3,
    "chained ogg": lambda: two_rates("ogg", "libopus", 48_000),
    "two rates of mp3": lambda: two_rates("mp3", "mp3", 44_100),
}


@pytest.mark.parametrize("kind", LONG_FILES)
def test_an_excerpt_is_that_part_of_the_whole(tmp_path, kind):
    path = tmp_path / "long"
    path.write_bytes(LONG_FILES[kind]())
    whole = decode(path).samples[0]
    for start, end in [(0, 1), (0.6, 2), (10.25, 12), (18, 19.5)]:
        part = decode_excerpt(path, start, end, name="long").samples[0]
        expected = whole[round(start * 16_000) : round(end * 16_000)]
        assert len(part) == pytest.approx(len(expected), abs=1)
        # The sweep's pitch tells the time: 1 Hz is 17 ms.
        pitches = [np.abs(np.fft.rfft(x[:1_600], 64_000)).argmax() / 4 for x in (part, expected)]
        # FFmpeg decodes one frame at the wrong rate where an MP3's rate changes.
        slack = 1.5 if kind == "two rates of mp3" else 0.5
        assert pitches[0] == pytest.approx(pitches[1], abs=slack), start


@pytest.mark.parametrize(
    "kind", ["pcm_s16le in wav", "flac in flac", "libopus in ogg", "aac in adts"]
)
def test_a_file_that_was_cut_off_or_damaged_is_read_or_refused(kind):
    data, random = LONG_FILES[kind]()[:60_000], np.random.default_rng(0)
    assert decode(data[:-7]).samples.shape[1] > 8_000
    for _ in range(20):
        damaged = bytearray(data)
        for at in random.integers(random.choice([100, len(data)]), size=3):
            damaged[at] = random.integers(256)
        try:
            samples = decode(damaged).samples
        except AudioError:
            continue
        assert np.isfinite(samples).all()
