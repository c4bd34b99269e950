"""Counts the hosts that are too small or too full for a job, by what they lack."""

from placement.model.phrases import RuledOut
from placement.model.resources import MILLI, Resources
from placement.model.units import format_amount
from placement.packing.amounts import Amounts, Mask


def shortages(
    need: Resources, amounts: Amounts, among: Mask, best: str = "most free is"
) -> list[RuledOut]:
    """Each host of `among` that lacks something is counted once, under the first it lacks."""
    found = []
    for resource, wanted in need.amounts().items():
        unit = 1 if resource == "ports" else MILLI
        column = amounts.room(resource, round(wanted * unit))
        short = among & (column < round(wanted * unit))
        if resource == "gpus" and wanted % 1:
            plain = short & (column <= 0) & (amounts.column(resource) > 0)
            if plain.any():
                reason = "needs part of a gpu, but only whole ones are to be had"
                found.append(RuledOut(int(plain.sum()), reason))
                short, among = short & ~plain, among & ~plain
        if wanted and short.any():
            most = format_amount(resource, max(0, int(column[short].max())) / unit)
            reason = f"needs {format_amount(resource, wanted)}, {best} {most}"
            found.append(RuledOut(int(short.sum()), reason))
            among = among & ~short
    return found
