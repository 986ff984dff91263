from dataclasses import replace
from pathlib import Path

import pytest

import stjscc
from stjscc import Result, Setting
from stjscc.training.cli import main
from stjscc.training.evaluation.point import Point

SISO = Setting("multiplexing", 1, 1, "1/24")
POINTS = [
    Point(snr, snr + 240 * ratio, 0.5, ratio=ratio, metrics={"$cost": 1, "fid": 1 / ratio})
    for ratio in (1 / 24, 1 / 12)
    for snr in (7, 10)
]
KODAK = Result(POINTS, "mine", SISO, {"awgn": True}, "kodak", "test", 24)


def drawn(figure):
    """Each curve's label, and its points."""
    lines = [line for line in figure.axes[0].lines if line.get_linestyle() != "None"]
    labels = [text.get_text() for text in figure.legends[0].texts]
    return {label: line.get_xydata().tolist() for label, line in zip(labels, lines, strict=True)}


def test_a_sweep_is_cut_along_either_axis():
    assert drawn(stjscc.plot([KODAK], ["A"])) == {
        "A at ratio 1/24": [[7, 17], [10, 20]],
        "A at ratio 1/12": [[7, 27], [10, 30]],
    }
    figure = stjscc.plot([KODAK], x="ratio", y="FID")
    assert drawn(figure)["mine, AWGN at 7 dB"] == [[1 / 24, 24], [1 / 12, 12]]
    assert [tick.get_text() for tick in figure.axes[0].get_xticklabels()] == ["1/24", "1/12"]
    one_snr = replace(KODAK, points=POINTS[::2])
    assert drawn(stjscc.plot([one_snr], ["A"])) == {"A": [[1 / 24, 17], [1 / 12, 27]]}


def test_error_bars_span_one_standard_error_each_way():
    bars = stjscc.plot([KODAK]).axes[0].collections[0].get_segments()
    assert [bar.tolist() for bar in bars] == [[[7, 16.5], [7, 17.5]], [[10, 19.5], [10, 20.5]]]
    assert not stjscc.plot([KODAK], error_bars=False).axes[0].collections


def test_what_a_result_lacks_is_named():
    with pytest.raises(ValueError, match=r"mine, AWGN has no score lpips. It has: psnr_db, .*fid"):
        stjscc.plot([KODAK], y="lpips")
    with pytest.raises(ValueError, match="bare does not give its ratio"):
        stjscc.plot([Result([Point(1, 20)], "bare")], x="ratio")


def test_published_curves_keep_to_the_results_snr_or_ratio():
    (curve,) = stjscc.published([KODAK], ["BPG-LDPC"], x="ratio")
    assert [point.psnr_db for point in curve.points] == [28.9, 31.5, 33.3, 34.8]
    (curve,) = stjscc.published([KODAK], ["bpg-ldpc"], x="snr")
    assert [point.psnr_db for point in curve.points] == [31.5, 34.8]
    cifar = replace(KODAK, data="/data/batches", images=10_000)
    assert [curve.method for curve in stjscc.published([cifar], x="ratio")] == ["DeepJSCC-l++"]
    faded = replace(cifar, setting=Setting(), channel={}, points=[Point(13, 30, ratio=1 / 8)])
    assert stjscc.published([faded], ["alamouti"])[0].curve[13] == 33.44
    with pytest.raises(ValueError, match="witt is not among the curves that match: multiplexing"):
        stjscc.published([faded], ["witt"])


@pytest.mark.parametrize(
    "other",
    [
        {"channel": {}},
        {"images": 12},
        {"data": "/my/photos", "split": "all"},
        {"data": "bundled"},
        {"points": POINTS[::2]},
    ],
)
def test_published_curves_are_never_drawn_for_other_conditions(other):
    with pytest.raises(ValueError, match="no published curve"):
        stjscc.published([replace(KODAK, **other)], x="ratio")


def test_the_command_adds_published_curves_with_their_credit():
    replace(KODAK, data="/data/Kodak24", split="all").save("a.json")
    main(["plot", "a.json", "--x", "ratio", "--published", "--out", "all.svg"])
    main(["plot", "a.json", "--x", "ratio", "--published", "witt", "--out", "one.svg"])
    every, one = (Path(name).read_text("utf-8") for name in ("all.svg", "one.svg"))
    assert ("VTM at capacity" in every, "VTM at capacity" in one) == (True, False)
    assert "WITT at 10 dB" in one
    assert "KeYang8/WITT" in one
