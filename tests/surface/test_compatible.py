"""The comparison that guards a release accepts growth, and notices each kind of break."""

import pytest

from tests.surface.compatible import broken


@pytest.mark.parametrize(
    ("old", "new"),
    [
        ("def m.f(a)", "def m.f(a, b=1)"),
        ("def m.f(a)", "def m.f(a=1)"),
        ("def m.f(a, *, b=1)", "def m.f(a, c=None, *, d=..., b=1)"),
        ("def m.f(a, *, b)", "def m.f(a, b)"),
        ("def m.f(a, /)", "def m.f(b)"),
        ("async def m.f(*a, **b)", "async def m.f(*c, d=1, **e)"),
        ("name m.f", "def m.f(a)"),
    ],
)
def test_growth_is_no_break(old, new):
    assert broken({old}, {new}) == set()


@pytest.mark.parametrize(
    ("old", "new"),
    [
        ("def m.f(a)", "def m.g(a)"),
        ("def m.f(a)", "def m.f(b)"),
        ("def m.f(a)", "def m.f(a, b)"),
        ("def m.f(a)", "def m.f(a, *, b)"),
        ("def m.f(a)", "def m.f(*, a)"),
        ("def m.f(a)", "def m.f(a, /)"),
        ("def m.f(a)", "async def m.f(a)"),
        ("def m.f(a)", "name m.f"),
        ("def m.f(a, b)", "def m.f(b, a)"),
        ("def m.f(a, b=1)", "def m.f(a)"),
        ("def m.f(a, b=1)", "def m.f(a, c=1, b=1)"),
        ("def m.f(a=1)", "def m.f(a)"),
        ("def m.f(a=1)", "def m.f(a=2)"),
        ("def m.f(*a)", "def m.f(b=1, *a)"),
        ("def m.f(**a)", "def m.f(*a)"),
        ("class m.C", "name m.C"),
        ("name m.x", "name m.y"),
        ("member m.E.A = a", "member m.E.A = b"),
        ("rule gate.order MUST 1.0", "rule gate.order SHOULD 1.0"),
    ],
)
def test_a_break_is_noticed(old, new):
    assert broken({old}, {new}) == {old}
