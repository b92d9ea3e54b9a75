"""Reads back what an SVG shows."""

from typing import NamedTuple
from xml.etree import ElementTree

SVG = "{http://www.w3.org/2000/svg}"


class Drawn(NamedTuple):
    classes: set
    texts: list
    place: tuple
    data: dict


def drawn(svg, wanted="node"):
    """Every group that has this class."""
    found = []
    for group in ElementTree.fromstring(svg).iter(f"{SVG}g"):
        if wanted in (classes := set(group.get("class", "").split())):
            box = next((rect for rect in group.iter(f"{SVG}rect") if "box" in rect.get("class", "").split()), {})
            texts = [text.text.replace("\xa0", " ") for text in group.iter(f"{SVG}text")]
            data = {key[5:]: value for key, value in group.items() if key.startswith("data-")}
            found.append(Drawn(classes, texts, (group.get("transform"), box.get("width"), box.get("height")), data))
    return found


def nodes(svg):
    return {box.data["node"]: box for box in drawn(svg) if "node" in box.data}


def edges(svg):
    return {(edge.data["from"], edge.data["to"]): edge for edge in drawn(svg, "edge")}


def words(svg):
    return " ".join(text.text for text in ElementTree.fromstring(svg).iter(f"{SVG}text")).replace("\xa0", " ")
