import pickle

import pytest

from kmeans_fast._io import InputError, Parameter, read_table


def format_option(parameter):
    return f"--{parameter.name} {parameter.value}"


def test_each_interface_formats_the_parameters():
    advice = t"pass {Parameter('decimal', ',')}"
    error = pickle.loads(pickle.dumps(InputError(t"row {1234:,}: {'--x'!r}; {advice}")))
    assert str(error) == "row 1,234: '--x'; pass decimal=','"
    assert error.format_message(format_option) == "row 1,234: '--x'; pass --decimal ,"
    assert (error.parameter, InputError("no parameter").parameter) == ("decimal", None)


@pytest.mark.parametrize(
    ("name", "value"),
    [("sheet", 1), ("encoding", "?"), ("separator", "ab"), ("decimal", ";"), ("header", -1)],
)
def test_invalid_read_option_is_named(write_text, name, value):
    with pytest.raises(InputError) as raised:
        read_table(write_text("x\n1\n"), **{name: value})
    assert raised.value.parameters == [name]
    assert "--" not in str(raised.value)
