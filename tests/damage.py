"""Damage to JSON, for property tests."""

from copy import deepcopy

from hypothesis import strategies as st

JSON_VALUES = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats() | st.text(max_size=4),
    lambda inner: st.lists(inner, max_size=4) | st.dictionaries(st.text(max_size=2), inner, max_size=2),
    max_leaves=4,
)


def with_a_value_replaced(content, data, value):
    content = deepcopy(content)
    places = list(_slots(content))
    holder, key = places[data.draw(st.integers(0, len(places) - 1))]
    holder[key] = value
    return content


def _slots(holder):
    for key in range(len(holder)) if isinstance(holder, list) else holder:
        yield holder, key
        if isinstance(holder[key], list | dict):
            yield from _slots(holder[key])
