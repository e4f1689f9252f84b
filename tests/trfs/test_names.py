from itertools import product

import pytest

from dynamictrf.errors import UserError
from dynamictrf.trfs import names
from dynamictrf.trfs.names import PAPER_TRFS, Style, Trf, gitqa_base, gitqa_styles, parse_trf


def test_the_papers_eight_are_five_layouts_and_three_texts():
    forms = [parse_trf(name) for name in PAPER_TRFS]
    assert [form.style.layout for form in forms[:5]] == ["dot", "neato", "circo", "fdp", "sfdp"]
    assert forms[5:] == [Trf(None, "set"), Trf(None, "list"), Trf(None, "matrix")]


def test_each_of_the_288_styles_has_a_name():
    choices = product(names.LAYOUTS, names.SHAPES, names.NODE_STYLES, names.WIDTHS)
    styles = {Style(*choice) for choice in choices}
    assert len(styles) == 288
    assert all(parse_trf(style.name) == Trf(style, None) for style in styles)


def test_a_pair_takes_any_style_and_a_width_may_be_written_as_a_decimal():
    assert parse_trf("neato:box:dashed:2.0+list") == Trf(Style("neato", "box", "dashed", 2), "list")


@pytest.mark.parametrize(
    ("name", "hint"),
    [
        ("neat", "Did you mean 'neato'?"),
        ("", "Choose from: dot, neato"),
        ("dot:box", "four parts"),
        ("dot:boxx:filled:1", "Did you mean 'box'?"),
        ("dot:box:filled:3", "Choose from: 1, 2, 4, 8"),
        ("dot+", "Unknown text ''"),
        ("dot+neato", "Unknown text 'neato'"),
        ("set+dot", "one picture, then one text"),
        ("dot+set+list", "one picture, then one text"),
    ],
)
def test_a_wrong_name_is_refused_with_the_way_out(name, hint):
    with pytest.raises(UserError) as refused:
        parse_trf(name)
    assert repr(name) in str(refused.value)
    assert hint in str(refused.value)


@pytest.mark.parametrize(("task", "layout"), [("cycle", "dot"), ("matching", "neato")])
def test_gitqa_has_its_base_style_and_thirteen_that_differ_in_one_attribute(task, layout):
    base, *others = gitqa_styles(task)
    assert base == gitqa_base(task) == Style(layout, "ellipse", "filled", 1)
    assert len(set(others)) == 13
    assert all(len(vars(style).items() - vars(base).items()) == 1 for style in others)


def test_an_augmentation_subset_varies_one_attribute():
    sizes = {subset: len(gitqa_styles("cycle", subset)) for subset in names.AUGMENTATIONS}
    assert sizes == {"layout": 6, "shape": 3, "node_style": 4, "width": 4}
    with pytest.raises(UserError, match="Did you mean 'layout'"):
        gitqa_styles("cycle", "layouts")
