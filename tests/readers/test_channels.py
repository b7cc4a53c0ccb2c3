import numpy as np
import pytest

from tables import STEPS, WAVE, signals, table, values, write
from undula.core.errors import Invalid
from undula.readers import Channels, ReadOptions, Signal, read_labelled
from undula.readers.channels import conform

MODEL = Channels(2, ("drive (V)", "fan"), ("V", "g"))


@pytest.mark.parametrize(
    ("header", "columns"),
    [
        ("drive (V),fan", [WAVE, -WAVE]),
        ("FAN,Drive", [-WAVE, WAVE]),
        ("fan [m/s²],drive_mV", [-WAVE * 9.80665, WAVE * 1000]),
        ("fan,spare,drive\nmg,-,Volt", [-WAVE * 1000, [""] + [1.5] * 59, WAVE]),
        ("label,fan,drive (MV)", [STEPS // 30, -WAVE, WAVE * 1000]),
        ("", [WAVE, -WAVE]),
    ],
)
def test_channels_are_matched_by_name_and_converted(header, columns):
    assert values(signals(table(header, *columns), MODEL)) == pytest.approx(np.array([WAVE, -WAVE]))


def test_other_names_count_by_position_only_when_they_are_listed():
    text = table("b,a", -WAVE, WAVE)
    with pytest.raises(Invalid, match=r"no column is named drive \(V\), fan.*--columns"):
        signals(text, MODEL)
    assert np.array_equal(values(signals(text, MODEL, columns="a,b")), [WAVE, -WAVE])
    assert np.array_equal(values(signals(table("fan,a", -WAVE, WAVE), MODEL, columns=[1, 2])), [WAVE, -WAVE])


@pytest.mark.parametrize(
    ("unit", "value", "wanted", "expected"),
    [
        ("µV", 2500, "mV", 2.5),
        ("°F", 212, "°C", 100),
        ("degC", 0, "K", 273.15),
        ("psi", 14.5037738, "kPa", 100),
        ("rpm", 60, "°/s", 360),
        ("MW", 1, "mW", 1e9),
        ("furlong", 3, "Furlong", 3),
    ],
)
def test_each_signal_is_converted_for_a_model_of_one_channel(unit, value, wanted, expected):
    read = signals(f"time,a,b\n(s),({unit}),({unit})\n0,{value},{value}\n", Channels(1, ["CH1"], [wanted]))
    assert values(read) == pytest.approx(np.full((2, 1), expected))
    assert f"a ({unit}, as {wanted})" in read.account


@pytest.mark.parametrize("header", ["CH1 (mA)", "CH1 [furlong]", "CH1\ncounts"])
def test_a_unit_that_cannot_be_converted_is_refused(header):
    with pytest.raises(Invalid, match="cannot be converted to V") as caught:
        signals(table(header, WAVE), Channels(1, ["CH1"], ["V"]))
    assert caught.value.code == "units"


@pytest.mark.parametrize("name", ["V(out)", "ch_A", "Temp (inlet)"])
def test_a_name_is_not_taken_for_a_unit(name):
    assert signals(table(name, WAVE))[0].units == ()


def test_a_signal_in_hand_is_conformed_alike():
    signal = Signal("x", np.array([-WAVE, WAVE * 1000]), channel_names=("fan", "drive"), units=("", "mV"))
    assert conform(signal, MODEL).values == pytest.approx(np.array([WAVE, -WAVE]))


def test_training_files_take_the_first_ones_order_and_units(tmp_path):
    files = {
        "a/0.csv": table("x (V),y (A)", WAVE, -WAVE),
        "b/0.csv": table("y (mA),x (V)", -1e3 * WAVE, WAVE),
    }
    first, second = read_labelled(write(tmp_path, files), ReadOptions())
    assert (second.channel_names, second.units) == (("x (V)", "y (A)"), ("V", "A"))
    assert second.values == pytest.approx(first.values)
    with pytest.raises(Invalid, match=r"c/0.csv: no column is named y"):
        read_labelled(write(tmp_path, {"c/0.csv": table("x,z", WAVE, WAVE)}), ReadOptions())


def test_the_account_names_the_time_column_the_rate_and_the_signals():
    text = table("Time,CH1,state,\x1b[2Jb\n(ms),(mV),,(A)", STEPS / 4, WAVE, ["ok"] * 60, WAVE)
    assert signals(text).account == (
        "a.csv: 60 rows; time from column 1 (Time), in ms, 4,000 Hz; signals: CH1 (mV), \\x1b[2Jb (A); left out: state"
    )
