import dataclasses
from fractions import Fraction

import msgspec
import pytest
from helpers import SCRAMBLED

from stjscc import CompactModel, PaperModel, Setting, reference
from stjscc.training.link.records import SettingRecord


@pytest.mark.parametrize(
    ("scheme", "l"), [("multiplexing", 1152), ("ostbc-1/2", 192), ("ostbc-3/4", 288)]
)
def test_lengths_are_those_of_section_4(scheme, l):
    setting = Setting(scheme, nt=3, nr=1, ratio="1/8")
    assert (setting.channel_uses((32, 32)), setting.latent_length((32, 32))) == (384, l)


def test_spellings_name_one_setting():
    ratios = ["1/8", " 1 / 8 ", "0.125", 0.125, Fraction(1, 8), "3/24"]
    schemes = ["alamouti", "Alamouti", reference.get_code("alamouti")]
    assert {Setting(scheme, ratio=ratio) for scheme in schemes for ratio in ratios} == {Setting()}
    assert Setting(ratio=5 / 24).ratio == Fraction(5, 24)
    assert Setting("ostbc-3/4").nt == 3
    assert dataclasses.replace(Setting(), nr=4) == Setting(nr=4)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"ratio": "1/0"}, "look like"),
        ({"ratio": "0,125"}, "look like"),
        ({"ratio": "nan"}, "look like"),
        ({"ratio": "1e999999999"}, "look like"),
        ({"ratio": 8}, "at most 2"),
        ({"ratio": "-1/8"}, "above 0"),
        ({"nt": 3}, "alamouti needs nt=2"),
        ({"scheme": "ostbc-1/2", "nt": 5}, "needs nt=3 or 4"),
        ({"scheme": "lerned"}, "Choose from: .*golden.*learned, auto"),
        ({"scheme": "learned"}, "takes a rate"),
        ({"rate": 1}, "no other does"),
        ({"scheme": "learned", "rate": "4/3"}, "multiple of 1/4 from 1 to 2, not 4/3"),
        ({"scheme": "learned", "rate": 3}, "from 1 to 2"),
        ({"scheme": "learned", "rate": 1, "nt": 1}, "needs nt=2, 3 or 4"),
        ({"nr": 0}, "nr must be"),
        ({"nr": 1.5}, "nr must be"),
        ({"scheme": "multiplexing", "nt": 10**6}, "from 1 to 16"),
        ({"scheme": SCRAMBLED, "nt": 3}, "needs nt=2"),
        ({"scheme": dataclasses.replace(SCRAMBLED, name="alamouti")}, "its own name"),
    ],
)
def test_refusals(options, message):
    with pytest.raises(ValueError, match=message):
        Setting(**options)


@pytest.mark.parametrize(
    ("setting", "k", "message"),
    [
        (Setting(ratio="1/7"), 438, "multiples of 1/96. Nearest: 13/96 and 7/48"),
        (Setting("ostbc-3/4", ratio="1/72"), 40, r"multiples of 1/24. Nearest: 1/24\."),
    ],
    ids=str,
)
def test_any_ratio_gives_whole_blocks_and_only_a_grid_refuses_it(setting, k, message):
    assert setting.channel_uses((32, 32)) == k
    for ask in (lambda s: s.values_per_patch, lambda s: s.grid((8, 8)), CompactModel, PaperModel):
        with pytest.raises(ValueError, match=message):
            ask(setting)


def test_padding_is_the_least_that_fills_whole_blocks():
    setting = Setting("ostbc-1/2", ratio="1/8")  # 6 values a patch, and 8 a block
    assert setting.grid((1, 1)) == (1, 4)
    assert setting.grid((33, 31)) == (9, 8)
    assert setting.grid((33, 33)) == (10, 10)


@pytest.mark.parametrize(
    "setting",
    [
        Setting("ostbc-3/4", ratio="5/24"),
        Setting(SCRAMBLED),
        Setting("learned", 3, rate=1.5),
        Setting("auto"),
    ],
)
def test_json_round_trip(setting):
    text = msgspec.json.encode(SettingRecord.of(setting))
    assert msgspec.json.decode(text, type=SettingRecord).setting == setting
