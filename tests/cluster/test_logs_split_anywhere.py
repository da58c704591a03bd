from hypothesis import given
from hypothesis import strategies as st

from kubectl_lineage.recording.follow.pod_logs import LONGEST_LINE, OutputFilter, whole_lines
from kubectl_lineage.recording.logs import last_lines
from pod_shim.protocol.frames import MARKER, MAX_LINE, find_sealed, to_line

STAMP = b"2030-01-02T03:04:05.000000006Z "
sizes = st.integers(1, 300)
sealed_frames = st.binary(min_size=48, max_size=200)


def pieces_of(log, size):
    return (log[start : start + size] for start in range(0, len(log), size))


@given(st.lists(st.text("ab\r\n", max_size=6) | sealed_frames), sizes)
def test_removing_frames_restores_the_output_however_the_log_is_cut(writes, size):
    log = b"".join(write.encode() if isinstance(write, str) else to_line(write) for write in writes)
    *lines, rest = log.split(b"\n")
    served = b"".join(STAMP + line + b"\n" for line in lines) + (rest and STAMP + rest)
    output = OutputFilter(prompt=False)

    restored = b"".join(map(output.feed, whole_lines(pieces_of(served, size)))) + output.release()

    assert restored == "".join(write for write in writes if isinstance(write, str)).encode()


@given(st.integers(-2 * MAX_LINE, MAX_LINE), st.integers(500, 9000), st.integers(48, 3000))
def test_an_enormous_line_is_cut_into_bounded_blocks_but_never_within_a_frame(offset, size, frame_size):
    frame = bytes(frame_size)
    log = b"x" * (LONGEST_LINE + offset) + to_line(frame).strip() + b"y" * 3 * LONGEST_LINE

    blocks = list(whole_lines(pieces_of(log, size)))

    assert b"".join(blocks) == log
    assert max(map(len, blocks)) <= LONGEST_LINE + size
    assert [found for block in blocks for found in find_sealed(block)] == [frame]


@given(st.lists(st.sampled_from([STAMP, b"\n", b"\r", MARKER, b'{"lineage":"', b'"}', b"AAAA", b".", b"\xff"])), sizes)
def test_no_noise_before_a_frame_hides_it_or_the_output_after_it(noise, size):
    frame = bytes(60)
    blocks = list(whole_lines(pieces_of(b"".join(noise) + to_line(frame) + b"the end\n", size)))
    output = OutputFilter(prompt=False)

    assert [found for block in blocks for found in find_sealed(block)][-1] == frame
    assert (b"".join(map(output.feed, blocks)) + output.release()).endswith(b"the end\n")


@given(st.text("ab\n"), sizes, st.integers(0, 5))
def test_the_tail_is_the_last_lines_however_the_log_is_cut(text, size, number):
    lines = text.encode().splitlines(keepends=True)
    assert last_lines(pieces_of(text.encode(), size), number) == b"".join(lines[max(len(lines) - number, 0) :])
