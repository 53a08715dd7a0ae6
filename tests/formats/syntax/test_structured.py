import pytest

import lrviz
from lrviz.formats.syntax.structured import parse


def test_json_may_mix_the_comments_that_deepspeed_accepts():
    text = '{"a": "s3://b/#1", // one\n"b": [1, 2,], # two\n/* three */ "c": 3,}'
    assert parse(text) == {"a": "s3://b/#1", "b": [1, 2], "c": 3}


def test_a_key_that_is_given_twice_is_refused_among_comments_too():
    with pytest.raises(lrviz.InputError, match='"lr" is given twice'):
        parse('{"lr": 1e-3, // the new one\n"lr": 1e-4}')
