"""What a TRF's name means: a picture style, a text form, or one of each."""

from dataclasses import dataclass, replace
from functools import cache

from dynamictrf.errors import UserError, unknown
from dynamictrf.trfs.computed import COMPUTED
from dynamictrf.trfs.texts.forms import TEXTS

LAYOUTS = ("dot", "neato", "circo", "fdp", "sfdp", "twopi")
SHAPES = ("ellipse", "circle", "box")
NODE_STYLES = ("filled", "dashed", "dotted", "bold")
WIDTHS = (1, 2, 4, 8)
PAPER_TRFS = ("dot", "neato", "circo", "fdp", "sfdp", "set", "list", "matrix")
WIDE = "@wide"  # After a TRF, it asks for the edges around the likely paths too.

# GITQA's augmentation subsets, each named for the one attribute of `Style` that it varies.
AUGMENTATIONS: dict[str, tuple[str, ...] | tuple[int, ...]] = {
    "layout": LAYOUTS,
    "shape": SHAPES,
    "node_style": NODE_STYLES,
    "width": WIDTHS,
}

_WIDTH_NAMES = {spelling: width for width in WIDTHS for spelling in (f"{width}", f"{width}.0")}
_FORMS = "A TRF is a layout (dot), a text (set), a style (neato:box:dashed:2) or a pair (dot+set)."


@dataclass(frozen=True)
class Style:
    """How a picture looks. The defaults are what a layout's bare name stands for."""

    layout: str
    shape: str = "circle"
    node_style: str = "filled"
    width: int = 1

    @property
    def name(self) -> str:
        return f"{self.layout}:{self.shape}:{self.node_style}:{self.width}"


@dataclass(frozen=True)
class Trf:
    style: Style | None
    text: str | None
    wide: bool = False  # it is sent a wider part of the graph


@cache
def parse_trf(name: str, texts: tuple[str, ...] = tuple(TEXTS)) -> Trf:
    """Read `dot`, `set`, `neato:box:dashed:2` or `dot+set`, perhaps followed by `@wide`."""
    if name in texts:
        return Trf(None, name)
    if name in COMPUTED:
        raise UserError(f"{name!r} computes an answer, and is no way to show a graph.")
    if "@" in name:
        if name.partition("@")[1:] != ("@", WIDE[1:]):
            raise UserError(f"Cannot read the TRF {name!r}: only {WIDE} may follow a TRF.")
        return replace(parse_trf(name.removesuffix(WIDE), texts), wide=True)
    if name.count("+") > 1 or name.partition("+")[0] in texts:
        raise UserError(f"Cannot read the TRF {name!r}: a pair is one picture, then one text.")
    picture, plus, text = name.partition("+")
    if plus and text not in texts:
        raise UserError(f"In the TRF {name!r}: {unknown('text', text, texts)}")
    return Trf(_parse_style(picture, name, texts), text or None)


def has_picture(name: str) -> bool:
    """For any name, a plug-in's or an outcome file's too."""
    return name.removesuffix(WIDE).partition("+")[0].partition(":")[0] in LAYOUTS


def gitqa_base(task: str) -> Style:
    return Style("neato" if task == "matching" else "dot", shape="ellipse")


def gitqa_styles(task: str, subset: str | None = None) -> tuple[Style, ...]:
    """The base style, then each that differs from it in one attribute: 14, or one subset's."""
    if subset is not None and subset not in AUGMENTATIONS:
        raise UserError(unknown("augmentation subset", subset, AUGMENTATIONS))
    base = gitqa_base(task)
    changes = [
        {attribute: value}
        for attribute, values in AUGMENTATIONS.items()
        for value in values
        if subset in (None, attribute)
    ]
    return tuple(dict.fromkeys([base, *(replace(base, **change) for change in changes)]))  # type: ignore[arg-type]


def _parse_style(picture: str, name: str, texts: tuple[str, ...]) -> Style:
    if picture in LAYOUTS:
        return Style(picture)
    parts = picture.split(":")
    if len(parts) == 1:
        raise UserError(f"{unknown('TRF', name, (*LAYOUTS, *texts))}\n{_FORMS}")
    if len(parts) != 4:
        raise UserError(
            f"Cannot read the TRF {name!r}: a style has four parts, "
            "layout:shape:node style:edge width, as in neato:box:dashed:2."
        )
    layout, shape, node_style, width = parts
    for kind, value, known in (
        ("layout", layout, LAYOUTS),
        ("shape", shape, SHAPES),
        ("node style", node_style, NODE_STYLES),
    ):
        if value not in known:
            raise UserError(f"In the TRF {name!r}: {unknown(kind, value, known)}")
    if width not in _WIDTH_NAMES:
        raise UserError(f"In the TRF {name!r}: {unknown('edge width', width, map(str, WIDTHS))}")
    return Style(layout, shape, node_style, _WIDTH_NAMES[width])
